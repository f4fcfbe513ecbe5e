/** What must hold before the platform stack turns the datacenter's firewall on. */
import { AddressSet } from "../../../core/addresses.js";
import { settingsOf } from "../../../core/backends/proxmox/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import type { CheckResult } from "../../contract/checkups.js";
import type { Api, Fields } from "./api.js";

const IP_SETS = "/cluster/firewall/ipset";
const MANAGEMENT = `${IP_SETS}/management`;

/** An entry may also name an alias, which counts for nothing here. */
function addressesIn(entries: Fields[]): AddressSet {
  return AddressSet.of(...entries.map(({ cidr }) => `${cidr}`).filter((cidr) => AddressSet.parse([cidr])));
}

/** The provider takes over an IP set that exists, and neither adds to it nor removes from it. */
export async function checkManagementSet(api: Api, environment: Environment): Promise<CheckResult> {
  const wanted = AddressSet.of(...(settingsOf(environment).management ?? []));
  if (!(await api.list(IP_SETS)).some(({ name }) => name === "management"))
    return { status: "ok", message: "The IP set `management` will be created." };

  const entries = await api.list(MANAGEMENT);
  const holes = addressesIn(entries.filter(({ nomatch }) => Number(nomatch)));
  const present = addressesIn(entries).minus(holes);
  const missing = wanted.minus(present).toCidrs();
  const more = present.minus(wanted).toCidrs();
  if (missing.length > 0) {
    const commands = missing.map((cidr) => `\`pvesh create ${MANAGEMENT} --cidr ${cidr}\``);
    return {
      status: "problem",
      message: `the datacenter's IP set \`management\` lacks ${missing.join(", ")}, which the firewall would lock out`,
      fix: `The provider cannot add to a set that exists. On a node, run ${commands.join(" and ")}.`,
    };
  }
  if (more.length === 0) return { status: "ok", message: "The IP set `management` has the operators' ranges." };
  return {
    status: "advice",
    message: `The datacenter's IP set \`management\` also admits ${more.join(", ")}, and is left as it is.`,
    fix: "Remove what should not manage the cluster under Datacenter, Firewall, IPSet.",
  };
}
