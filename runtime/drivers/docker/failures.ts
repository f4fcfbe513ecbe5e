import type { Environment } from "../../../core/environment/environment.js";
import { partName } from "../../../core/exceptions.js";
import type { Service } from "../../../core/service.js";
import type { Diagnostic, Driver } from "../../contract/driver.js";

type Explanation = ReturnType<NonNullable<Driver["explainFailure"]>>;

/** containerd's image store gives an image its name in two steps, so of two builds or pulls at once, one can lose. */
export function lostRaceForName(message: string): boolean {
  return /\bimage "[^"]+": already exists/.test(message);
}

const isCollision = ({ message }: Diagnostic): boolean =>
  /pool overlaps|networks have overlapping/i.test(message) || lostRaceForName(message);

const reasonIn = (message: string): string =>
  message.split(/Error response from daemon: |failed to solve: /).at(-1) ?? "";

function aboutImage(name: string, { image, build }: Service, message: string): Explanation {
  if (build) {
    return {
      path: ["services", name, "build"],
      message: `the image of ${name} could not be built: ${reasonIn(message)}`,
      fix: `Run \`docker build\` on ${build.context} to see its whole output.`,
    };
  }
  if (!message.includes("unable to pull image")) return undefined;
  return {
    path: ["services", name, "image"],
    message: `the image ${image} is not on the daemon, and pulling it failed: ${reasonIn(message)}`,
    fix: "Correct the name, log in to its registry, or load the image into the daemon.",
  };
}

function aboutContainer(name: string, message: string): Explanation {
  const path = ["services", name];
  if (message.includes("failed to be in healthy state")) {
    const fix = "Its logs are in the run's snapshot.";
    return { path: [...path, "healthcheck"], message: `${name} did not become healthy`, fix };
  }
  if (message.includes("does not have a healthcheck defined")) {
    const fix = "Give it a `healthcheck`, or wait only until it has started.";
    return { path, message: `another service waits until ${name} is healthy, but it has no health check`, fix };
  }
  if (!/Unable to (start|create) container: Error response from daemon/.test(message)) return undefined;
  return { path, message: `${name} could not start: ${reasonIn(message)}`, fix: "Correct its settings or its image." };
}

/** The provider's errors that users commonly cause, each as one message. An image's resource is named by `imageKey`. */
export function explainFailure(
  diagnostics: Diagnostic[],
  { services }: Environment,
  imageKey: (service: Service) => string,
): Explanation {
  if (diagnostics.some(isCollision)) return "collision";
  const explanations = diagnostics.flatMap(({ resource = "", message }) =>
    Object.entries(services).map(([name, service]) => {
      if (partName(resource) === `image-${imageKey(service)}`) return aboutImage(name, service, message);
      return partName(resource) === name ? aboutContainer(name, message) : undefined;
    }),
  );
  return explanations.find(Boolean);
}
