/**
 * A back end that lives in this process, and a whole `Driver` for it. Its sandboxes have files, a network that leads
 * nowhere unless a test opens it, and the few commands of `memory-shell.ts`.
 */
import { posix } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import tar from "tar-stream";
import { InfrastructureError, InputError } from "../../core/errors.js";
import { LABELS, ownershipLabels } from "../../core/ownership.js";
import { formatProfile } from "../../core/profile.js";
import type { Driver, RunContext, Sandbox, SnapshotSink, Target } from "../../runtime/contract/driver.js";
import type { EgressRequest } from "../../runtime/contract/egress.js";
import { byName, runsOf } from "../../runtime/drivers/shared/labelled.js";
import { type Files, runCommand } from "./memory-shell.js";

export interface MemoryService {
  name: string;
  files: Files;
  /** Aborts when the service stops. */
  life: AbortController;
  /** The probes' connections get through. */
  isOpen?: boolean;
  /** The probes never answer. */
  isHung?: boolean;
  isOutOfMemory?: boolean;
}

export interface MemorySandbox {
  name: string;
  labels: Record<string, string>;
  created: Date;
  services: MemoryService[];
  hasGateway: boolean;
  /** Everything that it has asked for. The back end keeps the last `logCapacity` of these. */
  requests: EgressRequest[];
}

type Context = Pick<RunContext, "environment" | "ownership">;

export class MemoryBackend {
  sandboxes: MemorySandbox[] = [];
  logCapacity = Infinity;
  /** A driver's method that is named here throws that error. */
  failures: Partial<Record<keyof Driver, Error>> = {};

  constructor(
    public id = "memory-1",
    public address = "memory://one",
  ) {}

  /** What the run's Pulumi stack would do. */
  deploy(context: Context): MemorySandbox[] {
    const { name, count } = context.environment;
    return Array.from({ length: count }, (_, index) => this.add(context, `${name}-${index}`));
  }

  add({ environment, ownership }: Context, name: string): MemorySandbox {
    const services = Object.keys(environment.services).map((service) => ({
      name: service,
      files: new Map(["/", "/root", "/tmp"].map((path) => [path, null])) as Files,
      life: new AbortController(),
    }));
    const labels = ownershipLabels(ownership, formatProfile(environment.profile));
    const hasGateway = environment.profile.network === "N1";
    const sandbox = { name, labels, created: new Date(), services, hasGateway, requests: [] };
    this.sandboxes.push(sandbox);
    return sandbox;
  }

  ofRun(run: string): MemorySandbox[] {
    return this.sandboxes.filter(({ labels }) => labels[LABELS.run] === run);
  }

  remove(gone: MemorySandbox[]): string[] {
    for (const { life } of gone.flatMap(({ services }) => services)) life.abort();
    this.sandboxes = this.sandboxes.filter((sandbox) => !gone.includes(sandbox));
    return gone.map(({ name }) => `sandbox ${name}`);
  }

  openDriver(context: RunContext): Driver {
    const failures = (): MemoryBackend["failures"] => this.failures;
    return new Proxy(new MemoryDriver(this, context), {
      get: (driver, key) => {
        const failure = failures()[key as keyof Driver];
        return failure ? () => Promise.reject(failure) : Reflect.get(driver, key);
      },
    });
  }
}

/** The files at and below `top`, named from `top`'s parent. */
function archiveOf(files: Files, top: string): Readable {
  const pack = tar.pack();
  for (const [path, content] of files) {
    if (path === "/" || (path !== top && !path.startsWith(posix.join(top, "/")))) continue;
    const name = posix.relative(posix.dirname(top), path);
    if (content === null) pack.entry({ name, type: "directory" });
    else pack.entry({ name }, content);
  }
  pack.finalize();
  return Readable.from(pack);
}

