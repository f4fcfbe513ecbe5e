# A second Docker daemon on a host of its own, reached over TLS or SSH.

require_service docker

REMOTE_ADDRESS=198.51.100.2

install_docker_remote() {
  debian_packages openssh bookworm openssh-client openssh-server libcom-err2 libgssapi-krb5-2 libk5crypto3 \
    libkeyutils1 libkrb5-3 libkrb5support0 libnsl2 libssl3 libtirpc3 libwrap0
}

start_docker_remote() {
  local folder=$SANDFLEET_LAB_DIR/remote
  link_remote_host

  issue_certificate "$folder/server" "IP:$REMOTE_ADDRESS"
  issue_certificate "$folder/client" DNS:client.test
  start_daemon docker-remote --host unix:///run/docker.sock --host "tcp://$REMOTE_ADDRESS:2376" --tlsverify \
    --tlscacert "$folder/server/ca.pem" --tlscert "$folder/server/cert.pem" --tlskey "$folder/server/key.pem"
  start_remote_ssh "$folder/ssh"

  export SANDFLEET_LAB_REMOTE_TLS=tcp://$REMOTE_ADDRESS:2376 SANDFLEET_LAB_REMOTE_CERTS=$folder/client
  export SANDFLEET_LAB_REMOTE_SSH=ssh://lab@$REMOTE_ADDRESS
  wait_until sshd is_listening "$REMOTE_ADDRESS" 22
  wait_for_daemon docker-remote
}

link_remote_host() {
  add_host docker-remote
  join_internet docker-remote 2
  ip link add remote type veth peer name lab netns docker-remote
  ip address add 198.51.100.1/30 dev remote
  ip link set remote up
  ip -n docker-remote address add "$REMOTE_ADDRESS/30" dev lab
  ip -n docker-remote link set lab up
}

start_remote_ssh() {
  local folder=$1 programs key
  programs=$(item openssh)/bin
  mkdir -p "$folder" /run/hosts/docker-remote/sshd
  for key in host client; do
    "$programs/ssh-keygen" -q -t ed25519 -N "" -C lab -f "$folder/$key"
  done

  cat >"$folder/passwd" <<USERS
lab:*:0:0::$folder:/bin/sh
sshd:*:65534:65534::/run/sshd:/bin/false
USERS
  cat >"$folder/sshd_config" <<CONFIG
ListenAddress $REMOTE_ADDRESS
HostKey "$folder/host"
AuthorizedKeysFile "$folder/client.pub"
AuthenticationMethods publickey
StrictModes no
MaxStartups 200
SetEnv "PATH=$SANDFLEET_LAB_DIR/bin:/usr/bin:/bin"
CONFIG
  start_process --host docker-remote sshd sh -c 'mount --bind "$1" /etc/passwd && shift && exec "$@"' sh \
    "$folder/passwd" "$programs/sshd" -D -e -f "$folder/sshd_config"

  echo "$REMOTE_ADDRESS $(<"$folder/host.pub")" >"$folder/known_hosts"
  # The default key exchange costs each connection several times as much.
  cat >"$folder/ssh_config" <<CONFIG
BatchMode yes
IdentitiesOnly yes
IdentityAgent none
IdentityFile "$folder/client"
KexAlgorithms curve25519-sha256
UserKnownHostsFile "$folder/known_hosts"
CONFIG
  expose_as ssh "$programs/ssh" -F "$folder/ssh_config"
}
