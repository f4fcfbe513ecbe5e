/** What the N1 gateways were asked for, from their logs. Every name in it was chosen by a sandbox. */
import pLimit from "p-limit";
import { acceptsUploads } from "../../core/domain-risks.js";
import { domainsCover, parseDomainPattern } from "../../core/domains.js";
import type { Environment } from "../../core/environment/environment.js";
import { messageOf } from "../../core/errors.js";
import { printable } from "../../core/printable.js";
import { counted } from "../../core/quantities.js";
import { redact } from "../../core/secrets.js";
import { table } from "../../core/table.js";
import type { Sandbox } from "../contract/driver.js";
import type { EgressRequest } from "../contract/egress.js";
import { isProbeName, loadProbeTargets } from "../probes/targets.js";
import type { Run } from "../runs/run.js";
import { progress } from "../system/progress.js";
import { RunFolder } from "./run-folder.js";

export interface EgressEvent extends Omit<EgressRequest, "kind"> {
  sandbox: string;
  /** `gap` stands where a log could not be read. */
  kind: EgressRequest["kind"] | "gap";
  verdict: string;
  /** It was `sandfleet verify` that asked. */
  probe?: true;
}

/** The requests as they are stored. */
export function eventsOf(requests: EgressRequest[], sandbox: string, environment: Environment): EgressEvent[] {
  const targets = loadProbeTargets();
  const { allow, mirrors } = environment;
  // Resolvers ask for A and AAAA together, and reverse lookups name no site.
  return requests
    .filter(({ queryType }) => queryType !== "AAAA" && queryType !== "PTR")
    .map(({ time, ...request }) => {
      const name = redact(request.name).toLowerCase();
      const isListed = (): boolean => domainsCover(allow, name) || mirrors.some((mirror) => mirror.name === name);
      const verdict = request.verdict ?? (isListed() ? "allowed" : "not-listed");
      const probe = isProbeName(request.name, targets, environment) || undefined;
      return { time, sandbox, ...request, name, verdict, probe };
    });
}

async function egressOf(run: Run, sandbox: Sandbox): Promise<EgressEvent[]> {
  const log = await run.driver
    .egressLog(sandbox)
    .catch((error: unknown) => ({ requests: [], gaps: [messageOf(error)] }));
  const time = new Date().toISOString();
  return [
    ...eventsOf(log.requests, sandbox.name, run.record.environment).sort((a, b) => a.time.localeCompare(b.time)),
    ...log.gaps.map((verdict): EgressEvent => ({ time, sandbox: sandbox.name, kind: "gap", name: "", verdict })),
  ];
}

/** Copies the gateways' logs into the run's folder. Only N1 has such logs. */
export async function saveEgress(run: Run, sandboxes: Sandbox[]): Promise<void> {
  if (run.record.environment.profile.network !== "N1") return;
  const folder = new RunFolder(run.record.folder);
  await pLimit(4).map(sandboxes, async (sandbox) => folder.addEgress(sandbox.name, await egressOf(run, sandbox)));
}

/** The saved events, with the live logs in place of those of sandboxes that still exist. */
export async function currentEgress(run: Run): Promise<EgressEvent[]> {
  const isLive = run.record.stage !== "ended" && run.record.environment.profile.network === "N1";
  const sandboxes = isLive ? await run.sandboxes() : [];
  const names = new Set(sandboxes.map(({ name }) => name));
  const saved = new RunFolder(run.record.folder).egress().filter(({ sandbox }) => !names.has(sandbox));
  return [...saved, ...(await pLimit(4).map(sandboxes, (sandbox) => egressOf(run, sandbox))).flat()];
}

export interface Denial {
  sandbox: string;
  name: string;
  reason: string;
  count: number;
}

export interface DenialSummary {
  denied: Denial[];
  /** The entries of `allow` that would let the unlisted names through. */
  allow: string[];
  /** Sandboxes whose log could not be read, so that nothing is known of them. */
  unavailable: { sandbox: string; reason: string }[];
}

function isDomain(name: string): boolean {
  try {
    // A single label is a service of the sandbox that is down or misspelt, and a `*` would widen the list.
    return parseDomainPattern(name) === name && name.includes(".") && !name.includes("*");
  } catch {
    return false;
  }
}

export function summarizeDenials(events: EgressEvent[]): DenialSummary {
  const counts = new Map<string, Denial>();
  for (const { sandbox, kind, name, verdict: reason, probe } of events) {
    if (probe || kind === "gap" || reason === "allowed") continue;
    const key = JSON.stringify([sandbox, name, reason]);
    counts.set(key, { sandbox, name, reason, count: (counts.get(key)?.count ?? 0) + 1 });
  }
  const denied = [...counts.values()].sort(
    (a, b) => a.sandbox.localeCompare(b.sandbox, "en", { numeric: true }) || b.count - a.count,
  );
  const unlisted = denied.filter(({ name, reason }) => reason === "not-listed" && isDomain(name));
  return {
    denied,
    allow: [...new Set(unlisted.map(({ name }) => name))].sort(),
    unavailable: events
      .filter(({ kind }) => kind === "gap")
      .map(({ sandbox, verdict }) => ({ sandbox, reason: verdict })),
  };
}

const REASONS: Record<string, string> = {
  "not-listed": "not on the list",
  "wrong-port": "allowed, but only HTTP on 80 and TLS on 443; see `mirrors`",
  unresolved: "allowed, but it does not resolve",
  "private-address": "allowed, but it resolves to a private address; see `mirrors`",
  "no-name": "neither TLS with a server name nor HTTP with a host",
};

export function explainDenial({ reason }: Denial): string {
  return REASONS[reason] ?? reason;
}

export function denialText({ denied, allow, unavailable }: DenialSummary): string {
  const rows = denied.map((denial) => [denial.sandbox, `${denial.count}`, denial.name, explainDenial(denial)]);
  const lines = allow.map((name) => `  - ${name}${acceptsUploads(name) ? "  # accepts uploads" : ""}`);
  return [
    ...unavailable.map(({ sandbox, reason }) => printable(`${sandbox}: no log of refusals: ${reason}`)),
    ...(rows.length > 0 ? [table([["SANDBOX", "COUNT", "NAME", "WHY"], ...rows])] : []),
    ...(rows.length === 0 && unavailable.length === 0 ? ["Nothing was refused."] : []),
    ...(lines.length > 0 ? ["", "To allow them, add to the environment file:", "allow:", ...lines] : []),
  ].join("\n");
}

/** As a run ends, points to what may explain a failed download. */
export function tellOfDenials({ id, record }: Run): void {
  const names = new Set(summarizeDenials(new RunFolder(record.folder).egress()).denied.map(({ name }) => name));
  if (names.size > 0)
    progress.say(`The sandbox was refused ${counted(names.size, "name")}: see \`sandfleet denied ${id}\`.`);
}
