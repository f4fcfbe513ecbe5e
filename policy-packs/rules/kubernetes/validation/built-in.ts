/** What the API server's own validation asks of the kinds that guard a sandbox. */
import { AddressSet, addressAt, prefixLength } from "../../../../core/addresses.js";
import type { Props } from "../../../graph.js";
import { items } from "../../../values.js";
import { at, isAbsent } from "../objects.js";
import {
  anyText,
  anything,
  type Check,
  is,
  isText,
  lengthOf,
  listOf,
  mapOf,
  mapping,
  oneOf,
  wholeNumber,
} from "./checks.js";
import {
  cidr,
  dnsLabel,
  dnsName,
  isDnsName,
  isLabelKey,
  isPortName,
  labelKey,
  labelValue,
  selector,
} from "./syntax.js";

const labelSelector = selector(labelKey);

/** Servers with strict validation of addresses refuse a range with bits set beyond its prefix. */
function startsAtItsAddress(range: string): boolean {
  return AddressSet.of(addressAt(range, 0)).has(range.split("/")[0] ?? "");
}

const ipBlock = mapping(
  { cidr, except: listOf(cidr) },
  {
    required: ["cidr"],
    together(block) {
      const range = String(block.cidr);
      const holes = items(block.except, "").map(([, hole]) => String(hole));
      if (![range, ...holes].every(startsAtItsAddress)) return "has a range with bits set beyond its prefix";
      const whole = AddressSet.of(range);
      const isWithin = (hole: string): boolean => whole.has(hole) && prefixLength(hole) > prefixLength(range);
      return holes.every(isWithin) ? undefined : "excepts what is not a part of its range";
    },
  },
);

const peer = mapping(
  { ipBlock, namespaceSelector: labelSelector, podSelector: labelSelector },
  {
    together(fields) {
      const hasSelector = !isAbsent(fields.namespaceSelector) || !isAbsent(fields.podSelector);
      return hasSelector === isAbsent(fields.ipBlock) ? undefined : "must have either an `ipBlock` or selectors";
    },
  },
);

const portNumber = wholeNumber(1, 65_535);
const portName = isText("a port's name, or its number without quotes", isPortName);
const port = mapping(
  {
    port: (value, path) => (typeof value === "number" ? portNumber : portName)(value, path),
    endPort: portNumber,
    protocol: oneOf("TCP", "UDP", "SCTP"),
  },
  {
    together: ({ port: first, endPort }) =>
      isAbsent(endPort) || (typeof first === "number" && Number(endPort) >= first)
        ? undefined
        : "is not a range of ports",
  },
);

export const PLAIN_POLICY_CLAUSES = {
  ingress: listOf(mapping({ from: listOf(peer), ports: listOf(port) })),
  egress: listOf(mapping({ to: listOf(peer), ports: listOf(port) })),
};

export const NETWORK_POLICY_FIELDS = {
  spec: mapping({
    ...PLAIN_POLICY_CLAUSES,
    podSelector: labelSelector,
    policyTypes: listOf(oneOf("Ingress", "Egress"), { most: 2 }),
  }),
};

const condition = mapping({
  lastTransitionTime: anyText,
  message: anyText,
  observedGeneration: anything,
  reason: anyText,
  status: anyText,
  type: anyText,
});

export const NAMESPACE_FIELDS = {
  spec: mapping({ finalizers: listOf(oneOf("kubernetes")) }),
  status: mapping({ phase: oneOf("Active"), conditions: listOf(condition) }),
};

const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$/;
const WHOLE_QUANTITY = /^\+?\d+([KMGTPE]i|[kMGTPE])?$/;
const amountOf = (value: unknown): string => (typeof value === "string" || typeof value === "number" ? `${value}` : "");
const quantity = is("a quantity such as 2 or 4Gi", (value) => QUANTITY.test(amountOf(value)));

const MEASURED =
  /^((requests|limits)\.)?(cpu|memory|ephemeral-storage)$|^requests\.storage$|^(requests\.)?hugepages-\w+$/;
const COUNTED =
  /^(pods|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|services(\.(nodeports|loadbalancers))?)$/;
const amounts = mapOf(
  isText(
    "a resource that a quota knows",
    (name) => isLabelKey(name) && (name.includes("/") || MEASURED.test(name) || COUNTED.test(name)),
  ),
  quantity,
);

function fractionalCount({ hard }: Props): string | undefined {
  const counts = Object.entries(hard ?? {}).filter(([name]) => !MEASURED.test(name));
  return counts.every(([, count]) => WHOLE_QUANTITY.test(amountOf(count)))
    ? undefined
    : "has a count that is not whole";
}

export const QUOTA_FIELDS = {
  spec: mapping({ hard: amounts }, { together: fractionalCount }),
  status: mapping({ hard: amounts, used: amounts }),
};

