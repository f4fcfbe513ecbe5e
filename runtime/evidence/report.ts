/** `report.html`: one page that loads nothing and runs nothing. */

import { boundaryOf } from "../../core/boundary.js";
import { type Door, describeRequests, plainNames, rulesInForce } from "../../core/door.js";
import type { Environment } from "../../core/environment/environment.js";
import type { Finding } from "../../core/findings.js";
import { buildsSandbox } from "../../core/profile.js";
import { counted, formatBytes } from "../../core/quantities.js";
import { PROBES } from "../contract/surroundings.js";
import { type ProbeResult, type ProbeRound, worstOf } from "../probes/results.js";
import type { ActivityEvent } from "./activity.js";
import { type Audit, allFindings } from "./audit-result.js";
import { drawBoundary } from "./drawing.js";
import { type DenialSummary, destinationOf, explainDenial } from "./egress.js";
import { badge, type Content, html, list, type Markup, table } from "./html.js";
import type { Manifest } from "./manifest.js";
import { STYLE } from "./report-style.js";
import { timeline } from "./timeline.js";
import { touchedSamples } from "./touched-samples.js";

export interface ReportFacts {
  manifest: Omit<Manifest, "files">;
  environment: Environment;
  findings: Finding[];
  rounds: ProbeRound[];
  denials: DenialSummary;
  audit?: Audit;
  events?: ActivityEvent[];
  /** No process stayed with the run, as after `up`. */
  isUnheld?: boolean;
}

const section = (id: string, title: string, ...content: Content[]): Markup =>
  html`<section id="${id}"><h2>${title}</h2>${content}</section>\n`;
const quiet = (text: string): Markup => html`<p class="quiet">${text}</p>`;
const code = (text: string | undefined): Markup => html`<code>${text}</code>`;

const describeRules = (door: Door): string[] =>
  rulesInForce(door).map((rule) => `${rule.name}: ${describeRequests(rule)}`);

const tripsIn = ({ events = [] }: ReportFacts): number => events.filter(({ kind }) => kind === "tripped").length;

function overview(facts: ReportFacts): Markup {
  const { manifest, environment } = facts;
  const {
    environment: { allow, mirrors, tools, hash },
    outcome,
  } = manifest;
  const { setup } = environment;
  const rows: [string, Content][] = [
    ["Profile", html`${code(manifest.profile)}${manifest.backend && ` on ${manifest.backend}`}`],
    [
      "Allowed names",
      [...allow, ...mirrors.map(({ name, port, range }) => `${name}:${port} within ${range}`)].join(", "),
    ],
    ["Inspected names", describeRules(environment).join("; ")],
    ["During setup only", setup && [...plainNames(setup), ...describeRules(setup)].join("; ")],
    ["Allowed tools", tools.join(", ")],
    ["Owner", manifest.owner],
    [
      "Restored from",
      manifest.restoredFrom && `${manifest.restoredFrom.sandbox}, as it was at ${manifest.restoredFrom.taken}`,
    ],
    ["Approved", manifest.approval && `by ${manifest.approval.approver}, until ${manifest.approval.expires}`],
    ["Time", `${manifest.created} to ${manifest.sealed}`],
    ["End", outcome && `${outcome.kind}: ${outcome.message}`],
    [
      "Tripwires",
      tripsIn(facts) > 0 && html`<a href="#timeline">${badge("broken", counted(tripsIn(facts), "trip"))}</a>`,
    ],
    ["Still there", manifest.stage === "kept" && "The sandbox was kept, and has not been destroyed."],
    ["Environment", hash && code(`sha256 ${hash}`)],
  ];
  return html`<dl>${rows.map(([term, value]) => value && html`<dt>${term}</dt><dd>${value}</dd>`)}</dl>`;
}

function missing({ manifest }: ReportFacts): Content {
  const rows = (manifest.verdict.missing ?? []).map(({ kind, what }) => [code(kind), what]);
  return rows.length > 0 && section("missing", "Missing evidence", table(["Kind", "What"], rows, "manifest.json"));
}

/** One row for each probe, with its worst result over every service and round. */
function probes(results: ProbeResult[]): Markup {
  const rows = Object.entries(PROBES).flatMap(([id, title]): Content[][] => {
    const own = results.filter(({ probe }) => probe === id);
    if (own.length === 0) return [];
    const { status } = worstOf(own);
    const worst = own.filter((result) => result.status === status);
    const isFine = status === "held" || status === "expected";
    const { detail } = worstOf(
      worst.map((result) =>
        isFine ? result : { status, detail: `${result.sandbox}/${result.service}: ${result.detail}` },
      ),
    );
    const excepted = worst.every(({ exception }) => exception) && html` ${badge("excepted")}`;
    return [
      [html`${title}<br>${code(id)}`, html`${badge(status)}${excepted}`, `${worst.length} of ${own.length}`, detail],
    ];
  });
  return section(
    "probes",
    "Probes",
    rows.length > 0
      ? table(["Tried from inside", "Worst result", "Tests", "Detail"], rows, "probes.jsonl")
      : quiet("No probe ran."),
  );
}

