# The lab stands in for Pulumi's language host and provider bridge. This runs the Docker tests on the official ones.
name: Docker on official Pulumi

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The lab needs root, Debian's apt and namespaces of its own. Docker's layers need a real file system.
    container:
      image: node:20-bookworm
      options: --privileged --cgroupns=host --volume /lab-cache
    env:
      SANDFLEET_LAB_CACHE: /lab-cache
      SANDFLEET_LAB_PULUMI: /opt/pulumi
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the official Pulumi CLI and Docker plugin
        run: |
          scripts/setup
          version() { node -p "require('./node_modules/@pulumi/$1/package.json').version"; }
          curl -fsSL https://get.pulumi.com | sh -s -- --no-edit-path --install-root "$SANDFLEET_LAB_PULUMI" --version "$(version pulumi)"
          PULUMI_HOME=$SANDFLEET_LAB_PULUMI "$SANDFLEET_LAB_PULUMI/bin/pulumi" plugin install resource docker "$(version docker)"
      - run: scripts/test docker docker-remote crash
