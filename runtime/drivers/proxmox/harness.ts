/** Lets inspect_proxmox_sandbox clone the run's firewalled templates, on their standing vnets, and nothing else. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { rootCertificates } from "node:tls";
import { GUEST_PATHS } from "../../../core/backends/proxmox/guest.js";
import { INSPECT_PASSWORD_VARIABLE, INSPECT_USER, templateTag } from "../../../core/backends/proxmox/ids.js";
import { settingsOf } from "../../../core/backends/proxmox/index.js";
import { describeVm, PROXMOX_LABELS } from "../../../core/backends/proxmox/labels.js";
import { InputError, RejectedError } from "../../../core/errors.js";
import { LABELS } from "../../../core/ownership.js";
import { defaultServiceOf } from "../../../core/service.js";
import { isRecord } from "../../../policy-packs/values.js";
import type { Checkup, RunContext, Sandbox } from "../../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../../contract/harness.js";
import { privateFolder, readIfPresent } from "../../system/home.js";
import { Guest } from "./agent.js";
import type { Api } from "./api.js";
import { isGateway, type LiveVm, labelledVms, removeVms, sandboxesOf } from "./inventory.js";
import { FIREWALL_REFRESH_MS, settle, trustGateway } from "./start.js";

const INSTANCE_POOL = "default";

/** With no `nics` the plugin leaves a tagged template's NICs alone, and with no `sdn_config` it creates no zone. */
function configOf(templates: LiveVm[]): Record<string, unknown> {
  const vms_config = templates.map(({ id, labels, config }) => ({
    vm_source_config: { existing_vm_template_tag: templateTag(id) },
    name: labels[LABELS.service],
    ram_mb: Number(config.memory),
    vcpus: Number(config.cores),
    firewall: true,
  }));
  return { instance_pool_id: INSTANCE_POOL, sdn_config: null, vms_config };
}

/** What the plugin's model adds to a configuration that it has read. */
const DEFAULTS: Record<string, unknown> = {
  is_sandbox: true,
  uefi_boot: false,
  os_type: "l26",
  await_before_next_vm: false,
};

/** The first path at which a sample's configuration says something other than the run's. */
export function difference(given: unknown, own: unknown, path = "config"): string | undefined {
  const isTree = (Array.isArray(given) && Array.isArray(own)) || (isRecord(given) && isRecord(own));
  if (!isTree) return (given ?? null) === (own ?? null) ? undefined : path;
  const theirs = given as Record<string, unknown>;
  const ours = own as Record<string, unknown>;
  for (const key of new Set([...Object.keys(ours), ...Object.keys(theirs)])) {
    if (!(key in ours) && theirs[key] === DEFAULTS[key]) continue;
    const found = difference(theirs[key], ours[key], `${path}.${key}`);
    if (found) return found;
  }
  return undefined;
}

export class ProxmoxHarness implements Harness {
  readonly provider = "proxmox";
  readonly identityAttribute = "vm_id";

  constructor(
    private readonly context: RunContext,
    private readonly api: Api,
  ) {}

  private vms(): Promise<LiveVm[]> {
    return labelledVms(this.api, this.context.ownership.run);
  }

  /** The plugin makes the first VM Inspect's default sandbox. */
  private async templates(): Promise<LiveVm[]> {
    const { defaultService, services } = this.context.environment;
    const isDefault = ({ labels }: LiveVm): number =>
      Number(labels[LABELS.service] === (defaultService ?? defaultServiceOf(services)));
    const templates = (await this.vms()).filter(({ isTemplate }) => isTemplate);
    if (templates.length > 0) return templates.sort((a, b) => isDefault(b) - isDefault(a));
    throw new InputError({ message: "this run has no templates for a harness to clone", fix: "Write `count: 0`." });
  }