/** What `agent.pl` would print in a gVisor sandbox that has only a loopback interface. */
function probeOutput(perl: string, { isOpen }: MemoryService): string {
  const line = (kind: string, ...fields: string[]): string =>
    [kind, ...fields.map((field) => `x${Buffer.from(field).toString("hex")}`)].join(" ");
  const attempts = [...perl.matchAll(/\{ id => (\d+), protocol => "(\w+)", address => pack\("H\*", "(\w*)"\)/g)].map(
    ([, id = "", protocol, address = ""]) =>
      line(
        "attempt",
        id,
        `${Buffer.from(address, "hex")}`,
        isOpen && protocol === "tcp" ? "connected" : "no-route",
        "",
      ),
  );
  const facts = { root: "readable", mountinfo: "", environ: "", gvisor: "yes", interfaces: "lo: 0" };
  return [
    ...Object.entries(facts).map(([name, value]) => line("fact", name, value)),
    line("attempt", "control-tcp", "127.0.0.1", "connected", ""),
    line("attempt", "control-udp", "127.0.0.1", "answered", ""),
    ...attempts,
    "end",
  ].join("\n");
}

class MemoryDriver implements Driver {
  readonly egressEverySeconds = 0.01;

  constructor(
    private readonly backend: MemoryBackend,
    private readonly context: RunContext,
  ) {}

  private get own(): MemorySandbox[] {
    return this.backend.ofRun(this.context.ownership.run);
  }

  private find({ name }: Sandbox): MemorySandbox {
    const sandbox = this.own.find((candidate) => candidate.name === name);
    if (sandbox) return sandbox;
    throw new InfrastructureError({ message: `${name} is gone`, fix: "Start a new run." });
  }

  private service({ sandbox, service }: Target): MemoryService {
    return this.find(sandbox).services.find(({ name }) => name === service.name) as MemoryService;
  }

  private running(target: Target): MemoryService {
    const service = this.service(target);
    if (!service.life.signal.aborted) return service;
    throw new InfrastructureError({ message: `${service.name} is not running`, fix: "Snapshot it." });
  }

  async checkup() {
    return [{ name: "memory", status: "ok" as const, message: this.backend.address }];
  }

  async identity() {
    return [{ name: "memory", address: this.backend.address, id: this.backend.id }];
  }

  async waitUntilReady(signal?: AbortSignal) {
    signal?.throwIfAborted();
    for (const sandbox of await this.sandboxes())
      for (const service of sandbox.services) this.running({ sandbox, service });
  }

  async listRuns() {
    return runsOf(this.backend.sandboxes);
  }

  async sandboxes(): Promise<Sandbox[]> {
    return this.own.sort(byName).map(({ name, services, hasGateway }) => ({
      name,
      services: services.map((service) => ({
        name: service.name,
        id: `${name}/${service.name}`,
        isRunning: !service.life.signal.aborted,
        image: "memory",
      })),
      gateway: hasGateway ? { name: "gateway", id: `${name}/gateway`, isRunning: true, image: "memory" } : undefined,
    }));
  }

  exec: Driver["exec"] = async (target, command, options) => {
    const { files, life } = this.running(target);
    return { status: await runCommand(command, { ...options, files, life }) };
  };

  async outOfMemory(sandbox: Sandbox) {
    return this.find(sandbox).services.flatMap(({ name, isOutOfMemory }) => (isOutOfMemory ? [name] : []));
  }

  async isDirectory(target: Target, path: string) {
    return this.service(target).files.get(posix.resolve("/", path)) === null;
  }

  async upload(target: Target, directory: string, archive: Readable) {
    if (!(await this.isDirectory(target, directory)))
      throw new InfrastructureError({ message: `${directory} is not a directory`, fix: "Make it first." });
    for await (const entry of archive.pipe(tar.extract())) {
      const content = await buffer(entry);
      const path = posix.resolve(directory, entry.header.name);
      this.service(target).files.set(path, entry.header.type === "directory" ? null : content);
    }
  }

  async download(target: Target, path: string) {
    const { name, files } = this.service(target);
    const top = posix.resolve("/", path);
    if (!files.has(top)) throw new InputError({ message: `${name} has no ${path}`, fix: "Check the path." });
    return archiveOf(files, top);
  }

  survey: Driver["survey"] = async ({ sandbox }) => {
    const lacksGateway = this.context.environment.profile.network === "N1" && !this.find(sandbox).hasGateway;
    return {
      isolation: "gvisor",
      hostAddresses: [],
      hostIsHere: false,
      neighbours: [],
      isInnerService: true,
      ownMounts: [],
      hostMounts: [],
      limits: { cpus: 0.1, memoryBytes: 2 ** 20, pids: null },
      doors: [],
      readings: lacksGateway ? [{ probe: "probe-platform", status: "unproven", detail: "the gateway is gone" }] : [],
    };
  };

  async runProbe(target: Target, perl: string, signal: AbortSignal) {
    const service = this.running(target);
    if (service.isHung) await new Promise((resolve) => signal.addEventListener("abort", resolve));
    signal.throwIfAborted();
    return probeOutput(perl, service);
  }

  async egressLog(sandbox: Sandbox, cursor = "0") {
    const { requests, hasGateway } = this.find(sandbox);
    if (!hasGateway) throw new Error("the gateway is gone");
    const firstKept = Math.max(requests.length - this.backend.logCapacity, 0);
    return {
      requests: requests.slice(Math.max(Number(cursor), firstKept)),
      gaps: Number(cursor) < firstKept ? ["the log overflowed"] : [],
      cursor: `${requests.length}`,
    };
  }

  async snapshot(sandbox: Sandbox, sink: SnapshotSink, { last }: { last: boolean }) {
    if (last) await this.stop(sandbox);
    for (const { name, files } of this.find(sandbox).services)
      await sink.part({ service: name, name: "files" }, () => sink.write(`${name}.files.tar`, archiveOf(files, "/")));
  }

  async stop({ name }: Sandbox) {
    for (const { life } of this.own.find((sandbox) => sandbox.name === name)?.services ?? []) life.abort();
  }

  async sweep() {
    return this.backend.remove(this.own);
  }

  /** Its provider is `memory`, for which adopting a sandbox is making it. */
  harness: Driver["harness"] = async () => ({
    provider: "memory",
    identityAttribute: "name",
    variables: async () => ({}),
    admit: async ({ config }) => ({ config, template: JSON.stringify(config) }),
    adopt: async ({ name }) => {
      this.backend.add(this.context, name);
      return (await this.sandboxes()).find((sandbox) => sandbox.name === name) as Sandbox;
    },
    release: async ({ name }) => void this.backend.remove(this.own.filter((sandbox) => sandbox.name === name)),
  });
}
