name: sandfleet
description: One stack for each environment file.
runtime:
  name: nodejs
  options:
    typescript: false
main: dist/stacks/program.js
config:
  environment:
    type: string
    description: The environment file, relative to this folder.
