# Only the listed domains, through a gateway VM.
# The API's address and token come from PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
version: 1
name: proxmox-n1
profile: T0.H3.N1
backend: proxmox
allow:
  - packages.example.org
  - "*.files.example.org"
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
  gatewayImage: debian-gateway
  nameservers: [203.0.113.53]
  management: [198.51.100.0/24]
