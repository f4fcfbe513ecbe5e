# Adds the template 9003 to the Proxmox simulator: a QEMU guest with systemd and the real cloud-init.

require_service proxmox

install_proxmox_cloud_init() {
  cache_item cloud-init-disk "$LAB_ROOT/proxmox/guest/make-disk" "$(item base-layer)" "$(item emulator)" "" \
    systemd-sysv udev qemu-guest-agent cloud-init ifupdown resolvconf iproute2 kmod dnsmasq-base haproxy
}

start_proxmox_cloud_init() {
  ln -s "$(item cloud-init-disk)/disk.raw" "$SANDFLEET_LAB_DIR/proxmox/cloud-init.raw"
}
