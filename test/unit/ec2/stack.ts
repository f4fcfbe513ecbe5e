import { join } from "node:path";
import { type Ceiling, ceilingOf } from "../../../core/ceiling.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { rejects } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import { judge } from "../../../policy-packs/judge.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { planEnvironment } from "../../../stacks/plan.js";
import { ROOT } from "../../support/cli.js";

export const UNSEEN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
export const ACCOUNT = "123456789012";
export const FOREIGN = "999999999999";
export type Level = "N0" | "N1" | "N2";
type Inputs = Record<string, unknown>;

/** An output of another resource that is not known yet. */
class Reference {
  constructor(readonly part: string) {}
}
export const ref = (part: string) => new Reference(part);

export const example = (level: Level) =>
  loadEnvironment(join(ROOT, `stacks/examples/ec2-${level.toLowerCase()}.yaml`), disk);
export const policy = (...Statement: object[]) => JSON.stringify({ Version: "2012-10-17", Statement });
export const allow = (Action: unknown, Resource: unknown = "*", more = {}) => ({
  Effect: "Allow",
  Action,
  Resource,
  ...more,
});

/** A preview that a test can change, with resources named by their last part. */
export class Stack {
  constructor(
    readonly states: ResourceState[] = [],
    private readonly level: Level = "N2",
  ) {}

  static async of(level: Level, changes = {}) {
    return new Stack(await planEnvironment({ ...example(level).environment, ...changes }), level);
  }

  copy() {
    return new Stack(structuredClone(this.states), this.level);
  }

  get(part: string) {
    const state = this.states.find(
      ({ urn, custom }) => custom && (urn.endsWith(`/${part}`) || urn.endsWith(`::${part}`)),
    );
    if (!state?.inputs) throw new Error(`no resource ${part}`);
    return state as ResourceState & { inputs: Inputs };
  }

  /** `type` is such as `ec2.Route`, or a whole token. */
  add(type: string, name: string, inputs: Inputs = {}) {
    const [module, kind = ""] = type.split(".");
    const token = type.includes(":") ? type : `aws:${module}/${kind.charAt(0).toLowerCase()}${kind.slice(1)}:${kind}`;
    this.states.push({ urn: `urn:pulumi:test::test::${token}::${name}`, type: token, custom: true, inputs: {} });
    return this.set(name, inputs);
  }

  set(part: string, inputs: Inputs) {
    const state = this.get(part);
    for (const [input, value] of Object.entries(inputs)) {
      const edges: string[] = [];
      const json = JSON.stringify(value ?? null, (_, item) =>
        item instanceof Reference ? edges.push(this.get(item.part).urn) && UNSEEN : item,
      );
      state.inputs[input] = JSON.parse(json);
      state.propertyDependencies = { ...state.propertyDependencies, [input]: edges };
    }
    return this;
  }

  tag(part: string, tags: Inputs) {
    return this.set(part, { tags: { ...(this.get(part).inputs.tags as Inputs), ...tags } });
  }

  /** Has a further provider make the resource. */
  provide(part: string, inputs: Inputs) {
    this.add("pulumi:providers:aws", `for-${part}`, inputs).get(part).provider = `${this.get(`for-${part}`).urn}::id`;
    return this;
  }

  remove(...parts: string[]) {
    for (const part of parts) this.states.splice(this.states.indexOf(this.get(part)), 1);
    return this;
  }

  /** Replaces text within an input, and fails if it is not there. */
  replace(part: string, input: string, from: string | RegExp, to: string) {
    const { inputs } = this.get(part);
    const changed = String(inputs[input]).replace(from, () => to);
    if (changed === inputs[input]) throw new Error(`${part}.${input} has no ${from}`);
    inputs[input] = changed;
    return this;
  }

  append(part: string, statement: object, input = "policy") {
    return this.set(part, {
      [input]: policy(...JSON.parse(String(this.get(part).inputs[input])).Statement, statement),
    });
  }

  /** As `check` does it: with no settings unless they are given. */
  findings(level = this.level, more: Partial<Ceiling> = {}) {
    const names = level === "N1" ? ["packages.example.org", "*.files.example.org"] : [];
    return judge(
      graphOfStates(this.states),
      ceilingOf({ profile: parseProfile(`T0.H3.${level}`), allow: names, ...more }),
    );
  }

  rejections(level = this.level, more: Partial<Ceiling> = {}) {
    return [
      ...new Set(
        this.findings(level, more)
          .filter(rejects)
          .map(({ rule, verdict }) => `${rule} ${verdict}`),
      ),
    ].sort();
  }
}
