import { NON_PUBLIC } from "../../../core/addresses.js";
import type { Mirror } from "../../../core/domains.js";
import type { NetworkLevel } from "../../../core/profile.js";
import { NAMESPACE_LABEL } from "../names.js";
import { each, INSTANCE, isOwnRelease, matching, only, type PolicySpec, policySpec, some } from "./cel.js";

const SPEC = "variables.spec";
const NAMESPACE = `'${NAMESPACE_LABEL}'`;
const IS_OPEN = "variables.network == 'N0'";

/** A prefixed key, or one about namespaces, would take a selector out of its own namespace. */
const isOwn = (selector: string): string => `${only(selector, "matchLabels")}
  && ${selector}.?matchLabels[?${INSTANCE}].orValue('') == variables.instance
  && ${selector}.?matchLabels[?${NAMESPACE}].orValue(request.namespace) == request.namespace
  && ${selector}.?matchLabels.orValue({}).all(k, !k.contains(':') && !k.startsWith('io.cilium.'))`;

const isResolver = (selector: string): string => `${selector}.?matchLabels[?${NAMESPACE}].orValue('') == 'kube-system'
  && ${selector}.?matchLabels[?'k8s-app'].orValue('') in ['kube-dns', 'node-local-dns']`;

/** As in `domainsCover`: `*` stands for one label and `**` for one or more. CEL has no `let`, so a list of one binds the name. */
const isListed = (
  name: string,
): string => `[${name}.lowerAscii()].all(n, variables.network == 'N1' && (n in variables.allow
  || (n.matches('^[a-z0-9_-]+[.]') && '*' + n.substring(n.indexOf('.')) in variables.allow)
  || (n.matches('^([*][*]?[.])?[a-z0-9_.-]+$') && variables.allow.exists(a, a.startsWith('**.') && n.endsWith(a.substring(2))))
  || variables.mirrors.exists(m, m.startsWith(n + ':'))))`;

const isLocal = (name: string): string =>
  `${name}.matches('^[*a-z0-9-]+([.][a-z0-9-]+)?[.]' + request.namespace + '[.]svc[.]cluster[.]local$')`;

/** The expression that Inspect's chart or `sandboxPolicySpec` writes for a Host. */
const isListedHost = String.raw`h.?host.orValue('').matches(r'^\(\?i\)\^(\[\^\.\]\+|\(\[\^\.\]\+\[\.\]\)\+)?([A-Za-z0-9_-]|\[\.\])+\(:\[0-9\]\+\)\?\$$')
  && ${isListed("h.host.substring(5, size(h.host) - 11).replace('([^.]+[.])+', '**.').replace('[^.]+', '*').replace('[.]', '.')")}`;

const isCheckedPort = `!has(p.endPort) && p.?protocol.orValue('') == 'TCP' && (
  p.port == '443' ? ${some("t", "serverNames", "s", isListed("s"))}
  : p.port == '80' ? ${some("t", "rules.?http", "h", isListedHost)}
  : r.toFQDNs.all(f, f.all(k, f[k] + ':' + p.port in variables.mirrors)))`;

const egress = (field: string, test: string): string => each(SPEC, "egress", "r", `!has(r.${field}) || (${test})`);

/** Cilium's allows add up, so this lists the only shapes that an allow may have. */
export function networkAdmission(network: NetworkLevel, allow: string[], mirrors: Mirror[]): PolicySpec {
  const isPublic = `c == '0.0.0.0/0' || !${JSON.stringify(NON_PUBLIC.toCidrs())}.exists(x,
    cidr(x).containsCIDR(string(c)) || cidr(string(c)).containsCIDR(x))`;
  const entries = (test: string): string => some("r", "toPorts", "t", test);
  return policySpec(
    [matching("cilium.io", "ciliumnetworkpolicies")],
    {
      network: JSON.stringify(network),
      allow: JSON.stringify(allow),
      mirrors: JSON.stringify(mirrors.map(({ name, port }) => `${name}:${port}`)),
      spec: "dyn(object).?spec.orValue({})",
      instance: `${SPEC}.?endpointSelector.?matchLabels[?${INSTANCE}].orValue('')`,
    },
    {
      "a policy must have one spec, which selects only the pods of its own release": `!has(dyn(object).specs)
        && ${only(SPEC, "description egress egressDeny endpointSelector ingress ingressDeny labels")}
        && ${isOwnRelease("variables.instance")} && ${isOwn(`${SPEC}.endpointSelector`)}`,
      "a policy may let in only the pods of its own release": each(
        SPEC,
        "ingress",
        "r",
        `size(r) == 0 || (${only("r", "fromEndpoints icmps toPorts")} && ${some("r", "fromEndpoints", "e", isOwn("e"))})`,
      ),
      "each egress rule must have one kind of destination: pods, names or, at N0, the world": each(
        SPEC,
        "egress",
        "r",
        `size(r) == 0 || (${only("r", "icmps toCIDR toEndpoints toEntities toFQDNs toPorts")}
          && r.exists_one(k, k != 'toPorts' && k != 'icmps') && r.all(k, size(r[k]) > 0))`,
      ),
      "a port rule may not change how traffic is proxied": `(${SPEC}.?egress.orValue([]) + ${SPEC}.?ingress.orValue([])).all(r,
        ${each(
          "r",
          "toPorts",
          "t",
          `${only("t", "ports rules serverNames")} && ${only("t.?rules.orValue({})", "dns http")}
          && ${each("t", "rules.?http", "h", only("h", "headers host method path"))}`,
        )})`,
      "a pod may reach only its own release, and cluster DNS on port 53 for the allowed names": egress(
        "toEndpoints",
        `r.toEndpoints.all(e, ${isOwn("e")}) || (r.toEndpoints.all(e, ${isResolver("e")}) && ${entries(
          `${some("t", "ports", "p", "p.port == '53' && !has(p.endPort)")}
            && (${IS_OPEN} || ${some("t", "rules.?dns", "d", `size(d) == 1 && d.all(k, ${isLocal("d[k]")} || ${isListed("d[k]")})`)})`,
        )})`,
      ),
      "a name must be one that the profile allows": egress(
        "toFQDNs",
        `${IS_OPEN} || r.toFQDNs.all(f, size(f) == 1 && f.all(k, ${isListed("f[k]")}))`,
      ),
      "a name may be reached only on port 443 with its server name checked, and on port 80 with its Host checked":
        egress("toFQDNs", `${IS_OPEN} || (${entries(some("t", "ports", "p", isCheckedPort))})`),
      "only N0 may allow an entity, and only the world": egress(
        "toEntities",
        `${IS_OPEN} && r.toEntities.all(e, e in ['world', 'world-ipv4'])`,
      ),
      "only N0 may allow addresses, and only public ones": egress(
        "toCIDR",
        `${IS_OPEN} && r.toCIDR.all(c, ${isPublic})`,
      ),
    },
  );
}
