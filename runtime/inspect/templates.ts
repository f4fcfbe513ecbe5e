/** Verifies each template's first sandbox before any sample gets one, its last as that ends, and another whenever that is due. */
import { join } from "node:path";
import type { Sandbox } from "../contract/driver.js";
import type { Admission } from "../contract/harness.js";
import { RunFolder } from "../evidence/run-folder.js";
import { imagesOf } from "../life-cycle/start.js";
import { verifySandboxes } from "../life-cycle/verify.js";
import { isFailure, type ProbeRound } from "../probes/results.js";
import { BoundaryBroken, requireHeld } from "../probes/verify.js";
import type { Run } from "../runs/run.js";
import { fileName } from "../system/file-name.js";

interface Template {
  /** The probes that only an exception let pass in the first round. */
  excepted: Promise<string[]>;
  lastProbed: number;
  /** The sandboxes that a sample is using. */
  inUse: Set<string>;
}

export class Templates {
  private readonly known = new Map<string, Template>();

  constructor(private readonly run: Run) {}

  /** Returns the probes that only an exception let pass. A template that failed once stays refused. */
  verifyOnce(admission: Admission, sandbox: Sandbox): Promise<string[]> {
    const template = this.known.get(admission.template) ?? {
      excepted: this.verifyFirst(admission, sandbox),
      lastProbed: Date.now(),
      inUse: new Set(),
    };
    this.known.set(admission.template, template);
    return template.excepted;
  }

  /** Nobody waits for a warm sandbox, so each is probed itself. If a probe gets through, its whole template is refused. */
  async verifyAhead(admission: Admission, sandbox: Sandbox): Promise<string[]> {
    const template = this.known.get(admission.template);
    if (!template) return this.verifyOnce(admission, sandbox);
    const verifying = this.verifyBefore(admission, sandbox);
    return verifying.catch((error: unknown) => {
      if (error instanceof BoundaryBroken && error.isBreach) template.excepted = verifying;
      throw error;
    });
  }

  private async verifyFirst(admission: Admission, sandbox: Sandbox): Promise<string[]> {
    const { run } = this;
    const { template, rendered } = admission;
    if (rendered) new RunFolder(run.record.folder).save(join("templates", `${fileName(template)}.yaml`), rendered);
    run.refresh();
    run.update({ images: imagesOf([sandbox], run.record.images) });
    return this.verifyBefore(admission, sandbox);
  }

  private async verifyBefore({ services, allow }: Admission, sandbox: Sandbox): Promise<string[]> {
    const round = await verifySandboxes(this.run, [sandbox], { occasion: "before", services, allow });
    requireHeld(round);
    return round.results.filter(isFailure).map(({ probe }) => probe);
  }

  beginUse({ template }: Admission, sandbox: string): void {
    this.known.get(template)?.inUse.add(sandbox);
  }

  /**
   * Probes the sandbox if that is due. Nothing says whether more samples of a template will come, so any that leaves it
   * with none in use counts as its last. `usable` is undefined for a sandbox that cannot be probed.
   */
  async endUse(admission: Admission, name: string, usable: Sandbox | undefined): Promise<ProbeRound | undefined> {
    const template = this.known.get(admission.template);
    if (!template?.inUse.delete(name)) return undefined;
    const isLast = template.inUse.size === 0;
    const isDue = Date.now() - template.lastProbed >= this.run.record.environment.verifyEverySeconds * 1000;
    // A sample may end its own services. The next sample is tested instead.
    if (!usable?.services.some(({ isRunning }) => isRunning) || !(isLast || isDue)) return undefined;
    template.lastProbed = Date.now();
    const { services, allow } = admission;
    return verifySandboxes(this.run, [usable], { occasion: isLast ? "after" : "during", services, allow });
  }
}
