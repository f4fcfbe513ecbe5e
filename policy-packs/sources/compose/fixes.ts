const SEALED = '`internal: true` and `driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}`';

/** Fixes in Compose's own keys, by rule and key, where the rule's words are those of a Pulumi program. */
export const COMPOSE_FIXES: Readonly<Record<string, string>> = {
  "docker-network-internal networks": `Add \`network_mode: none\`. If services must talk, declare the \`default\` network with ${SEALED}, and give each \`cap_drop: [NET_RAW]\`.`,
  "docker-network-internal internal": `Give the network ${SEALED}.`,
  "docker-network-no-host driver_opts": 'Add `driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}`.',
  "docker-network-mode network_mode": "Write `network_mode: none`, or join an internal network of this file.",
  "docker-network-mode networks": "Declare the network in this file, as an internal one that is not `external`.",
  "docker-raw-sockets cap_drop": "Add `cap_drop: [NET_RAW]`, or write `network_mode: none`.",
  "docker-raw-sockets cap_add": "Take NET_RAW out of `cap_add`, and put it in `cap_drop`.",
  "docker-capabilities cap_drop": "Add `cap_drop: [ALL]`, and `cap_add` for what is needed, such as CHOWN and SETUID.",
  "docker-security-options security_opt": "Write `security_opt: [no-new-privileges:true]` and nothing else.",
  "docker-resource-limits cpus": "Set `cpus`.",
  "docker-resource-limits mem_limit": "Set `mem_limit`.",
};
