/**
 * What a Cilium policy must be for its CRD's schema and the agent's `Rule.Sanitize` to take it. Where the versions from
 * 1.18 to 1.20 differ, this is the strictest. A field that no rule judges is not listed, and so is never valid.
 */
import { AddressSet } from "../../../../core/addresses.js";
import type { Props } from "../../../graph.js";
import { field, items } from "../../../values.js";
import { at, isAbsent } from "../objects.js";
import {
  anyText,
  anything,
  type Check,
  isText,
  lengthOf,
  listOf,
  mapping,
  oneOf,
  orComputed,
  trueOrFalse,
  wholeNumber,
} from "./checks.js";
import { cidr, isLabelKey, isPortName, regularExpression, selector } from "./syntax.js";

const MOST_PORTS = 40;
const MOST_ICMP_TYPES = 40;

/** The agent also knows `world-ipv4` and `world-ipv6`, but the schema does not. */
const entity = oneOf(
  ..."all world cluster host init ingress unmanaged remote-node health none kube-apiserver".split(" "),
);

/** The agent validates a key with its source in front, which is `any` unless one is written. */
const endpointSelector = selector(
  isText("a key that Cilium takes for a label", (key) => {
    const [, source = "any", name = ""] = /^(?:([a-z]+):)?(.*)$/s.exec(key) ?? [];
    return isLabelKey(name) && isLabelKey(`${source}.${name}`);
  }),
);

const cidrRule = mapping(
  { cidr, except: listOf(cidr) },
  {
    required: ["cidr"],
    together({ cidr: range, except }) {
      const whole = AddressSet.of(String(range));
      return items(except, "").every(([, hole]) => whole.has(String(hole)))
        ? undefined
        : "excepts what it does not hold";
    },
  },
);

function nameWith(what: string, label: RegExp, prefix = /^/): Check {
  return isText(what, (text) => {
    const labels = text.replace(prefix, "").replace(/\.$/, "").split(".");
    return text.length <= 255 && labels.every((one) => label.test(one));
  });
}

const serverName = nameWith("a name, or one after `*.` or `**.`", /^[\w-]+$/, /^\*?\*\./);

function exactlyOneOf(...keys: string[]): (fields: Props) => string | undefined {
  return (fields) =>
    keys.filter((key) => !isAbsent(fields[key])).length === 1 ? undefined : `must have one of ${keys.join(" and ")}`;
}

const nameSelector = mapping(
  { matchName: nameWith("a name with no wildcard", /^[\w-]+$/), matchPattern: nameWith("a name pattern", /^[\w*-]+$/) },
  { together: exactlyOneOf("matchName", "matchPattern") },
);

/** The agent reads a leading zero as octal. */
const isPort = (text: string): boolean =>
  (/^(0|[1-9]\d*)$/.test(text) && Number(text) <= 65_535) || isPortName(text.toLowerCase());

const ports = listOf(
  mapping(
    {
      port: isText("a port's number or name, in quotes", isPort),
      endPort: wholeNumber(0, 65_535),
      protocol: oneOf("TCP", "UDP", "SCTP", "ANY"),
    },
    {
      required: ["port"],
      together: ({ port, endPort }) =>
        !endPort || Number(endPort) >= Number(port) ? undefined : "is not a range of ports",
    },
  ),
  { most: MOST_PORTS },
);

const httpRule = mapping({
  host: regularExpression,
  method: regularExpression,
  path: regularExpression,
  headers: listOf(isText("a header", (text) => /^[\w-]+(:? [ -~]*)?$/.test(text))),
});

function portRuleConflict(rule: Props, direction: "ingress" | "egress"): string | undefined {
  const listed = items(rule.ports, "").map(([, port]) => port);
  const hasDns = lengthOf(at(rule, "rules.dns")) > 0;
  const hasHttp = lengthOf(at(rule, "rules.http")) > 0;
  if (!hasDns && !hasHttp) return undefined;
  if (hasDns && direction === "ingress") return "has DNS rules on the way in";
  if (lengthOf(rule.serverNames) > 0) return "has both `serverNames` and `rules`, which needs TLS termination";
  if (listed.length === 0) return "has rules with no port";
  if (listed.some((port) => field(port, "port") === "0")) return "has rules for port 0";
  if (hasHttp && listed.some((port) => field(port, "protocol") !== "TCP")) return "has HTTP rules beside TCP";
  const isRange = (port: unknown): boolean => Number(field(port, "endPort")) > Number(field(port, "port"));
  return hasDns && listed.some(isRange) ? "has DNS rules for a range of ports" : undefined;
}

