import { InputError } from "../../core/errors.js";
import type { Driver, Sandbox, Target } from "../contract/driver.js";
import { driverFor } from "../drivers/index.js";
import type { Engine } from "../pulumi/engine.js";
import { homePath } from "../system/home.js";
import { requireSamePlaces } from "./places.js";
import { latestOf, type RunRecord, saveRecord } from "./run-record.js";

export interface TargetChoice {
  /** A sandbox's name or number. @default the first */
  sandbox?: string;
  /** @default the environment's default service */
  service?: string;
}

/** A handle on one run: its record, its back end's driver and its Pulumi stack. */
export class Run {
  private backend?: Driver;
  private isPlaceChecked = false;
  private stack?: Promise<Engine | undefined>;
  private stackOutputs?: Promise<Record<string, unknown>>;

  private constructor(public record: RunRecord) {}

  static async open(record: RunRecord): Promise<Run> {
    const run = new Run(record);
    const { environment, ownership } = record;
    // The paths and contexts in someone else's record mean nothing here, so this machine's own must lead to the same place.
    const places = record.isForeign ? undefined : record.places;
    run.backend = await driverFor({
      environment,
      ownership,
      places,
      workFolder: run.workFolder,
      outputs: () => run.outputs(),
    });
    return run;
  }

  get id(): string {
    return this.record.ownership.run;
  }

  get workFolder(): string {
    return homePath("work", this.id);
  }

  get hasDriver(): boolean {
    return this.backend !== undefined;
  }

  get driver(): Driver {
    if (this.backend) return this.backend;
    throw new InputError({
      message: `${this.id} has no sandbox: H0 and T2 build nothing`,
      fix: "Use `sandfleet run ENV --harness -- …`.",
    });
  }

  /** Milliseconds until the time limit; negative after it. */
  get timeLeft(): number {
    const { expires } = this.record.ownership;
    return expires === undefined || Number.isNaN(Date.parse(expires)) ? Infinity : Date.parse(expires) - Date.now();
  }

  /** Takes up what other processes have recorded. */
  refresh(): void {
    this.record = latestOf(this.record);
  }

  update(changes: Partial<RunRecord>): void {
    this.refresh();
    this.record = { ...this.record, ...changes };
    saveRecord(this.record);
  }

  async createEngine(stateUrl: string): Promise<Engine> {
    const { Engine } = await import("../pulumi/engine.js");
    this.update({ stateUrl });
    try {
      const engine = await Engine.create(this.id, { folder: this.workFolder, stateUrl, driver: this.backend });
      this.stack = Promise.resolve(engine);
      return engine;
    } catch (error) {
      // Nothing was deployed, so the run must be able to end without that state.
      this.update({ stateUrl: undefined });
      throw error;
    }
  }

  /** Undefined if the run has no stack, or its state is lost. */
  async engine(): Promise<Engine | undefined> {
    const { stateUrl } = this.record;
    if (stateUrl === undefined) return undefined;
    this.stack ??= import("../pulumi/engine.js").then(({ Engine }) =>
      Engine.select(this.id, { folder: this.workFolder, stateUrl, driver: this.backend }),
    );
    return this.stack;
  }

  rememberOutputs(outputs: Record<string, unknown>): void {
    this.stackOutputs = Promise.resolve(outputs);
  }

  private outputs(): Promise<Record<string, unknown>> {
    this.stackOutputs ??= this.engine().then(async (engine) =>
      engine ? (await import("../pulumi/engine.js")).outputsOf(await engine.resources()) : {},
    );
    return this.stackOutputs;
  }

  /** Throws if the driver's requests would go elsewhere than where the run began, or, but for `ifReachable`, nowhere. */
  async requireSamePlace({ ifReachable = false } = {}): Promise<void> {
    const { places } = this.record;
    if (this.isPlaceChecked || !places || !this.backend) return;
    const found = await this.backend.identity().catch((error: unknown) => {
      if (!ifReachable) throw error;
    });
    if (!found) return;
    requireSamePlaces(this.id, places, found);
    this.isPlaceChecked = true;
  }

  async sandboxes(): Promise<Sandbox[]> {
    await this.requireSamePlace();
    return (await this.backend?.sandboxes()) ?? [];
  }

  targetIn(sandbox: Sandbox, name = this.record.environment.defaultService): Target {
    const service = sandbox.services.find((candidate) => candidate.name === (name ?? "default"));
    const chosen = service ?? (name === undefined ? sandbox.services[0] : undefined);
    if (chosen) return { sandbox, service: chosen };
    const names = sandbox.services.map((candidate) => candidate.name).join(", ");
    throw new InputError({ message: `${sandbox.name} has no service "${name}"`, fix: `Choose one of: ${names}.` });
  }

  async target({ sandbox: wanted, service }: TargetChoice = {}): Promise<Target> {
    await this.requireSamePlace();
    const sandboxes = await this.driver.sandboxes();
    const sandbox = sandboxes.find(({ name }, index) => wanted === undefined || [name, `${index}`].includes(wanted));
    if (sandbox) return this.targetIn(sandbox, service);
    const names = sandboxes
      .map(({ name }) => name)
      .slice(0, 10)
      .join(", ");
    throw new InputError({
      message: `${this.id} has no sandbox${wanted === undefined ? "" : ` "${wanted}"`}`,
      fix: names ? `Choose one of: ${names}.` : "Start a run whose `count` is 1 or more.",
    });
  }
}
