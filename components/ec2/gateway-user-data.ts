/** The rules pin the fixed lines (policy-packs/reviewed), so a change here needs a review there. */
import { isIPv4 } from "node:net";
import { gzipSync } from "node:zlib";
import { GATEWAY_INSTALL_LOG, GATEWAY_LOG } from "../../core/backends/ec2/names.js";
import { InputError } from "../../core/errors.js";
import { type GatewayConfig, gatewayConfig } from "../gateway/config.js";

const MOST_BYTES = 16_384;

/**
 * The machine keeps the VPC's resolver, which the SSM agent needs. That one would answer allowed names with the gateway
 * itself, so HAProxy and apt each get a resolv.conf of their own, and cannot ask systemd-resolved instead.
 */
const OWN_RESOLVERS = `BindReadOnlyPaths=/etc/sandfleet/resolv.conf:/etc/resolv.conf
InaccessiblePaths=-/run/systemd/resolve/io.systemd.Resolve`;

/** User data runs once, so the install is a unit of its own: it tries until it succeeds, and goes on after a reboot. */
function script({ haproxy, resolver, serverName }: GatewayConfig, resolvers: string[]): string {
  return `#!/bin/sh
set -eu
mkdir -p /etc/sandfleet
cat >/etc/sandfleet/resolv.conf <<'RESOLVERS'
${resolvers.map((address) => `nameserver ${address}\n`).join("")}RESOLVERS
cat >/etc/sandfleet/haproxy.cfg <<'HAPROXY'
${haproxy}HAPROXY
cat >/etc/sandfleet/resolver.pl <<'PERL'
${resolver}PERL
cat >/etc/sandfleet/server-name.lua <<'LUA'
${serverName}LUA
cat >/etc/sandfleet/run-gateway <<'RUN'
perl /etc/sandfleet/resolver.pl || exit
haproxy -db -f /etc/sandfleet/haproxy.cfg 2>&1 |
  perl -MPOSIX -pe 'BEGIN { $| = 1 } print strftime("%Y-%m-%dT%H:%M:%SZ ", gmtime)' >>${GATEWAY_LOG}
RUN
cat >/etc/sandfleet/install-haproxy <<'INSTALL'
exec >>${GATEWAY_INSTALL_LOG} 2>&1
export DEBIAN_FRONTEND=noninteractive
until command -v haproxy; do
  dpkg --configure --pending
  apt-get update && apt-get -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends haproxy || sleep 3
done
INSTALL
cat >/etc/systemd/system/sandfleet-install.service <<'UNIT'
[Unit]
Wants=network-online.target
After=network-online.target
[Service]
Type=oneshot
ExecStart=/bin/sh /etc/sandfleet/install-haproxy
${OWN_RESOLVERS}
UNIT
cat >/etc/systemd/system/sandfleet-gateway.service <<'UNIT'
[Unit]
Wants=sandfleet-install.service
After=sandfleet-install.service
[Service]
ExecStart=/bin/sh /etc/sandfleet/run-gateway
Restart=always
RestartSec=2
${OWN_RESOLVERS}
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=full
IPAddressDeny=link-local
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now --no-block sandfleet-gateway.service
`;
}

/** Plain where it fits, so that a reviewer can read it in the plan. cloud-init also takes gzip. */
export function gatewayUserData(
  address: string,
  allow: string[],
  resolvers: string[],
): { userData: string } | { userDataBase64: string } {
  if (resolvers.length === 0 || !resolvers.every((resolver) => isIPv4(resolver))) {
    throw new InputError({
      message: `the gateway cannot use the resolvers ${JSON.stringify(resolvers)}`,
      fix: "Give IPv4 addresses.",
    });
  }
  const userData = script(gatewayConfig({ address, allow, hasHelpers: true }), resolvers);
  if (Buffer.byteLength(userData) <= MOST_BYTES) return { userData };
  const packed = gzipSync(userData, { level: 9 });
  if (packed.length <= MOST_BYTES) return { userDataBase64: packed.toString("base64") };
  throw new InputError({
    message: `the ${allow.length} allowed names do not fit in an instance's user data`,
    fix: "Use fewer names, or wildcards.",
  });
}
