import { LABELS } from "../../../../core/ownership.js";
import { UNKNOWN } from "../../../graph.js";
import { always, exceeds, type Rule, unproven } from "../../../rule.js";
import { layoutOf } from "../layout.js";
import { foreignResources, homeAccount, homeOf } from "../providers.js";
import { tagOf } from "../tags.js";
import { ownRuns } from "./own.js";

export const oneOwner: Rule = {
  id: "ec2-iam-one-owner",
  axis: "iam",
  requirement:
    "Every resource is made in the guests' account, and none carries the tag of a run that is not the stack's.",
  fix: "Use the guests' provider, or set the same `allowedAccountIds` on both providers.",
  appliesTo: always,

  *check(graph, { settings }) {
    if (!layoutOf(graph).isAboutGuests) return;
    const home = graph.view(homeOf);
    const account = graph.view(homeAccount);
    const wanted = settings.ec2?.accountId;
    if (home && account && wanted && account !== wanted)
      yield exceeds(home, "", `is made in account ${account}, not ${wanted}`, "Use a provider for `ec2.accountId`.");

    for (const [resource, other] of graph.view(foreignResources)) {
      const found = other
        ? exceeds(resource, "", `is made in account ${other}, and the guests are in ${account}`)
        : unproven(resource, "", "is made with other credentials than the guests, which may be another account's");
      yield { ...found, cause: `provider ${resource.provider}` };
    }
    for (const resource of graph.resources.filter(({ type }) => type.startsWith("aws:"))) {
      const run = Array.isArray(resource.props.tags) ? undefined : tagOf(graph, resource, LABELS.run);
      if (run === undefined || run === UNKNOWN || graph.view(ownRuns).has(String(run))) continue;
      const message = `has the tag of the run ${String(run)}, whose runner and time limit would take it for their own`;
      yield exceeds(resource, "tags", message, `Give all of the stack's resources one value of ${LABELS.run}.`);
    }
  },
};
