# Only the listed domains, over HTTP and HTTPS, and only for reading.
version: 1
name: docker-n1
profile: T0.H1.N1
allow:
  - { name: packages.example.org, access: read }
  - { name: "*.files.example.org", access: read }
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
