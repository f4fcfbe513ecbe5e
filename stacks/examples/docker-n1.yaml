# Only the listed domains, over HTTP and HTTPS.
version: 1
name: docker-n1
profile: T0.H1.N1
allow:
  - packages.example.org
  - "*.files.example.org"
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
