/** Proxmox's permission model, as far as the schema states each route's check. */
import { type Cluster, type Params, ROOT_TOKEN } from "./cluster.js";

/** An entry on a deeper path replaces what would be inherited, and NoAccess cancels the rest. */
function granted({ acl, roles }: Cluster, who: string, path: string): string[] {
  const steps = path.split("/").filter(Boolean);
  let held: string[] = [];
  for (let depth = 0; depth <= steps.length; depth++) {
    const here = `/${steps.slice(0, depth).join("/")}`;
    const entries = acl.filter(
      (entry) => entry.ugid === who && entry.path === here && (entry.propagate || depth === steps.length),
    );
    if (entries.length > 0) held = entries.map(({ roleid }) => `${roleid}`);
  }
  return held.includes("NoAccess") ? [] : held.flatMap((role) => roles.get(role) ?? []);
}

export function privilegesAt(cluster: Cluster, caller: string, path: string): Record<string, number> {
  const pool = cluster.vms.get(Number(/^\/vms\/(\d+)$/.exec(path)?.[1]))?.pool;
  const of = (who: string): string[] => [
    ...granted(cluster, who, path),
    ...(pool ? granted(cluster, who, `/pool/${pool}`) : []),
  ];
  const ofUser = of(caller.split("!")[0] ?? "");
  return Object.fromEntries(
    of(caller)
      .filter((name) => ofUser.includes(name))
      .map((name) => [name, 1]),
  );
}

export function isAllowed(cluster: Cluster, caller: string, path: string, privilege: string): boolean {
  return caller === ROOT_TOKEN || privilege in privilegesAt(cluster, caller, path);
}

export function passes(cluster: Cluster, caller: string, check: unknown[], params: Params): boolean {
  const [kind, ...rest] = check;
  const inner = (part: unknown): boolean => passes(cluster, caller, part as unknown[], params);
  if (kind === "and") return rest.every(inner);
  if (kind === "or") return rest.some(inner);
  const path = `${rest[0]}`.replace(/\{(\w+)\}/g, (_, name) => params[name] ?? "");
  if (kind === "perm-modify") return isAllowed(cluster, caller, path, "Permissions.Modify");
  if (kind !== "perm") return caller === ROOT_TOKEN;
  const has = (privilege: string): boolean => isAllowed(cluster, caller, path, privilege);
  return rest.includes("any") ? (rest[1] as string[]).some(has) : (rest[1] as string[]).every(has);
}