function portRule(direction: "ingress" | "egress"): Check {
  const rules = mapping(
    { dns: listOf(nameSelector), http: listOf(httpRule) },
    { together: exactlyOneOf("dns", "http") },
  );
  return mapping(
    { ports, rules, serverNames: listOf(serverName, { least: 1, isSet: true }) },
    { together: (rule) => portRuleConflict(rule, direction) },
  );
}

/** The names that both the schema and the agent's table for the family have. */
const ICMP_NAMES = {
  IPv4: `DestinationUnreachable Echo EchoReply EchoRequest ExtendedEchoRequest ParameterProblem Photuris Redirect
    RouterAdvertisement RouterSelection TimeExceeded Timestamp TimestampReply`.split(/\s+/),
  IPv6: `DestinationUnreachable DuplicateAddressConfirmationCodeSuffix DuplicateAddressRequestCodeSuffix EchoReply EchoRequest
    ExtendedEchoRequest HomeAgentAddressDiscoveryReply HomeAgentAddressDiscoveryRequest ICMPNodeInformationQuery
    ICMPNodeInformationResponse InverseNeighborDiscoveryAdvertisement InverseNeighborDiscoverySolicitation
    MobilePrefixAdvertisement MobilePrefixSolicitation MulticastListenerDone MulticastListenerQuery MulticastListenerReport
    NeighborAdvertisement NeighborSolicitation PacketTooBig ParameterProblem RedirectMessage RouterAdvertisement
    RouterRenumbering RouterSolicitation TimeExceeded`.split(/\s+/),
};

const icmpField = mapping(
  { family: oneOf("IPv4", "IPv6"), type: anything },
  {
    required: ["type"],
    together({ family, type }) {
      const written = typeof type === "string" || typeof type === "number" ? String(type) : "";
      const isNumber = /^(0|[1-9]\d*)$/.test(written) && Number(written) <= 255;
      const isName = ICMP_NAMES[family === "IPv6" ? family : "IPv4"].includes(written);
      return isNumber || isName ? undefined : "has no ICMP type of its family";
    },
  },
);

function clauses(side: "from" | "to", portEntry: Check, more: Record<string, Check> = {}): Check {
  const peers = {
    [`${side}CIDR`]: listOf(cidr),
    [`${side}CIDRSet`]: listOf(cidrRule),
    [`${side}Endpoints`]: listOf(endpointSelector),
    [`${side}Entities`]: listOf(entity),
    ...more,
  };
  const icmps = listOf(mapping({ fields: listOf(icmpField, { most: MOST_ICMP_TYPES }) }));
  const together = (clause: Props): string | undefined => {
    if (Object.keys(peers).filter((key) => lengthOf(clause[key]) > 0).length > 1) return "mixes kinds of peer";
    return lengthOf(clause.icmps) > 0 && lengthOf(clause.toPorts) > 0 ? "mixes ports with ICMP" : undefined;
  };
  return listOf(mapping({ ...peers, icmps, toPorts: listOf(portEntry) }, { together }));
}

const CLAUSES = {
  ingress: clauses("from", portRule("ingress")),
  ingressDeny: clauses("from", mapping({ ports })),
  egress: clauses("to", portRule("egress"), { toFQDNs: listOf(nameSelector) }),
  egressDeny: clauses("to", mapping({ ports })),
};

const ruleLabel = mapping(
  { key: isText("a key", (key) => key !== ""), source: anyText, value: anyText },
  { required: ["key"] },
);

const rule = mapping(
  {
    ...CLAUSES,
    description: orComputed(anyText),
    enableDefaultDeny: mapping({ egress: trueOrFalse, ingress: trueOrFalse }),
    endpointSelector,
    labels: listOf(ruleLabel),
  },
  {
    required: ["endpointSelector"],
    together: (fields) =>
      Object.keys(CLAUSES).some((list) => lengthOf(fields[list]) > 0) ? undefined : "has no rules",
  },
);

/** Cilium's operator writes this condition once it has validated the policy. */
const condition = mapping(
  { lastTransitionTime: anyText, message: anyText, reason: anyText, status: anyText, type: anyText },
  {
    together: ({ type, status, message }) =>
      type === "Valid" && status !== "True" ? `says that Cilium found it invalid (${String(message)})` : undefined,
  },
);

export const CILIUM_POLICY_FIELDS: Record<string, Check> = {
  spec: rule,
  specs: listOf(rule),
  status: mapping({ conditions: listOf(condition), derivativePolicies: anything }),
};