/** Samples with the same observation, and findings with the same words, are counted rather than repeated. */
function audited({ audit }: ReportFacts): Content {
  if (!audit) return false;
  const tally = (rows: string[][]): [string[], number][] => {
    const counts = new Map<string, number>();
    for (const key of rows.map((row) => JSON.stringify(row))) counts.set(key, (counts.get(key) ?? 0) + 1);
    return [...counts].map(([key, count]) => [JSON.parse(key), count]);
  };
  const samples = audit.logs.flatMap(({ task, file, samples: own }) =>
    own.map(({ observed, tools }) => [
      task ?? file,
      `${observed.tooling}.${observed.host}.${observed.network}`,
      tools.join(", "),
    ]),
  );
  const observations = tally(samples).map(([[task, observed, tools], count]) => [
    task,
    count,
    code(audit.declared),
    code(observed),
    tools,
  ]);
  const findings = tally(allFindings(audit).map(({ verdict, message }) => [verdict, message])).map(
    ([[verdict = "", message], count]) => [badge(verdict), count, message],
  );
  return section(
    "audit",
    "Audit of the harness's logs",
    table(["Task", "Samples", "Declared", "Observed", "Tools offered"], observations, "audit.json"),
    findings.length > 0 && table(["Verdict", "Times", "Finding"], findings, "audit.json"),
  );
}

function touched({ audit }: ReportFacts): Content {
  const samples = audit ? touchedSamples(audit) : [];
  const rows = samples.map(({ name, score, events, changes }) => [name, code(score), list(events), list(changes)]);
  const headings = ["Sample", "Score", "At the boundary", "Differs from the task"];
  return (
    rows.length > 0 && section("touched", "Samples that the boundary touched", table(headings, rows, "audit.json"))
  );
}

function policy({ findings }: ReportFacts): Content {
  const rows = findings.map(({ verdict, rule, resource, message }) => [badge(verdict), code(rule), resource, message]);
  return (
    rows.length > 0 &&
    section("findings", "Policy findings", table(["Verdict", "Rule", "Resource", "Finding"], rows, "findings.json"))
  );
}

function exceptions({ manifest }: ReportFacts): Markup {
  const rows = manifest.exceptions.map(({ rule, resource, reason, owner, expires }) => [
    code(rule),
    resource,
    reason,
    owner,
    expires,
  ]);
  return section(
    "exceptions",
    "Exceptions",
    rows.length > 0 ? table(["Rule", "Resource", "Reason", "Owner", "Expires"], rows, "manifest.json") : quiet("None."),
  );
}

function denied({ environment, denials }: ReportFacts): Content {
  if (environment.profile.network !== "N1" && denials.denied.length === 0) return false;
  const rows = denials.denied.map((denial) => [
    denial.sandbox,
    code(destinationOf(denial)),
    denial.count,
    explainDenial(denial),
  ]);
  const gaps = denials.unavailable
    .slice(0, 10)
    .map(({ sandbox, reason }) => quiet(`${sandbox} has no log of refusals, or only a part: ${reason}`));
  const none = gaps.length === 0 && quiet("None in the egress log.");
  return section(
    "denied",
    "Denied names",
    gaps,
    rows.length > 0 ? table(["Sandbox", "Name", "Times", "Why"], rows, "egress.jsonl") : none,
  );
}

function tripwires(facts: ReportFacts, wires: string[]): Content {
  if (wires.length === 0) return false;
  const trips = tripsIn(facts);
  const result = trips > 0 ? `They tripped ${counted(trips, "time")}: see the timeline.` : "None tripped.";
  const unheld =
    facts.isUnheld && " This run was started with `up`, so an event may have been acted on late, or not at all.";
  return section("tripwires", "Tripwires", list(wires), html`<p>${result}${unheld}</p>`);
}

function snapshots({ manifest }: ReportFacts): Markup {
  const rows = manifest.snapshots.map(({ sandbox, file, id, bytes }) => [
    sandbox,
    code(file ?? id),
    bytes !== undefined && formatBytes(bytes),
  ]);
  return section(
    "snapshots",
    "Snapshots",
    manifest.discarded && quiet("The run was destroyed with no last snapshot."),
    manifest.vanished && quiet(`These vanished before their last snapshot: ${manifest.vanished.join(", ")}.`),
    manifest.snapshotsDeleted !== undefined &&
      quiet(`The files were deleted at ${manifest.snapshotsDeleted}, when their retention ended.`),
    rows.length > 0 ? table(["Sandbox", "File or id", "Size"], rows, "manifest.json") : quiet("None."),
  );
}

function images({ manifest }: ReportFacts): Content {
  const rows = manifest.images.map(({ service, image, digest }) => [service, code(image), code(digest ?? "not known")]);
  return rows.length > 0 && section("images", "Images", table(["Service", "Image", "Digest"], rows, "manifest.json"));
}

export function renderReport(facts: ReportFacts): string {
  const { manifest, environment } = facts;
  const results = facts.rounds.flatMap((round) => round.results);
  const { leaves, limits, identity, tripwires: wires } = boundaryOf(environment);
  const { status, headline, reason } = manifest.verdict;
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${manifest.run}: ${headline}</title><style>${STYLE}</style></head>
<body><p class="quiet">sandfleet run</p><h1>${manifest.run}</h1>
<div id="verdict" class="verdict ${status}"><strong>${headline}</strong>${reason}</div>
${[overview(facts), missing(facts)]}
${buildsSandbox(environment.profile) && [section("boundary", "What can reach what", drawBoundary(environment, results)), probes(results)]}
${[tripwires(facts, wires), section("timeline", "Timeline", timeline(manifest, facts.events ?? []))]}
${[audited(facts), touched(facts), policy(facts), exceptions(facts), denied(facts), snapshots(facts), images(facts)]}
${section("limits", "Limits that remain", list(limits), html`<p>Data can still leave as:</p>`, list(leaves), html`<p>The sandbox's identity:</p>`, list(identity))}
<p class="quiet">Check this folder against its manifest with <code>sandfleet evidence</code>.</p></body></html>
`.source;
}
