/** Which cluster the driver and Pulumi's engine talk to, and as whom. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { kubeconfigOf } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import type { Place } from "../../contract/driver.js";
import { privateFolder, readIfPresent, writeWhole } from "../../system/home.js";

/** The context that the driver adds for Pulumi's engine. It leads to the run's own cluster. */
export const ENGINE_CONTEXT = "sandfleet-run";

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
const FIX = "Set KUBECONFIG, or `kubernetes.kubeconfig` and `kubernetes.context`, to a cluster with an https address.";

export interface Access {
  config: KubeConfig;
  /** None in a pod that uses its own account. */
  files: string[];
}

/** As for kubectl, a file of the list that is missing is passed over. */
function filesIn(list: string): string[] {
  return list
    .split(delimiter)
    .filter((file) => file !== "" && existsSync(file))
    .map((file) => resolve(file));
}

function firstOfEachName<Entry extends { name: string }>(entries: Entry[]): Entry[] {
  return [...new Map(entries.toReversed().map((entry) => [entry.name, entry])).values()];
}

/** The first file that sets a name decides, as for kubectl. The client's own merge refuses a name that two files have. */
function merged(files: string[]): KubeConfig {
  const parts = files
    .filter((file) => readIfPresent(file)?.trim())
    .map((file) => {
      const part = new KubeConfig();
      part.loadFromFile(file);
      return part;
    });
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: firstOfEachName(parts.flatMap(({ clusters }) => clusters)),
    users: firstOfEachName(parts.flatMap(({ users }) => users)),
    contexts: firstOfEachName(parts.flatMap(({ contexts }) => contexts)),
    currentContext: parts.find(({ currentContext }) => currentContext)?.currentContext ?? "",
  });
  return config;
}

function load(list: string | undefined, context: string | undefined): Access {
  const files = filesIn(list || join(homedir(), ".kube", "config"));
  try {
    const config = merged(files);
    // A pod has one cluster, whatever an environment file calls it.
    if (files.length === 0 && !list && existsSync(join(ACCOUNT_FOLDER, "token"))) config.loadFromCluster();
    else if (context) config.setCurrentContext(context);
    return { config, files };
  } catch (error) {
    // A parser's message goes on to quote the file, which holds credentials.
    const message = `the kubeconfig cannot be read: ${messageOf(error).split("\n")[0]}`;
    throw new InfrastructureError({ message, fix: FIX });
  }
}

const isUsable = ({ config }: Access): boolean => config.getCurrentCluster()?.server.startsWith("https://") ?? false;

/**
 * With a `place`, the kubeconfig and the context are those that the run began with. A machine that lacks them uses its
 * own, and the cluster's id then shows whether that leads to the same cluster.
 */
export function accessTo(environment: Environment, place?: Place): Access {
  const context = place?.access?.context ?? environment.settings.kubernetes?.context;
  const list = place?.access?.kubeconfig ?? kubeconfigOf(environment, process.env);
  const recorded = load(list, context);
  if (isUsable(recorded)) return recorded;
  const own =
    place?.id === undefined ? undefined : load(process.env.SANDFLEET_KUBECONFIG || process.env.KUBECONFIG, undefined);
  if (own && isUsable(own)) return own;
  const where = `${list ? ` in ${list}` : ""}${context ? ` as "${context}"` : ""}`;
  throw new InfrastructureError({ message: `no Kubernetes cluster is configured${where}`, fix: FIX });
}

/** KUBECONFIG for Pulumi's engine: a file that holds no credential and chooses the context, and then the user's own. */
export function engineKubeconfig({ config, files }: Access, folder: string): string {
  const { cluster, user } = config.getContextObject(config.getCurrentContext()) ?? {};
  const { server, caFile } = config.getCurrentCluster() ?? {};
  const ownAccount = {
    clusters: [{ name: cluster, cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: user, user: { tokenFile: join(ACCOUNT_FOLDER, "token") } }],
  };
  const choice = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": ENGINE_CONTEXT,
    contexts: [{ name: ENGINE_CONTEXT, context: { cluster, user } }],
    ...(files.length === 0 && ownAccount),
  };
  const file = join(privateFolder(folder), "engine.kubeconfig");
  writeWhole(file, JSON.stringify(choice));
  return [file, ...files].join(delimiter);
}
