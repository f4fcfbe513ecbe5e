/** The roles, users and tokens of a stack. */
import { always, exceeds, type Rule, unproven } from "../../rule.js";
import { items } from "../../values.js";
import { ON_SDN, ON_STORAGE, ON_VMS } from "./grants.js";
import { expectSwitches } from "./switches.js";
import { withId } from "./topology.js";
import { GROUP, ROLE, TOKENS, USER } from "./types.js";

const EVER = [...ON_VMS, ...ON_STORAGE, ...ON_SDN, "Sys.Audit", "Permissions.Modify"];

export const privileges: Rule = {
  id: "proxmox-privileges",
  axis: "iam",
  requirement: "A role holds only privileges that building and running sandboxes needs.",
  fix: "Remove the privilege.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const role of graph.ofType(ROLE)) {
      for (const [path, name] of items(role.props.privileges, "privileges")) {
        if (typeof name !== "string") yield unproven(role, path);
        else if (!EVER.includes(name)) yield exceeds(role, path, `grants ${name}`);
      }
    }
  },
};

export const identities: Rule = {
  id: "proxmox-identities",
  axis: "iam",
  requirement:
    "Users are of the pve realm and in no outside group; a token has separated privileges, and a user of the stack.",
  fix: "Declare a user @pve, and leave `privilegesSeparation` on.",
  appliesTo: always,

  *check(graph) {
    for (const user of graph.ofType(USER)) {
      const { userId, groups } = user.props;
      if (typeof userId !== "string") yield unproven(user, "userId");
      else if (!userId.endsWith("@pve")) yield exceeds(user, "userId", "is an account of the node or of another realm");
      for (const [path, group] of items(groups, "groups")) {
        if (withId(graph, user, [GROUP], "groupId", group).length === 0)
          yield unproven(user, path, "the group's rights cannot be seen");
      }
    }
    for (const token of graph.ofType(...TOKENS)) {
      yield* expectSwitches(token, [
        { input: "privilegesSeparation", unset: true, safe: [true], message: "has every right of its user" },
      ]);
      if (withId(graph, token, [USER], "userId", token.props.userId).length === 0) {
        yield unproven(token, "userId", "the user is not in this stack, so its rights cannot be seen");
      }
    }
  },
};
