import { allowsUninspected } from "../../../core/door.js";
import { advice, always, exceeds, type Rule } from "../../rule.js";
import { items } from "../../values.js";
import { HARBOR_NETWORK } from "./types.js";

export const harborHosts: Rule = {
  id: "docker-harbor-hosts",
  axis: "network",
  requirement: "No phase of a Harbor task lists a host beyond the ceiling's `allow`.",
  fix: "Remove it from `allowed_hosts`, or have the name added to the ceiling's `allow`.",
  appliesTo: always,

  *check(graph, ceiling) {
    const { network } = ceiling.profile;
    for (const task of graph.ofType(HARBOR_NETWORK)) {
      for (const [, host] of network === "N0" ? [] : items(task.props.allowedHosts, "allowedHosts")) {
        const isAllowed = network === "N1" && typeof host === "string" && allowsUninspected(ceiling, host);
        if (!isAllowed) yield exceeds(task, "allowedHosts", `the sandbox → ${String(host)}`);
      }
      const message =
        "is judged as it is declared; Harbor alone also binds its log folders, and filters with a container that is not judged";
      yield advice(task, "", message, "Run it with `sandfleet run ENV --harness`.");
    }
  },
};