const toleration = mapping(
  {
    effect: oneOf("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
    key: labelKey,
    operator: oneOf("", "Equal", "Exists"),
    tolerationSeconds: wholeNumber(0, Number.MAX_SAFE_INTEGER),
    value: labelValue,
  },
  {
    together({ effect, key, operator, tolerationSeconds, value }) {
      if (operator === "Exists" ? value : !key) return "has a key or value that does not suit its operator";
      return isAbsent(tolerationSeconds) || effect === "NoExecute" ? undefined : "has seconds without NoExecute";
    },
  },
);

function repeatedToleration({ tolerations }: Props): string | undefined {
  const identities = items(tolerations, "").map(([, one]) =>
    JSON.stringify(one, ["key", "operator", "value", "effect"]),
  );
  return new Set(identities).size < identities.length ? "has a toleration twice" : undefined;
}

export const RUNTIME_CLASS_FIELDS = {
  handler: dnsLabel,
  overhead: mapping({ podFixed: mapOf(oneOf("cpu", "memory", "ephemeral-storage"), quantity) }),
  scheduling: mapping(
    { nodeSelector: mapOf(labelKey, labelValue), tolerations: listOf(toleration) },
    { together: repeatedToleration },
  ),
};

const words = listOf(anyText);
const someWords = listOf(anyText, { least: 1 });

/** Only a ClusterRole may grant paths of the API server, in a rule that names no resource. */
export function roleFields({ hasPaths }: { hasPaths: boolean }): Record<string, Check> {
  function together({ apiGroups, resources, resourceNames, nonResourceURLs }: Props): string | undefined {
    if (lengthOf(nonResourceURLs) === 0)
      return lengthOf(apiGroups) > 0 && lengthOf(resources) > 0 ? undefined : "lacks `apiGroups` or `resources`";
    const namesResources = [apiGroups, resources, resourceNames].some((list) => lengthOf(list) > 0);
    return hasPaths && !namesResources ? undefined : "cannot have `nonResourceURLs`";
  }
  const rule = { apiGroups: words, nonResourceURLs: words, resourceNames: words, resources: words, verbs: someWords };
  return { rules: listOf(mapping(rule, { required: ["verbs"], together })) };
}

/** The rules credit only the policies whose text they know, so this is what that text leaves open. */
const matchResources: Check = mapping({
  excludeResourceRules: listOf(anything),
  matchPolicy: oneOf("Equivalent", "Exact"),
  namespaceSelector: labelSelector,
  objectSelector: labelSelector,
  resourceRules: listOf(anything),
});

export const ADMISSION_POLICY_FIELDS = {
  spec: mapping({
    auditAnnotations: listOf(anything),
    failurePolicy: oneOf("Fail", "Ignore"),
    matchConditions: listOf(anything),
    matchConstraints: matchResources,
    paramKind: anything,
    validations: listOf(anything),
    variables: listOf(mapping({ name: anyText, expression: anyText }, { required: ["name", "expression"] })),
  }),
  status: mapping({ conditions: listOf(condition), observedGeneration: anything, typeChecking: anything }),
};

export const ADMISSION_BINDING_FIELDS = {
  spec: mapping(
    {
      matchResources,
      paramRef: mapping(
        { name: anyText, namespace: anyText, parameterNotFoundAction: oneOf("Allow", "Deny"), selector: labelSelector },
        { required: ["parameterNotFoundAction"] },
      ),
      policyName: dnsName,
      validationActions: listOf(oneOf("Deny", "Warn", "Audit"), { least: 1, isSet: true }),
    },
    {
      required: ["policyName", "validationActions"],
      together({ validationActions }) {
        const actions = items(validationActions, "").map(([, action]) => action);
        return actions.includes("Deny") && actions.includes("Warn") ? "has both Deny and Warn" : undefined;
      },
    },
  ),
};

function claimConflict(spec: Props): string | undefined {
  const modes = new Set(items(spec.accessModes, "").map(([, mode]) => mode));
  if (modes.has("ReadWriteOncePod") && modes.size > 1) return "has ReadWriteOncePod beside another mode";
  return Number.parseFloat(amountOf(at(spec, "resources.requests.storage"))) > 0 ? undefined : "asks for no storage";
}

export const CLAIM_FIELDS = {
  spec: mapping(
    {
      accessModes: listOf(oneOf("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"), { least: 1 }),
      dataSource: anything,
      dataSourceRef: anything,
      resources: mapping(
        { limits: mapping({ storage: quantity }), requests: mapping({ storage: quantity }, { required: ["storage"] }) },
        { required: ["requests"] },
      ),
      selector: labelSelector,
      storageClassName: isText("the name of a class", (name) => name === "" || isDnsName(name)),
      volumeMode: oneOf("Filesystem", "Block"),
      volumeName: anyText,
    },
    { required: ["accessModes", "resources"], together: claimConflict },
  ),
  status: mapping({ accessModes: words, capacity: anything, conditions: anything, phase: anyText }),
};
