FROM debian:12-slim

# A base that already holds the packages needs no network, which is how an air-gapped site supplies them.
RUN packages="dnsmasq-base haproxy iproute2 nftables"; \
    dpkg -s $packages >/dev/null 2>&1 \
    || { apt-get update && apt-get install -y --no-install-recommends $packages && rm -rf /var/lib/apt/lists/*; }
