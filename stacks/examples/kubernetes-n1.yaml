# Only the listed domains, over HTTP and HTTPS.
version: 1
name: kubernetes-n1
profile: T0.H2.N1
allow:
  - packages.example.org
  - "*.files.example.org"
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
snapshot:
  paths: [/root, /tmp]
# A run uses kubectl's current cluster. Only `sandfleet platform up` reads `eks`: replace its values, or remove it.
kubernetes:
  eks:
    cluster: evals
    region: us-east-1
    subnetIds: [subnet-0123456789abcdef0, subnet-0123456789abcdef1]
    gvisor:
      version: "20260803.0"
      # A placeholder: give the checksum of the release's gvisor.tar.bz2. With this one no node takes a sandbox.
      sha512: "00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
