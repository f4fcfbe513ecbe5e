import type { Environment } from "../../../core/environment/environment.js";
import { partName } from "../../../core/exceptions.js";
import type { Diagnostic, Driver } from "../../driver.js";

type Explanation = ReturnType<NonNullable<Driver["explainFailure"]>>;

/** The provider's errors that users commonly cause, each as one message. */
export function explainFailure(diagnostics: Diagnostic[], { services }: Environment): Explanation {
  if (diagnostics.some(({ message }) => /pool overlaps|networks have overlapping/i.test(message))) return "collision";
  for (const { resource = "", message } of diagnostics) {
    const missing = Object.entries(services).find(
      ([, { image, build }]) => !build && message.includes(`unable to pull image ${image}:`),
    );
    if (missing) {
      const [name, { image }] = missing;
      const reason = message.split("Error response from daemon: ").at(-1);
      return {
        path: ["services", name, "image"],
        message: `the image ${image} is not on the daemon, and pulling it failed: ${reason}`,
        fix: "Correct the name, log in to its registry, or load the image into the daemon.",
      };
    }
    if (message.includes("failed to be in healthy state")) {
      const name = partName(resource);
      return {
        path: ["services", name, "healthcheck"],
        message: `${name} did not become healthy`,
        fix: "Its logs are in the run's snapshot.",
      };
    }
  }
  return undefined;
}