  async variables(): Promise<Record<string, string>> {
    const password = process.env[INSPECT_PASSWORD_VARIABLE];
    if (!password) {
      const fix = `Export the password with which \`sandfleet platform up\` created ${INSPECT_USER} (\`proxmox.inspect\`).`;
      throw new InputError({ message: `${INSPECT_PASSWORD_VARIABLE} is not set`, fix });
    }
    const { node, storage, caFile, fingerprint } = settingsOf(this.context.environment);
    const { hostname, port } = new URL(this.api.connection.endpoint);
    const [user = "", realm = ""] = INSPECT_USER.split("@");
    const file = join(privateFolder(this.context.workFolder), "proxmox-sandbox.json");
    writeFileSync(file, JSON.stringify(configOf(await this.templates()), null, 2));
    // The plugin takes an authority only in SSL_CERT_FILE, through which the harness must still reach its model.
    const bundle = (caFile ?? fingerprint) && join(this.context.workFolder, "authorities.pem");
    const usual =
      (process.env.SSL_CERT_FILE && readIfPresent(process.env.SSL_CERT_FILE)) || rootCertificates.join("\n");
    if (bundle) writeFileSync(bundle, `${usual}\n${this.api.connection.ca}`);
    return {
      SANDFLEET_PROXMOX_CONFIG: file,
      // A file of instances would take precedence over the rest.
      PROXMOX_CONFIG_FILE: "",
      PROXMOX_HOST: hostname,
      PROXMOX_PORT: port || "443",
      PROXMOX_NODE: node,
      PROXMOX_USER: user,
      PROXMOX_REALM: realm,
      PROXMOX_PASSWORD: password,
      PROXMOX_VERIFY_TLS: "1",
      PROXMOX_IMAGE_STORAGE: storage,
      ...(bundle && { SSL_CERT_FILE: bundle }),
    };
  }

  async capacity(samples: number): Promise<Checkup[]> {
    const message = "Inspect's Proxmox plugin runs one sample on a node at a time.";
    return samples > 1
      ? [{ name: "proxmox", status: "advice", message, fix: "Use a run on each of several nodes." }]
      : [];
  }

  async admit({ config: given }: SampleRequest): Promise<Admission> {
    const config = configOf(await this.templates());
    const path = given === null || given === undefined ? undefined : difference(given, config);
    if (path === undefined) return { config, template: "proxmox", rendered: JSON.stringify(config, null, 2) };
    throw new RejectedError({
      message: `the sample's own sandbox configuration differs from the run's at ${path}, and the plugin would build that with no firewall`,
      fix: 'Describe the VMs in the environment file, and give the task `sandbox="proxmox"` with no configuration.',
    });
  }

  async adopt({ name }: SampleRequest, identities: Record<string, string>): Promise<Sandbox> {
    const vms = await this.vms();
    const clones = Object.values(identities).map((id) => {
      const clone = vms.find((vm) => `${vm.id}` === id && !vm.isTemplate && !isGateway(vm));
      if (clone) return clone;
      throw new RejectedError({
        message: `VM ${id} is not a clone of this run's templates`,
        fix: "Do not override the PROXMOX_ variables.",
      });
    });
    const gateway = vms.find(isGateway);
    const logStart =
      gateway && (await new Guest(this.api, gateway.path).step(`wc -c <${GUEST_PATHS.gatewayLog}`)).trim();
    for (const clone of clones) {
      const { [PROXMOX_LABELS.template]: _, ...labels } = clone.labels;
      clone.labels = { ...labels, [LABELS.sandbox]: name, ...(logStart && { [PROXMOX_LABELS.logStart]: logStart }) };
      await this.api.call("PUT", `${clone.path}/config`, { description: describeVm(clone.labels) });
    }
    // The plugin starts a clone at once, so the sample waits here until the inherited firewall has been loaded.
    const youngest = Math.min(...clones.map(({ uptime }) => uptime));
    await Promise.all([
      sleep(Math.max(0, FIREWALL_REFRESH_MS - youngest * 1000)),
      ...clones.map((clone) => settle(this.api, clone)),
    ]);
    await trustGateway(this.api, this.context.environment, clones, gateway);
    return sandboxesOf(vms).find((sandbox) => sandbox.name === name) as Sandbox;
  }

  /** The next sample gets the same addresses and vnets, so nothing of this one may stay. */
  async release({ name }: SampleRequest): Promise<void> {
    const left = (await this.vms()).filter(
      (vm) => vm.labels[LABELS.sandbox] === name && !vm.isTemplate && !isGateway(vm),
    );
    await removeVms(this.api, left);
  }
}
