/** Whether the host has an address on a bridge network. */
import type { Ceiling } from "../../../core/ceiling.js";
import { type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, text } from "../../values.js";

export const BRIDGE_OPTION = "com.docker.network.bridge.";

/** The first Docker Engine that has the gateway mode `isolated`. Engines before 27 ignore the option. */
const FIRST_WITH_ISOLATED_MODE = 28;
/** As Go's `strconv.ParseBool` reads them. */
const TRUE = ["1", "t", "T", "true", "True", "TRUE"];

/** `by-engine` is for the mode `isolated`, when nobody has said which engine will run it. */
export function hostAddressOn({ props }: Resource, { settings }: Ceiling): "none" | "some" | "by-engine" | Unknown {
  const inhibited = text(field(props.options, `${BRIDGE_OPTION}inhibit_ipv4`));
  if (typeof inhibited === "string" && TRUE.includes(inhibited)) return "none";
  const mode = text(field(props.options, `${BRIDGE_OPTION}gateway_mode_ipv4`));
  if (inhibited === UNKNOWN || mode === UNKNOWN) return UNKNOWN;
  // The engine takes this mode only on an internal network.
  if (mode !== "isolated" || props.internal === false || props.internal === undefined) return "some";
  const version = settings.docker?.engineVersion;
  if (version === undefined) return "by-engine";
  return Number.parseInt(version, 10) >= FIRST_WITH_ISOLATED_MODE ? "none" : "some";
}
