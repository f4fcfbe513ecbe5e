# Nothing outside the sandbox. Its two services can talk to each other.
version: 1
name: docker-n2
profile: T0.H1.N2
ttl: 1h
services:
  default:
    image: python:3.12-slim
    command: [sleep, infinity]
  web:
    image: python:3.12-slim
    command: [python3, -m, http.server, "8000"]
    memory: 128m
