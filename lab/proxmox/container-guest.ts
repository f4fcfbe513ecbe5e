/** A VM as a container, which starts in a moment, with a stand-in for the guest agent. */
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import Dockerode from "dockerode";
import { type Seed, setupScript } from "./cloud-init.js";
import { type Fields, found, type Guest, type Vm } from "./cluster.js";

const OUTPUT_LIMIT = 16 * 2 ** 20;
const docker = new Dockerode();

interface Finished {
  exitcode: number;
  stdout: Buffer;
  stderr: Buffer;
}

async function runIn(container: string, command: string[], input = ""): Promise<Finished> {
  const exec = await docker
    .getContainer(container)
    .exec({ Cmd: command, AttachStdin: true, AttachStdout: true, AttachStderr: true });
  const stream = await exec.start({ hijack: true, stdin: true });
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  const into = (chunks: Buffer[]): PassThrough => new PassThrough().on("data", (chunk) => chunks.push(chunk));
  docker.modem.demuxStream(stream, into(stdout), into(stderr));
  stream.end(input);
  await finished(stream).catch(() => {});
  for (;;) {
    const { Running, ExitCode } = await exec.inspect();
    if (!Running) return { exitcode: ExitCode ?? 1, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr) };
  }
}

async function succeedIn(container: string, script: string): Promise<void> {
  const { exitcode, stderr } = await runIn(container, ["sh", "-e"], script);
  if (exitcode !== 0) throw new Error(`the guest could not be set up: ${stderr}`);
}

let wiring: Promise<string> | undefined;

/** The simulator cannot see the daemon's processes. This container can, and so can give a guest its interfaces. */
function wiringContainer(): Promise<string> {
  wiring ??= docker
    .createContainer({
      Image: "debian:12-slim",
      Cmd: ["sleep", "infinity"],
      HostConfig: { Init: true, NetworkMode: "host", PidMode: "host", CapAdd: ["NET_ADMIN"] },
    })
    .then((container) => container.start().then(() => container.id));
  return wiring;
}

export class ContainerGuest implements Guest {
  private readonly results = new Map<number, Fields>();
  private lastPid = 1000;

  constructor(private readonly vm: Vm) {}

  private get container(): Dockerode.Container {
    return docker.getContainer(`${this.vm.container}`);
  }

  private async create(hostname: string): Promise<string> {
    const { id } = await docker.createContainer({
      Image: this.vm.image,
      Cmd: ["sleep", "infinity"],
      Hostname: hostname,
      HostConfig: {
        Init: true,
        NetworkMode: "none",
        // Root in a VM may change its own addresses and routes.
        CapAdd: ["NET_ADMIN"],
        // These are a new kernel's defaults, which Docker and the machine would otherwise change.
        Sysctls: { "net.ipv4.ip_forward": "0", "net.ipv6.conf.all.disable_ipv6": "0" },
      },
    });
    return id;
  }

  async start(seed: Seed, interfaces: string[], plug: () => Promise<void>): Promise<void> {
    const isFirstBoot = this.vm.container === undefined;
    this.vm.container ??= await this.create(seed.hostname);
    await this.container.start();
    const { Pid } = (await this.container.inspect()).State;
    const pairs = interfaces.map((name, index) => `ip link add ${name} type veth peer name eth${index} netns ${Pid}\n`);
    await succeedIn(await wiringContainer(), pairs.join(""));
    await plug();
    await succeedIn(this.vm.container, setupScript(seed, isFirstBoot));
  }

  async powerOff(): Promise<void> {
    await this.container.stop({ t: 0, signal: "SIGKILL" }).catch(() => {});
  }

  async discard(): Promise<void> {
    if (this.vm.container) await this.container.remove({ force: true });
  }

  /** The paths that differ from the template's. */
  async archive(): Promise<string> {
    const changes: { Path: string }[] | null = this.vm.container ? await this.container.changes() : [];
    return changes?.map(({ Path }) => Path).join("\n") ?? "";
  }

  async ping(): Promise<void> {}

  async exec(command: string[], input?: string): Promise<number> {
    const pid = ++this.lastPid;
    const shown = (data: Buffer): string | undefined => data.subarray(0, OUTPUT_LIMIT).toString("latin1") || undefined;
    this.results.set(pid, { exited: 0 });
    runIn(this.container.id, command, input).then(
      ({ exitcode, stdout, stderr }) =>
        this.results.set(pid, {
          exited: 1,
          exitcode,
          "out-data": shown(stdout),
          "err-data": shown(stderr),
          "out-truncated": stdout.length > OUTPUT_LIMIT ? 1 : undefined,
        }),
      () => this.results.delete(pid),
    );
    return pid;
  }

  async execStatus(pid: number): Promise<Fields> {
    const result = found(this.results.get(pid), `Agent error: PID ${pid}`);
    // The agent forgets a process once its end has been reported.
    if (result.exited) this.results.delete(pid);
    return result;
  }
}
