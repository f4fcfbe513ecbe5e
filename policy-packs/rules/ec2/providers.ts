/** Which account and region each resource is made in. */
import { isDeepStrictEqual } from "node:util";
import { isAccountId } from "../../../core/backends/ec2/partitions.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { field, items, text } from "../../values.js";
import { INSTANCE, LAUNCH_TEMPLATE, PROFILE, VPC } from "./types.js";

/** The inputs of a provider that choose its credentials, or where it sends them. */
const IDENTITY_INPUTS = [
  "accessKey",
  "assumeRole",
  "assumeRoles",
  "assumeRoleWithWebIdentity",
  "endpoints",
  "profile",
  "secretKey",
  "sharedConfigFiles",
  "sharedCredentialsFile",
  "sharedCredentialsFiles",
  "token",
];

/** A provider gets its lists and mappings as JSON text. */
export function providerInput(graph: Graph, resource: Resource, input: string): unknown {
  const value = graph.get(resource.provider)?.props[input];
  if (typeof value !== "string" || !/^[[{]/.test(value)) return value ?? undefined;
  try {
    return JSON.parse(value);
  } catch {
    return UNKNOWN;
  }
}

function accountOfArn(arn: unknown): string | undefined {
  const account = typeof arn === "string" ? arn.split(":")[4] : undefined;
  return account !== undefined && isAccountId(account) ? account : undefined;
}

/** From what AWS returned for the resource, or else from what its provider insists on. */
export function accountOf(graph: Graph, resource: Resource): string | undefined {
  const [allowed, another] = items(providerInput(graph, resource, "allowedAccountIds"), "").map(([, id]) => id);
  const onlyAllowed =
    another === undefined && typeof allowed === "string" && isAccountId(allowed) ? allowed : undefined;
  const assumed = [
    providerInput(graph, resource, "assumeRoles") ?? providerInput(graph, resource, "assumeRole"),
  ].flat();
  return accountOfArn(resource.outputs?.arn) ?? onlyAllowed ?? accountOfArn(field(assumed.at(-1), "roleArn"));
}

/** Undefined if the environment chooses it. */
export function regionOf(graph: Graph, resource: Resource): unknown {
  return text(resource.props.region) ?? text(providerInput(graph, resource, "region"));
}

/** The resource whose account is the stack's own: a guest, or else a part of the guests' boundary. */
export function homeOf(graph: Graph): Resource | undefined {
  return graph.ofType(INSTANCE, LAUNCH_TEMPLATE, VPC, PROFILE)[0];
}

/** The account of the home's provider, as any resource of that provider shows it. */
export function homeAccount(graph: Graph): string | undefined {
  const home = graph.view(homeOf) ?? graph.resources.find(({ type }) => type.startsWith("aws:"));
  const siblings = graph.resources.filter(
    ({ type, provider }) => type.startsWith("aws:") && provider === home?.provider,
  );
  return siblings.map((resource) => accountOf(graph, resource)).find((account) => account !== undefined);
}

function haveSameCredentials(graph: Graph, one: Resource, other: Resource): boolean {
  if (one.provider === other.provider) return true;
  // A provider that the input does not show may have any credentials.
  if ([one, other].some(({ provider }) => provider !== undefined && !graph.get(provider))) return false;
  const hasUnknown = (value: unknown): boolean =>
    value === UNKNOWN || (typeof value === "object" && value !== null && Object.values(value).some(hasUnknown));
  return IDENTITY_INPUTS.every((input) => {
    const value = providerInput(graph, one, input);
    return !hasUnknown(value) && isDeepStrictEqual(value, providerInput(graph, other, input));
  });
}

/** AWS's resources that are not known to be in the guests' account, each with its own if that is known. */
export function foreignResources(graph: Graph): Map<Resource, string | undefined> {
  const home = graph.view(homeOf);
  const ownAccount = graph.view(homeAccount);
  const foreign = new Map<Resource, string | undefined>();
  if (!home) return foreign;
  for (const resource of graph.resources.filter(({ type }) => type.startsWith("aws:"))) {
    const account = accountOf(graph, resource);
    const areBothKnown = account !== undefined && ownAccount !== undefined;
    const isOwn = areBothKnown ? account === ownAccount : haveSameCredentials(graph, resource, home);
    if (!isOwn) foreign.set(resource, areBothKnown ? account : undefined);
  }
  return foreign;
}

export function isInOwnAccount(graph: Graph, resource: Resource): boolean {
  return !graph.view(foreignResources).has(resource);
}
