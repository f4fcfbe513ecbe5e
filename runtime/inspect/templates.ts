/** Verifies the first sandbox of each template before any sample gets one, and another whenever that is due again. */
import { join } from "node:path";
import type { Sandbox } from "../contract/driver.js";
import type { Admission } from "../contract/harness.js";
import { RunFolder } from "../evidence/run-folder.js";
import { fileName } from "../life-cycle/snapshot.js";
import { imagesOf } from "../life-cycle/start.js";
import { verifySandboxes } from "../life-cycle/verify.js";
import { isFailure } from "../probes/results.js";
import { requireHeld } from "../probes/verify.js";
import type { Run } from "../runs/run.js";

export class Templates {
  private readonly verified = new Map<string, { excepted: Promise<string[]>; time: number }>();

  constructor(private readonly run: Run) {}

  /** Returns the probes that only an exception let pass. A template that failed once stays refused. */
  verifyOnce(admission: Admission, sandbox: Sandbox): Promise<string[]> {
    const known = this.verified.get(admission.template) ?? {
      excepted: this.verifyFirst(admission, sandbox),
      time: Date.now(),
    };
    this.verified.set(admission.template, known);
    return known.excepted;
  }

  private async verifyFirst({ template, services, rendered }: Admission, sandbox: Sandbox): Promise<string[]> {
    const { run } = this;
    if (rendered) new RunFolder(run.record.folder).save(join("templates", `${fileName(template)}.yaml`), rendered);
    run.refresh();
    run.update({ images: imagesOf([sandbox], run.record.images) });
    const round = await verifySandboxes(run, [sandbox], { occasion: "before", services });
    requireHeld(round);
    return round.results.filter(isFailure).map(({ probe }) => probe);
  }

  /** Throws `BoundaryBroken` if the boundary has drifted. */
  async verifyIfDue({ template, services }: Admission, name: string): Promise<void> {
    const known = this.verified.get(template);
    if (!known || Date.now() - known.time < this.run.record.environment.verifyEverySeconds * 1000) return;
    const last = known.time;
    known.time = Date.now();
    const sandbox = (await this.run.sandboxes()).find((candidate) => candidate.name === name);
    // A sample may end its own services. The next sample is tested instead.
    if (!sandbox?.services.some(({ isRunning }) => isRunning)) known.time = last;
    else requireHeld(await verifySandboxes(this.run, [sandbox], { occasion: "during", services }));
  }
}
