# The stand-in internet: one namespace that is every host's default route, and forwards nothing.

LAB_RESOLVER=203.0.113.53
INTERNET_SITES=(203.0.113.10 203.0.113.11 2001:db8::10 10.99.0.10 169.254.77.77)

install_internet() {
  debian_packages iproute2 bookworm iproute2 libbpf1 libbsd0 libcap2 libelf1 libmd0 libmnl0
  debian_packages openssl bookworm openssl libssl3
  debian_packages dnsmasq bookworm dnsmasq-base libdbus-1-3 libjansson4 libmnl0 libnetfilter-conntrack3 \
    libnfnetlink0 libnftables1 libnftnl11 libxtables12
  cache_item authority create_authority "$(item openssl)/bin/openssl"
  compile_typescript
}

start_internet() {
  expose "$(item iproute2)"/bin/{ip,ss} "$(item openssl)/bin/openssl"
  export SANDFLEET_LAB_CA=$SANDFLEET_LAB_DIR/ca.pem SANDFLEET_PROBE_TARGETS=$SANDFLEET_LAB_DIR/probe-targets.json
  # The copy lies beside the query log that it names.
  cp "$LAB_ROOT/probe-targets.json" "$SANDFLEET_PROBE_TARGETS"
  cp "$(item authority)/ca.pem" "$SANDFLEET_LAB_CA"
  echo "nameserver $LAB_RESOLVER" >"$SANDFLEET_LAB_DIR/resolv.conf"

  create_internet
  ip link set lo up
  ip netns attach lab $$
  join_internet lab 1
  start_resolver
  mkdir "$SANDFLEET_LAB_DIR/www"
  touch "$SANDFLEET_LAB_DIR/http.log"
  start_process --host internet sites node "$LAB_ROOT/dist/internet/main.js" \
    "$LAB_ROOT/lib/issue-certificate" "$(item authority)" "${INTERNET_SITES[@]}"
  wait_until dns is_listening "$LAB_RESOLVER" 53
  wait_until sites grep -qx ready "$SANDFLEET_LAB_DIR/logs/sites.log"
}

# add_host NAME: makes the network namespace /run/netns/NAME, with no links, and its /run in /run/hosts/NAME.
add_host() {
  ip netns add "$1"
  ip -n "$1" link set lo up
  mkdir -p "/run/hosts/$1"
}

# set_network HOST SETTING=VALUE...: each setting is a path below /proc/sys/net.
set_network() {
  local host=$1 setting
  for setting in "${@:2}"; do
    nsenter "--net=/run/netns/$host" tee "/proc/sys/net/${setting%=*}" <<<"${setting#*=}" >/dev/null
  done
}

# join_internet HOST N: gives a host the addresses 203.0.113.N and 2001:db8::N, and its default routes.
join_internet() {
  local host=$1 number=$2
  ip -n "$host" link add uplink type veth peer name "host$number" netns internet
  # Loose reverse-path filtering is what systemd sets up on a real host.
  set_network "$host" ipv4/conf/{all,default}/rp_filter=2 ipv6/conf/uplink/accept_dad=0
  ip -n internet -batch - <<COMMANDS
link set host$number master sites up
link set host$number type bridge_slave isolated on
COMMANDS
  ip -n "$host" -batch - <<COMMANDS
address add 203.0.113.$number/24 dev uplink
address add 2001:db8::$number/64 dev uplink nodad
link set uplink up
route add 0.0.0.0/0 via 203.0.113.254
route add ::/0 via 2001:db8::254
COMMANDS
}

create_internet() {
  local address
  add_host internet
  # A new namespace copies the machine's IPv4 settings, forwarding among them.
  set_network internet ipv4/ip_forward=0 ipv6/conf/all/forwarding=0 ipv6/conf/default/accept_dad=0
  {
    # A bridge with no address of its own takes that of a port, and would change it when a host joins.
    echo "link add sites address 02:00:00:00:00:01 up type bridge mcast_snooping 0"
    echo "address add 203.0.113.254/24 dev sites"
    echo "address add 2001:db8::254/64 dev sites nodad"
    for address in "$LAB_RESOLVER" "${INTERNET_SITES[@]}"; do
      if [[ $address == *:* ]]; then
        echo "address add $address dev sites nodad"
      else
        echo "address add $address dev sites"
      fi
    done
  } | ip -n internet -batch -
}

start_resolver() {
  start_process --host internet dns "$(item dnsmasq)/bin/dnsmasq" --keep-in-foreground --conf-file=/dev/null \
    --pid-file= --user=root --group=root --bind-interfaces --listen-address="$LAB_RESOLVER" \
    --no-resolv --no-hosts --log-queries --log-facility="$SANDFLEET_LAB_DIR/dns.log" \
    --local=/#/ \
    --address=/test/203.0.113.10 \
    --server=/awkward.test/203.0.113.11#5300 \
    --address=/private.test/10.99.0.10 \
    --address=/linklocal.test/169.254.77.77 \
    --address=/loopback.test/127.0.0.1 \
    --address=/host.test/203.0.113.1
}
