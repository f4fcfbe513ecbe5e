services:
  default:
    image: debian:12-slim
    command: [sleep, infinity]
    init: true
