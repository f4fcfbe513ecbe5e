# A simulator of the Proxmox API, whose VMs are containers or QEMU guests, and a Pulumi plugin that sends each resource to it.

require_service docker

install_proxmox() {
  local recipes=$LAB_ROOT/proxmox/guest
  cache_item emulator "$recipes/make-emulator" "$(item base-layer)"
  cache_item guest-kernel "$recipes/make-kernel"
  cache_item guest-disk "$recipes/make-disk" "$(item base-layer)" "$(item emulator)" "$recipes/init" \
    qemu-guest-agent iproute2
  debian_packages nft bookworm nftables libnftables1 libnftnl11 libmnl0 libjansson4 libxtables12 libedit2 libbsd0 libmd0
  compile_typescript
}

start_proxmox() {
  local folder=$SANDFLEET_LAB_DIR/proxmox
  issue_certificate "$folder" IP:127.0.0.1,DNS:localhost
  ln -s "$(item guest-disk)/disk.raw" "$folder/small.raw"
  expose "$(item emulator)"/bin/* "$(item nft)/bin/nft"
  start_process proxmox env "LAB_GUEST_KERNEL=$(item guest-kernel)" node "$LAB_ROOT/dist/proxmox/main.js" \
    "$folder" "${SANDFLEET_LAB_PVE_SCHEMA:-$LAB_ROOT/../../shared/data/pve-api.json}"
  pulumi_plugin proxmoxve @muhlba91/pulumi-proxmoxve proxmox/plugin.js
  unset "${!PROXMOX_@}"
  export PROXMOX_VE_ENDPOINT=https://127.0.0.1:8006 SSL_CERT_FILE=$SANDFLEET_LAB_CA
  export PROXMOX_VE_API_TOKEN='root@pam!lab=lab'
  wait_until proxmox is_listening 127.0.0.1 8006
}
