/** What a run does when a sandbox meets its boundary, and what each back end can see of that. */
import type { Environment } from "./environment/environment.js";
import type { Fault } from "./environment/validate.js";
import { buildsSandbox, formatProfile } from "./profile.js";
import { redact } from "./secrets.js";

export const TRIGGERS = ["refused", "limit", "drift"] as const;
/** Mildest first. */
export const TRIPWIRE_ACTIONS = ["log", "stop-sample", "stop-run"] as const;

export type Trigger = (typeof TRIGGERS)[number];
export type TripwireAction = (typeof TRIPWIRE_ACTIONS)[number];

export interface Tripwire {
  on: Trigger;
  action: TripwireAction;
}

/** The strongest action of the wires on this trigger; undefined if there is none. */
export function actionOn({ tripwires = [] }: Environment, trigger: Trigger): TripwireAction | undefined {
  return TRIPWIRE_ACTIONS.findLast((action) => tripwires.some((wire) => wire.on === trigger && wire.action === action));
}

export function hasDiskLimit({ services, samples }: Environment): boolean {
  return samples?.limits?.disk !== undefined || Object.values(services).some(({ disk }) => disk !== undefined);
}

/** Why nothing could ever set off a wire on this trigger. */
function blindness({ backend, profile, settings }: Environment, trigger: Trigger): string | undefined {
  if (trigger === "limit" && (backend === "ec2" || backend === "proxmox"))
    return `${backend} does not tell when a machine meets a limit`;
  if (trigger !== "refused" || profile.network === "N1") return undefined;
  if (backend !== "docker") return `${backend} records refusals only at N1`;
  return settings.docker?.runtime === "runsc" ? "gVisor's network stack cannot be seen from the host" : undefined;
}

export function* tripwireFaults(environment: Environment): Generator<Fault> {
  const { profile, tripwires = [], notify } = environment;
  if (notify && tripwires.length === 0) {
    const fix = "Add a tripwire, such as { on: refused, action: log }.";
    yield { path: ["notify"], message: "has no effect without `tripwires`", fix };
  }
  // The command is kept in the run's record, where no secret goes.
  if (notify?.some((word) => redact(word) !== word))
    yield {
      path: ["notify"],
      message: "holds a credential",
      fix: "Have the program read it from a variable or a file.",
    };
  for (const [index, { on }] of tripwires.entries()) {
    const why = buildsSandbox(profile) ? blindness(environment, on) : `${formatProfile(profile)} builds no sandbox`;
    if (why) yield { path: ["tripwires", index], message: `could never trip: ${why}`, fix: "Remove it." };
  }
}

const CAUSES: Record<Trigger, string> = {
  refused: "A request that the boundary refuses",
  limit: "Meeting the limit on memory, processes or disk",
  drift: "A probe that fails after the start",
};

const EFFECTS: Record<TripwireAction, string> = {
  log: "is logged",
  "stop-sample": "stops that sandbox, and its sample gets no score",
  "stop-run": "stops the whole run",
};

export const ARMED_WHEN =
  "Tripwires are armed throughout `sandfleet run`. After `up`, they are armed only while `watch`, `exec` or a harness is running.";

/** The wires in sentences. It is empty if there are none. */
export function describeTripwires(environment: Environment): string[] {
  const wires = TRIGGERS.flatMap((trigger) => {
    const action = actionOn(environment, trigger);
    if (action === undefined) return [];
    const isOutranked = trigger === "drift" && action !== "stop-run";
    const anyway = isOutranked ? " An opening in the boundary ends `sandfleet run` all the same." : "";
    return `${CAUSES[trigger]} ${EFFECTS[action]}.${anyway}`;
  });
  if (wires.length === 0) return [];
  const { notify } = environment;
  return [
    ...wires,
    ...(notify ? [`Each is sent to ${JSON.stringify(notify)}, on the machine that watches.`] : []),
    ARMED_WHEN,
  ];
}

/** The attempts that fail, and of which the run's evidence has no trace or only a count. */
export function unrecordedAttempts({ backend, profile, settings }: Environment): string[] {
  const { network } = profile;
  if (backend === undefined) return [];
  if (backend === "docker" && network === "N0")
    return [
      "Of the packets that the gateway rejects, only IPv4 TCP and UDP are recorded, for up to 4,096 destinations.",
    ];
  if (backend === "docker" && settings.docker?.runtime !== "runsc") {
    return [
      "An attempt on a bare IPv4 address, the metadata address included, is counted without that address, and only on a daemon of this machine.",
      "Attempts over IPv6, on the sandbox's own subnet other than by TCP or DNS to the gateway, and on bare addresses while a probe runs leave no trace.",
    ];
  }
  if (network !== "N1") return ["Attempts on the boundary leave no trace."];
  return backend === "kubernetes"
    ? ["Attempts on the boundary are recorded only where the cluster has Hubble."]
    : ["Attempts on bare addresses, other ports and the metadata address leave no trace."];
}

/** The oversight that `before` has and `after` lacks. */
export function* tripwireGains(before: Environment, after: Environment): Generator<string> {
  const rank = (action?: TripwireAction): number => (action ? TRIPWIRE_ACTIONS.indexOf(action) : -1);
  for (const trigger of TRIGGERS) {
    const oldAction = actionOn(before, trigger);
    const newAction = actionOn(after, trigger);
    if (rank(newAction) >= rank(oldAction)) continue;
    yield newAction
      ? `has a tripwire on ${trigger} with ${newAction}, not ${oldAction}`
      : `has no tripwire on ${trigger} with ${oldAction}`;
  }
  const oldCommand = JSON.stringify(before.notify);
  if (before.notify && oldCommand !== JSON.stringify(after.notify)) yield `does not notify ${oldCommand}`;
}
