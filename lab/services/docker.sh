# A real Docker daemon on the default socket, with two images and the real Docker provider.

# The service docker-28 changes these.
DOCKER_ENGINE=docker-engine
DOCKER_DATA=docker-data
DOCKER_STORE=overlay2

install_docker() {
  # Debian 12's engine is too old for Inspect, and Debian 13's runc and iptables need a newer libc.
  debian_packages docker-engine trixie docker.io docker-cli containerd
  # conda-forge's builds of these report no version, which Compose and Inspect both check.
  debian_packages docker-plugins trixie docker-buildx docker-compose
  debian_packages docker-runtimes bookworm runc runsc tini libseccomp2
  debian_packages iptables bookworm iptables libip4tc2 libip6tc2 libmnl0 libnetfilter-conntrack3 libnfnetlink0 \
    libnftnl11 libxtables12
  conda_packages docker-provider terraform-provider-docker=4.2.0
  install_images
}

install_images() {
  debian_packages debootstrap bookworm debootstrap wget libpsl5
  cache_item base-layer "$LAB_ROOT/docker/make-base-layer" "$(item debootstrap)"
  cache_item gateway-layer "$LAB_ROOT/docker/make-layer" "$(item base-layer)" "" \
    dnsmasq-base haproxy nftables iproute2
  cache_item tools-layer "$LAB_ROOT/docker/make-layer" "$(item base-layer)" "$(item authority)/ca.pem" \
    ca-certificates curl git iproute2 python3 python3-pip
  cache_data_root docker-data docker-engine overlay2
}

# cache_data_root ITEM ENGINE_ITEM STORE: the two images, as that engine stores them.
cache_data_root() {
  cache_item "$1" "$LAB_ROOT/docker/make-data-root" "$LAB_ROOT/docker/run-daemon" "$(engine_path "$2")" "$3" \
    "$(item base-layer)" "debian:12-slim=$(item gateway-layer)" "sandfleet-lab:debian=$(item tools-layer)"
}

start_docker() {
  local program
  for program in {ip,ip6}tables{,-save,-restore}; do
    expose_as "$program" "XTABLES_LIBDIR=$(echo "$(item iptables)"/root/usr/lib/*/xtables)" \
      "$(item iptables)/bin/xtables-nft-multi" "$program"
  done
  start_daemon docker

  expose "$(item "$DOCKER_ENGINE")/root/usr/bin/docker"
  unset DOCKER_{API_VERSION,CERT_PATH,CONTEXT,TLS,TLS_VERIFY} BUILDX_{BUILDER,CONFIG}
  export DOCKER_HOST=unix:///var/run/docker.sock DOCKER_CONFIG=$SANDFLEET_LAB_DIR/docker-config
  mkdir -p "$DOCKER_CONFIG/cli-plugins"
  ln -s "$(item docker-plugins)"/root/usr/libexec/docker/cli-plugins/* "$DOCKER_CONFIG/cli-plugins/"
  terraform_plugin docker @pulumi/docker docker-provider
  wait_for_daemon docker
}

# engine_path ENGINE_ITEM
engine_path() {
  local engine
  engine=$(item "$1")/root
  echo "$engine/usr/sbin:$engine/usr/bin:$(item docker-runtimes)/bin"
}

# start_daemon NAME [DOCKERD_FLAG...]: any name but `docker` runs on the host of that name.
start_daemon() {
  local name=$1 data=$SANDFLEET_LAB_DIR/$1 runtimes place=()
  shift
  [[ $name == docker ]] || place=(--host "$name")
  runtimes=$(item docker-runtimes)/root/usr/bin
  copy_data_root "$data"
  # This runsc cannot set up its own network stack on recent kernels.
  cat >"$data.json" <<CONFIG
{
  "cgroup-parent": "$LAB_CGROUP",
  "dns": ["$LAB_RESOLVER"],
  "init-path": "$runtimes/tini-static",
  "runtimes": { "runsc": { "path": "$runtimes/runsc", "runtimeArgs": ["--network=host"] } },
  "shutdown-timeout": 2
}
CONFIG
  start_process "${place[@]}" "$name" env "PATH=$(engine_path "$DOCKER_ENGINE"):$PATH" \
    "$LAB_ROOT/docker/run-daemon" "$data" "$DOCKER_STORE" --config-file "$data.json" "$@"
}

# The daemon never changes a layer's files, so labs share them. It does change its records in place.
copy_data_root() {
  local prepared layer
  prepared=$(item "$DOCKER_DATA")
  cp -a "$prepared/data" "$1"
  while IFS= read -r layer; do
    cp -al "$prepared/layers/$layer" "$1/$layer"
  done <"$prepared/layers.txt"
}

wait_for_daemon() {
  local run=/run
  [[ $1 == docker ]] || run=/run/hosts/$1
  wait_until "$1" env -u DOCKER_TLS_VERIFY docker --host "unix://$run/docker.sock" version
}
