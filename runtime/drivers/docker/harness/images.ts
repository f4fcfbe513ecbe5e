/** Pulls or builds each image once, through the `docker` command, which has the user's credentials and BuildKit. */
import { resolve } from "node:path";
import { execa } from "execa";
import type { ComposeService } from "../../../../components/docker/compose-template.js";
import { InfrastructureError } from "../../../../core/errors.js";
import { progress } from "../../../system/progress.js";
import { type Daemon, unless } from "../daemon.js";
import { lostRaceForName } from "../failures.js";

const MOST_ATTEMPTS = 4;

/** Points the `docker` command at one daemon, whatever else the user has set. An empty value counts as unset. */
export function daemonVariables({ host: { url, certPath } }: Daemon): Record<string, string> {
  return {
    DOCKER_HOST: url,
    DOCKER_CONTEXT: "",
    DOCKER_CERT_PATH: certPath ?? "",
    DOCKER_TLS_VERIFY: certPath ? "1" : "",
  };
}

export class Images {
  private readonly ids = new Map<string, Promise<string>>();

  constructor(private readonly daemon: Daemon) {}

  /** Ids rather than names, so that every sample gets the image that was verified even if its tag moves. */
  async idsOf(services: Record<string, ComposeService>, signal?: AbortSignal): Promise<Record<string, string>> {
    signal?.throwIfAborted();
    // Other samples may wait for the same build, so a cancelled one only stops waiting.
    const cancelled = new Promise<never>((_, reject) => signal?.addEventListener("abort", () => reject(signal.reason)));
    const ids = Object.entries(services).map(async ([name, service]) => [name, await this.idOf(service)]);
    return Object.fromEntries(await Promise.race([Promise.all(ids), cancelled]));
  }

  private idOf(service: ComposeService): Promise<string> {
    const key = `${service.image} ${service.platform}`;
    const id = this.ids.get(key) ?? this.obtain(service);
    this.ids.set(key, id);
    id.catch(() => this.ids.delete(key));
    return id;
  }

  private async present(image: string): Promise<string | undefined> {
    return (await this.daemon.call((docker) => docker.getImage(image).inspect().catch(unless(404))))?.Id;
  }

  private async obtain(service: ComposeService, attempt = 1): Promise<string> {
    const { image, build, platform } = service;
    const known = build ? undefined : await this.present(image);
    if (known) return known;
    progress.say(build ? `sandfleet: building ${build.context}` : `sandfleet: pulling ${image}`);
    const flags = platform ? [`--platform=${platform}`] : [];
    const command = build
      ? [
          ...["build", "--quiet", "--load", `--tag=${image}`, ...flags],
          `--file=${resolve(build.context, build.dockerfile ?? "Dockerfile")}`,
          ...(build.target ? [`--target=${build.target}`] : []),
          ...Object.entries(build.args ?? {}).map(([name, value]) => `--build-arg=${name}=${value}`),
          ...["--", build.context],
        ]
      : ["pull", "--quiet", ...flags, "--", image];
    const result = await execa("docker", command, {
      env: daemonVariables(this.daemon),
      stdin: "ignore",
      reject: false,
    });
    const id = result.failed ? undefined : await this.present(image);
    if (id) return id;
    if (attempt < MOST_ATTEMPTS && lostRaceForName(result.stderr ?? "")) return this.obtain(service, attempt + 1);

    const reason = (result.stderr || result.code || "").trim().split("\n").slice(-12).join("\n");
    throw new InfrastructureError(
      build
        ? { file: build.context, message: `the image could not be built: ${reason}`, fix: "Correct its Dockerfile." }
        : {
            message: `the image ${image} is not on the daemon, and pulling it failed: ${reason}`,
            fix: "Correct the name, log in to its registry, or load the image into the daemon.",
          },
    );
  }
}
