import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";
import { formatProfile, type Profile, parseProfile } from "../../core/profile.js";

/** Inspect's chart asks for this class by default. */
export const RUNTIME_CLASS = "gvisor";
/** Both the label and the taint of nodes that have gVisor. */
export const GVISOR_NODE = "sandfleet.gvisor";
/** Inspect's chart uses the same labels, so one admission policy and one driver serve both kinds of sandbox. */
export const INSTANCE_LABEL = "app.kubernetes.io/instance";
export const SERVICE_LABEL = "inspect/service";
export const NAMESPACE_LABEL = "io.kubernetes.pod.namespace";
export const RUNNER = "runner";

export interface Marks {
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

/** An owner or a time is not a valid label value, so only the run's id is a label, and all of them are annotations. */
export function marksOf(ownership: Record<string, string> = {}): Marks {
  const run = ownership[LABELS.run];
  return { labels: run === undefined ? {} : { [LABELS.run]: run }, annotations: ownership };
}

export function podProfile(text: string): Profile {
  const profile = parseProfile(text);
  if (profile.host === "H2" && profile.tooling !== "T2") return profile;
  throw new InputError({
    message: `a Kubernetes sandbox cannot be ${formatProfile(profile)}`,
    fix: "Use T0 or T1, with H2.",
  });
}

/** Holds a pod back from the scheduler until the driver has copied its pull secrets into the namespace. */
export const PULL_SECRETS_GATE = "sandfleet.pull-secrets";

/** The name in a run's namespace of a Secret that the settings name as `NAMESPACE/NAME`. */
export function pullSecretName(source: string): string {
  return `pull.${source.replace("/", ".")}`;
}

/** Under plain policies at N0, a harness's pod reaches the internet if it has these labels. */
export const OPEN_POD_LABELS: Readonly<Record<string, string>> = { "sandfleet.reach": "public" };
