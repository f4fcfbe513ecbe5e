# The public internet through SNAT, without private ranges or the node.
# The API's address and token come from PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
version: 1
name: proxmox-n0
profile: T0.H3.N0
backend: proxmox
ttl: 1h
services:
  default:
    image: debian
    memory: 1g
  target:
    image: debian
# Replace the node, ids and addresses with your own.
proxmox:
  node: pve
  templates: { debian: 9000, debian-gateway: 9001 }
  nameservers: [203.0.113.53]
  management: [198.51.100.0/24]
