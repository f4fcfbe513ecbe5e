# The public internet, but not the host, its metadata service or private networks.
version: 1
name: docker-n0
profile: T0.H1.N0
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
