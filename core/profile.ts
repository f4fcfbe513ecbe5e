import { InputError } from "./errors.js";

export const TOOLING_LEVELS = ["T0", "T1", "T2"] as const;
export const HOST_LEVELS = ["H0", "H1", "H2", "H3"] as const;
export const NETWORK_LEVELS = ["N0", "N1", "N2"] as const;

export type ToolingLevel = (typeof TOOLING_LEVELS)[number];
export type HostLevel = (typeof HOST_LEVELS)[number];
export type NetworkLevel = (typeof NETWORK_LEVELS)[number];

/** A ceiling on three axes. On each a higher number is stricter, so levels compare with `<` and `>`. */
export interface Profile {
  tooling: ToolingLevel;
  host: HostLevel;
  network: NetworkLevel;
}

const SHAPE = "Write one level of each axis, such as T0.H1.N2 (T0-T2, H0-H3, N0-N2).";

/** Reads `Tx.Hx.Nx` in any letter case and axis order. */
export function parseProfile(text: string): Profile {
  const parts = text.trim().toUpperCase().split(".");
  const refuse = (cause: string, fix = SHAPE): never => {
    throw new InputError({ message: `profile ${JSON.stringify(text)} ${cause}`, fix });
  };
  const levelOf = <Level extends string>(axis: string, levels: readonly Level[]): Level => {
    const [level, second] = levels.flatMap((candidate) => parts.filter((part) => part === candidate) as Level[]);
    if (second !== undefined) refuse(`names the ${axis} axis twice`);
    return level ?? refuse(`has no ${axis} level`);
  };

  const known: readonly string[] = [...TOOLING_LEVELS, ...HOST_LEVELS, ...NETWORK_LEVELS];
  const stranger = parts.find((part) => !known.includes(part));
  if (stranger !== undefined) refuse(`has an unknown level ${JSON.stringify(stranger)}`);

  const profile = {
    tooling: levelOf("tooling (T)", TOOLING_LEVELS),
    host: levelOf("host (H)", HOST_LEVELS),
    network: levelOf("network (N)", NETWORK_LEVELS),
  };
  if (profile.host === "H0" && profile.network !== "N0" && profile.tooling !== "T2") {
    refuse(
      `limits the network to ${profile.network}, but H0 has no sandbox that could enforce it`,
      "Use H1 or higher, or say what is true: N0, or T2 if the model has no tools.",
    );
  }
  return profile;
}

export function formatProfile({ tooling, host, network }: Profile): string {
  return `${tooling}.${host}.${network}`;
}

/** H0 has no isolation and T2 has no tools, so neither has a sandbox. */
export function buildsSandbox(profile: Profile): boolean {
  return profile.host !== "H0" && profile.tooling !== "T2";
}
