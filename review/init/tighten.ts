import type { Profile } from "../../core/profile.js";
import { credentialIn } from "../../core/secrets.js";
import { SERVICE_DEFAULTS, type Service } from "../../core/service.js";
import { isContainedCapability } from "../../policy-packs/rules/docker/privileges.js";
import type { Draft } from "./draft.js";

const OPENINGS = {
  privileged: "gives it the host",
  networkMode: "goes round the sandbox's own network",
  pid: "shares a namespace",
  ipc: "shares a namespace",
  dns: "goes round the sandbox's name server",
  ports: "lets others in; use `sandfleet exec` and `cp`",
  devices: "gives it a device of the host",
  gpus: "gives it a device of the host",
} as const;

type Say = (key: keyof Service, message: string) => void;

/** Takes out the entries of a list or mapping for which `objection` has words. */
function filter<Key extends keyof Service>(
  service: Service,
  key: Key,
  say: Say,
  objection: (name: string, value: never) => string | false,
): void {
  const entries = Object.entries(service[key] ?? {}).filter(([name, value]) => {
    const words = objection(name, value as never);
    if (words) say(key, `removed ${words}`);
    return !words;
  });
  const kept = Array.isArray(service[key]) ? entries.map(([, value]) => value) : Object.fromEntries(entries);
  if (entries.length > 0) service[key] = kept as Service[Key];
  else delete service[key];
}

function tightenService(service: Service, profile: Profile, say: Say): void {
  for (const [key, why] of Object.entries(OPENINGS) as [keyof typeof OPENINGS, string][]) {
    if (service[key] && service[key] !== "private") say(key, `removed \`${key}\`, which ${why}`);
    delete service[key];
  }
  filter(
    service,
    "volumes",
    say,
    (_, { type, source }: { type: string; source?: string }) =>
      type === "bind" && `the mount of the host's ${source}; build the files into the image, or use \`sandfleet cp\``,
  );
  filter(service, "capAdd", say, (_, name: string) => !isContainedCapability(name) && `the capability ${name}`);
  filter(
    service,
    "securityOpt",
    say,
    (_, option: string) => !/^no-new-privileges([:=]true)?$/.test(option) && `the security option ${option}`,
  );
  filter(service, "extraHosts", say, (name, ip: string) => ip === "host-gateway" && `${name}, a name for the host`);
  filter(
    service,
    "sysctls",
    say,
    (name) => name.includes("ipv6") && `the sysctl ${name}, since sandboxes have no IPv6`,
  );
  filter(
    service,
    "environment",
    say,
    (name, value: string) =>
      Boolean(service.secretVariables?.includes(name) || credentialIn(`${name}=${value}`)) && `the secret ${name}`,
  );
  delete service.secretVariables;

  if (profile.tooling === "T1") {
    if (service.user !== undefined && !/^0*[1-9]\d*(:|$)/.test(service.user)) {
      say("user", "removed `user`, since T1 needs a numeric one that is not root");
      delete service.user;
    }
    if (service.readOnly === false) say("readOnly", "made the root read-only, as T1 requires");
    delete service.readOnly;
  }
  if (profile.host === "H3") return;
  const missing = (["cpus", "memory"] as const).filter((key) => service[key] === undefined);
  if (missing.length > 0)
    say(
      "cpus",
      `set ${missing.map((key) => `${key}: ${SERVICE_DEFAULTS[key]}`).join(" and ")}, where there was no limit`,
    );
  service.cpus ??= SERVICE_DEFAULTS.cpus;
  service.memory ??= SERVICE_DEFAULTS.memory;
}

const NETWORKS = {
  N0: "the sandbox reaches the public internet, but no longer the host or private networks",
  N1: "the sandbox reaches only the names in `allow`",
  N2: "the sandbox reaches nothing outside itself",
};

/** Takes out of a draft whatever the profile does not permit, and notes each change. */
export function tighten(draft: Draft, profile: Profile): void {
  const fetches =
    profile.network === "N0" ? "" : "; whatever it downloads at start-up must be allowed, or built into its image";
  draft.changes.push({ message: `${NETWORKS[profile.network]}${fetches}` });
  if (profile.host === "H1") {
    const user = profile.tooling === "T1" ? ", a non-root user, a read-only root" : "";
    const otherwise = profile.tooling === "T0" ? "; write `harden: false` on one that needs sudo or sshd" : "";
    draft.changes.push({
      message: `every service gets minimal capabilities, no new privileges${user} and a process limit${otherwise}`,
    });
  }
  for (const [name, service] of Object.entries(draft.services)) {
    tightenService(service, profile, (key, message) =>
      draft.changes.push({ ...draft.locate(name, key), message: `${name}: ${message}` }),
    );
  }
  if (profile.host !== "H3") {
    const message =
      "under a harness, a task's services that set no limit get the default service's, or `samples.limits`";
    draft.changes.push({ message });
  }
}
