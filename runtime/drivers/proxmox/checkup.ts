import { AddressSet } from "../../../core/addresses.js";
import { POOL } from "../../../core/backends/proxmox/ids.js";
import { settingsOf, templatesUsed } from "../../../core/backends/proxmox/index.js";
import { memoryMibOf, templateIdOf } from "../../../core/backends/proxmox/services.js";
import type { Environment } from "../../../core/environment/environment.js";
import { summarizeFinding } from "../../../core/findings.js";
import { LABELS } from "../../../core/ownership.js";
import { formatBytes, MIB } from "../../../core/quantities.js";
import { type CheckResult, checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import type { Api, Fields } from "./api.js";
import { clusterAddresses, judgePlatform } from "./boundary.js";
import { labelledVms } from "./inventory.js";
import { readTemplate, templateFaults } from "./templates.js";

const PLATFORM_UP = "Run `sandfleet platform up ENV` with an administrator's token.";
const ok = (message: string): CheckResult => ({ status: "ok", message });
const problem = (message: string, fix: string): CheckResult => ({ status: "problem", message, fix });

async function version(api: Api): Promise<CheckResult> {
  const { version: number } = await api.get("/version");
  const message = `Proxmox VE ${number} at ${api.connection.endpoint}`;
  return Number.parseInt(`${number}`, 10) >= 9 ? ok(message) : problem(message, "Upgrade to Proxmox VE 9.");
}

async function firewall(api: Api, environment: Environment): Promise<CheckResult> {
  const findings = await judgePlatform(api, environment);
  if (findings.length === 0)
    return ok("The datacenter's and the node's firewall are on, and drop what sandboxes send.");
  return { ...problem(findings.map(summarizeFinding).join("; "), PLATFORM_UP), isBoundary: true };
}

async function pool(api: Api): Promise<CheckResult> {
  const exists = (await api.list("/pools")).some(({ poolid }) => poolid === POOL);
  return exists ? ok(`The pool ${POOL} exists.`) : problem(`there is no pool ${POOL}`, PLATFORM_UP);
}

async function templates(api: Api, environment: Environment): Promise<CheckResult> {
  const wanted = templatesUsed(environment);
  const present = (await api.list(`/nodes/${api.node}/qemu`)).filter(({ template }) => Number(template));
  const missing = wanted.filter((id) => !present.some(({ vmid }) => Number(vmid) === id));
  if (missing.length > 0) {
    const fix =
      "Correct the id. If the template exists, list it in `proxmox.templates` and repeat `sandfleet platform up`.";
    return problem(`the token sees no template ${missing.join(" or ")} on ${api.node}`, fix);
  }
  const { gatewayImage, templates: ids } = settingsOf(environment);
  // Only a harness's templates are full clones.
  const isLinked = (id: number): boolean => environment.count > 0 || id === templateIdOf(gatewayImage, ids);
  const read = await Promise.all(wanted.map((id) => readTemplate(api, id, { isLinked: isLinked(id) })));
  const faults = read.flatMap(templateFaults);
  if (faults.length === 0) return ok(`Templates: ${wanted.join(", ")}`);
  return {
    ...problem(faults.map(({ message }) => message).join("; "), faults.map(({ fix }) => fix).join(" ")),
    isBoundary: faults.some(({ isBoundary }) => isBoundary),
  };
}

async function storages(api: Api, environment: Environment): Promise<CheckResult> {
  const { storage, backupStorage, snippetStorage } = settingsOf(environment);
  const hasUserData =
    environment.profile.network === "N1" ||
    Object.values(environment.services).some((service) => service.command || service.environment);
  const needs = [
    ["storage", storage, "images"],
    ["backupStorage", backupStorage, "backup"],
    ...(hasUserData ? [["snippetStorage", snippetStorage, "snippets"]] : []),
  ];
  const present = await api.list(`/nodes/${api.node}/storage`);
  for (const [key, name, content] of needs) {
    const found = present.find((entry) => entry.storage === name && Number(entry.active));
    if (`${found?.content}`.split(",").includes(`${content}`)) continue;
    return problem(
      `${api.node} has no active storage ${name} for ${content}`,
      `Allow that content on it, or set \`proxmox.${key}\`.`,
    );
  }
  return ok(`Snapshots go to ${backupStorage}.`);
}

async function memory(api: Api, { services, count, profile }: Environment): Promise<CheckResult> {
  const each = Object.values(services).reduce(
    (sum, service) => sum + memoryMibOf(service),
    profile.network === "N1" ? 512 : 0,
  );
  const needed = each * Math.max(count, 1) * MIB;
  const { total, used } = (await api.get<{ memory: Fields }>(`/nodes/${api.node}/status`)).memory;
  const free = Number(total) - Number(used);
  const message = `The VMs may use ${formatBytes(needed)}, and ${api.node} has ${formatBytes(free)} free.`;
  return needed <= free ? ok(message) : { status: "advice", message, fix: "Lower `count` or `memory`." };
}

async function addresses(api: Api, environment: Environment): Promise<CheckResult> {
  const { addressRange } = settingsOf(environment);
  const interfaces = await api.list(`/nodes/${api.node}/network`);
  if (!interfaces.some(({ address, address6 }) => address ?? address6)) {
    const message = `the token sees no address of ${api.node}, which the probes and the provider's SSH need`;
    return problem(message, `${PLATFORM_UP} It grants SDN.Audit on /sdn/zones/localnetwork.`);
  }
  if (!(await clusterAddresses(api)).networks.overlaps(AddressSet.of(addressRange)))
    return ok(`Subnets come from ${addressRange}.`);
  return problem(`${addressRange} overlaps a network of the cluster`, "Set another `proxmox.addressRange`.");
}

/** Creating or removing a run's vnets reloads the network of every node, with whatever is pending there. */
async function pendingChanges(api: Api): Promise<CheckResult> {
  if (!(await api.hasPendingInterfaces(api.node))) return ok(`${api.node} has no pending network changes.`);
  const fix = "Apply or revert them on the node's Network page.";
  return problem(`${api.node} has pending changes to its interfaces, which a run would apply`, fix);
}

/** After a failure Inspect's plugin deletes every VM with its tag that it can see, another run's too. */
async function soleHarness(api: Api): Promise<CheckResult> {
  const rival = (await labelledVms(api)).find(({ isTemplate, node }) => isTemplate && node === api.node);
  if (!rival) return ok(`No other harness uses ${api.node}.`);
  return problem(
    `${rival.labels[LABELS.run]} already has a harness on ${api.node}`,
    "Wait for it, destroy it, or use another node.",
  );
}

export async function checkCluster(open: () => Promise<Api>, environment: Environment): Promise<Checkup[]> {
  const first = await checked("proxmox", async () => version(await open()));
  if (first.status === "problem") return [first];
  const api = await open();
  const checks = {
    firewall,
    pool,
    templates,
    storages,
    memory,
    addresses,
    network: pendingChanges,
    ...(environment.count === 0 && { harness: soleHarness }),
  };
  const results = Object.entries(checks).map(([name, check]) =>
    checked(`proxmox ${name}`, () => check(api, environment)),
  );
  return [first, ...(await Promise.all(results))];
}
