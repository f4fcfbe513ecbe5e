# A real control plane and one contained node. Nothing enforces network policy: only Cilium's schemas are here.

source "$LAB_ROOT/services/docker.sh"

KUBE_API=10.77.0.1
KUBE_NODE=10.77.0.2
KUBE_PODS=10.78.0.0/16

install_kubernetes() {
  conda_packages kubernetes kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 \
    kubernetes-helm etcd coredns
  debian_packages cni bookworm containernetworking-plugins
  # The node shares Docker's containerd, runtimes and image layers, but no daemon.
  install_docker
  cache_item node-images "$LAB_ROOT/kubernetes/make-images" "$(item docker-engine)/root/usr/bin" \
    "$(item base-layer)" "$(item tools-layer)" "$(item kubernetes)"
  [[ ! -v LAB_SEEN[inspect] ]] || inspect_packages k8s inspect-k8s-sandbox==0.14.0
}

start_kubernetes() {
  local folder=$SANDFLEET_LAB_DIR/kubernetes bin
  bin=$(item kubernetes)/bin
  mkdir "$folder"
  expose "$bin/kubectl"
  expose_as iptables "XTABLES_LIBDIR=$(echo "$(item iptables)"/root/usr/lib/*/xtables)" \
    "$(item iptables)/bin/xtables-nft-multi" iptables
  expose_as helm "$LAB_ROOT/kubernetes/helm" "$bin/helm"
  unset "${!KUBERNETES_@}" "${!HELM_@}"
  export KUBECONFIG=$folder/kubeconfig KUBECACHEDIR=$folder/cache
  export HELM_CACHE_HOME=$folder/helm HELM_CONFIG_HOME=$folder/helm HELM_DATA_HOME=$folder/helm

  connect_node
  start_control_plane "$folder" "$bin"
  start_process --host node node env "PATH=$(engine_path docker-engine):$bin:$PATH" "$LAB_ROOT/kubernetes/run-node" \
    "$folder" "$LAB_CGROUP" "$(item node-images)" "$(item cni)/root/usr/lib/cni" "$KUBE_NODE" "$KUBE_PODS"
  start_cluster_dns "$folder" "$bin"
  pulumi_plugin kubernetes @pulumi/kubernetes kubernetes/provider.js

  local schemas=${SANDFLEET_LAB_CILIUM:-$LAB_ROOT/../../shared/data/cilium}
  if [[ -d $schemas ]]; then
    export SANDFLEET_LAB_CILIUM=$schemas
  else
    unset SANDFLEET_LAB_CILIUM
    schemas=$LAB_ROOT/kubernetes/plain-schemas.yaml
    echo "lab: Cilium's CRDs are absent, so the check of policies against them is skipped (docs/kubernetes.md)" >&2
  fi
  { kubectl apply --server-side -f "$schemas" -f "$LAB_ROOT/kubernetes/platform.yaml" && call_policies_valid; } \
    &>"$folder/apply.log" || fail "could not apply the schemas:" "$folder/apply.log"
  wait_until node kubectl -n kube-system wait --timeout=5s '--for=jsonpath={.status.numberReady}=1' daemonset/cilium
}

# Stands in for Cilium's operator: a policy whose status nobody has set reads as valid.
call_policies_valid() {
  kubectl patch crd cilium{,clusterwide}networkpolicies.cilium.io --type json --patch '[{ "op": "add",
    "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/default",
    "value": { "conditions": [{ "type": "Valid", "status": "True" }] } }]'
}

# The node has a link to the lab and an uplink of its own, and routes for its pods.
connect_node() {
  add_host node
  join_internet node 3
  set_network node ipv4/ip_forward=1
  ip link add node type veth peer name control netns node
  ip address add "$KUBE_API/24" dev node
  ip link set node up
  ip -n node address add "$KUBE_NODE/24" dev control
  ip -n node link set control up
  ip route add "$KUBE_PODS" via "$KUBE_NODE"
  ip -n internet route add "$KUBE_PODS" via 203.0.113.3
}

start_control_plane() {
  local folder=$1 bin=$2 token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$folder/tokens.csv"
  issue_certificate "$folder" "IP:$KUBE_API"
  openssl genrsa -out "$folder/accounts.pem" 2048 2>/dev/null
  install -m 600 /dev/stdin "$KUBECONFIG" <<CONFIG
apiVersion: v1
kind: Config
current-context: lab
clusters: [{ name: lab, cluster: { server: "https://$KUBE_API:6443", certificate-authority: "$folder/ca.pem" } }]
users: [{ name: admin, user: { token: "$token" } }]
contexts: [{ name: lab, context: { cluster: lab, user: admin } }]
CONFIG

  start_process etcd "$bin/etcd" --data-dir "$folder/etcd" --unsafe-no-fsync --log-level warn
  start_process kube-apiserver "$bin/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
    --bind-address "$KUBE_API" --advertise-address "$KUBE_API" --service-cluster-ip-range 10.96.0.0/16 \
    --tls-cert-file "$folder/cert.pem" --tls-private-key-file "$folder/key.pem" --cert-dir "$folder" \
    --token-auth-file "$folder/tokens.csv" --authorization-mode Node,RBAC --allow-privileged \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$folder/accounts.pem" \
    --service-account-signing-key-file "$folder/accounts.pem" --kubelet-preferred-address-types InternalIP
  wait_until kube-apiserver is_listening "$KUBE_API" 6443
  wait_until kube-apiserver kubectl get --raw /readyz

  local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400)
  # By default the controller manager makes a folder in the machine's /usr/libexec.
  start_process kube-controller-manager "$bin/kube-controller-manager" "${client[@]}" --root-ca-file "$folder/ca.pem" \
    --service-account-private-key-file "$folder/accounts.pem" --flex-volume-plugin-dir "$folder/flex"
  start_process kube-scheduler "$bin/kube-scheduler" "${client[@]}"
}

start_cluster_dns() {
  cat >"$1/Corefile" <<CONFIG
.:53 {
  bind $KUBE_NODE
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG
  }
  forward . $LAB_RESOLVER
}
CONFIG
  start_process --host node cluster-dns "$2/coredns" -conf "$1/Corefile"
}
