/** Finds the cluster as Pulumi's provider does. */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { parse } from "yaml";

export interface Connection {
  server: string;
  token: string;
  authority: Buffer;
}

interface Entry {
  name: string;
  context?: { cluster: string; user: string };
  cluster?: { server: string; "certificate-authority"?: string; "certificate-authority-data"?: string };
  user?: { token?: string; tokenFile?: string };
}

interface Source {
  /** What its paths are relative to. */
  folder: string;
  config: { "current-context"?: string; contexts?: Entry[]; clusters?: Entry[]; users?: Entry[] };
}

const fromFile = (file: string): Source => ({ folder: dirname(file), config: parse(readFileSync(file, "utf8")) ?? {} });

/** The input is one file's path or else the text itself, and never a list. Only the variable may be a list. */
function sourcesOf(input: string): Source[] {
  if (input === "") {
    const files = (process.env.KUBECONFIG || join(homedir(), ".kube", "config")).split(delimiter);
    return files.filter((file) => existsSync(file)).map(fromFile);
  }
  if (existsSync(input)) return [fromFile(input)];
  const config = parse(input);
  if (typeof config !== "object")
    throw new Error("configured Kubernetes cluster is unreachable: failed to parse kubeconfig data");
  return [{ folder: ".", config }];
}

export function connectionOf(input: string, context: string): Connection {
  const sources = sourcesOf(input);
  const find = (list: "contexts" | "clusters" | "users", name: string | undefined): Entry & { folder: string } => {
    for (const { folder, config } of sources) {
      const entry = config[list]?.find((one) => one.name === name);
      if (entry) return { ...entry, folder };
    }
    throw new Error(`configured Kubernetes cluster is unreachable: "${name}" is not among the ${list}`);
  };
  const chosen = find(
    "contexts",
    context || sources.map(({ config }) => config["current-context"]).find(Boolean),
  ).context;
  const { cluster, folder } = find("clusters", chosen?.cluster);
  const { user } = find("users", chosen?.user);
  const authorityFile = cluster?.["certificate-authority"];
  return {
    server: cluster?.server ?? "",
    token: user?.tokenFile ? readFileSync(user.tokenFile, "utf8").trim() : (user?.token ?? ""),
    authority: authorityFile
      ? readFileSync(resolve(folder, authorityFile))
      : Buffer.from(cluster?.["certificate-authority-data"] ?? "", "base64"),
  };
}
