import { UNKNOWN } from "../../graph.js";
import { advice, byDefault, type Rule, unproven, whenIsolated } from "../../rule.js";
import { number } from "../../values.js";
import { CONTAINER } from "./types.js";

export const resourceLimits: Rule = {
  id: "docker-resource-limits",
  axis: "limits",
  requirement:
    "A container has a CPU and a memory limit. (The provider has no process limit; `verify` reads that live.)",
  fix: "Set `cpus` and `memory`.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      const { cpus, cpuQuota, memory, memorySwap } = container.props;
      const cpu = typeof cpus === "string" && cpus !== "" ? Number(cpus) : number(cpus || cpuQuota);
      for (const [input, limit] of [
        ["cpus", cpu],
        ["memory", number(memory)],
      ] as const) {
        // In a file for another tool a missing limit is advice, so one that cannot be seen is no worse.
        if (limit === UNKNOWN)
          yield graph.kind === "pulumi" ? unproven(container, input) : advice(container, input, "may have no limit");
        else if (!(Number(limit) > 0))
          yield byDefault(graph, container, input, `has no ${input === "cpus" ? "CPU" : "memory"} limit`);
      }
      const swap = number(memorySwap) ?? 0;
      if (swap === UNKNOWN && graph.kind === "pulumi") yield unproven(container, "memorySwap");
      else if (swap === UNKNOWN || swap < 0) yield byDefault(graph, container, "memorySwap", "may swap without limit");
    }
  },
};
