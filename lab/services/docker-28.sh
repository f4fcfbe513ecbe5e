# Makes the lab's daemons Docker Engine 28 with the containerd image store, in place of Engine 26 with overlay2.

require_service docker

# shellcheck disable=SC2034  # docker.sh reads them.
DOCKER_ENGINE=docker-engine-28 DOCKER_DATA=docker-data-28 DOCKER_STORE=containerd

install_docker_28() {
  # No stable Debian has this engine yet. It runs on Debian 12's libc, with Debian 12's runc.
  debian_packages docker-engine-28 forky docker.io docker-cli containerd
  cache_data_root docker-data-28 docker-engine-28 containerd
}

start_docker_28() {
  [[ $(docker info --format '{{.Driver}}') == overlayfs ]] || fail "the daemon does not use the containerd image store"
}
