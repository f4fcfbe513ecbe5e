# Nothing outside the sandbox. Its two services can talk to each other.
version: 1
name: docker-n2
profile: T0.H1.N2
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
    dependsOn: { web: healthy }
  web:
    image: python:3.12-slim
    command: [python3, -m, http.server, "8000"]
    memory: 128m
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 2s
