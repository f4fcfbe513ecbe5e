/** Commands that a solver or an agent runs in the sandbox by itself, rather than through a tool. */
import type { LogEvent } from "./log-format.js";

/** Set-up and scorers are outside the solvers' span, and each tool call has a span of its own. */
export function ownCommands(events: LogEvent[]): "none" | "before-the-model" | "after-the-model" {
  const solverSpans = new Set<string>();
  let hasModelAnswered = false;
  let hasCommands = false;
  for (const event of events) {
    if (event.event === "model") hasModelAnswered = true;
    if (event.event === "span_begin" && event.id && event.type !== "tool") {
      if (event.type === "solvers" || solverSpans.has(event.parent_id ?? "")) solverSpans.add(event.id);
    }
    if (event.event === "sandbox" && event.action === "exec" && solverSpans.has(event.span_id ?? "")) {
      if (hasModelAnswered) return "after-the-model";
      hasCommands = true;
    }
  }
  return hasCommands ? "before-the-model" : "none";
}
