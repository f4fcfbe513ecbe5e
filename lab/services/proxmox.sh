# A simulator of the Proxmox API, whose VMs are containers, and a Pulumi plugin that sends each resource to it.

require_service docker

install_proxmox() {
  compile_typescript
}

start_proxmox() {
  local folder=$SANDFLEET_LAB_DIR/proxmox
  issue_certificate "$folder" IP:127.0.0.1,DNS:localhost
  start_process proxmox node "$LAB_ROOT/dist/proxmox/main.js" "$folder" "$LAB_ROOT/../../shared/data/pve-api.json"
  pulumi_plugin proxmoxve @muhlba91/pulumi-proxmoxve proxmox/plugin.js
  unset "${!PROXMOX_@}"
  export PROXMOX_VE_ENDPOINT=https://127.0.0.1:8006 SSL_CERT_FILE=$SANDFLEET_LAB_CA
  export PROXMOX_VE_API_TOKEN='root@pam!lab=lab'
  wait_until proxmox is_listening 127.0.0.1 8006
}
