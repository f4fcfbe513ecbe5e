import { always, type Rule, unproven } from "../../rule.js";
import { UNREAD } from "./types.js";

export const composeIsWhole: Rule = {
  id: "docker-compose-whole",
  axis: "host",
  requirement: "Every file that a compose file includes or extends can be read, and no variable chooses it.",
  fix: "Put the file beside this one, and write its path out.",
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const part of graph.ofType(UNREAD)) {
      // docker-no-secrets reports the files that can only add variables.
      if (!part.props.onlyVariables) yield unproven(part, "", String(part.props.cause));
    }
  },
};
