/** A VM under QEMU's software emulation, with its own kernel and disk, and the real guest agent on a serial port. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { noCloudFiles, type Seed, setupScript } from "./cloud-init.js";
import { ApiError, type Fields, type Guest, type Vm } from "./cluster.js";
import { runProgram } from "./programs.js";

/** Proxmox's own limit. */
const PING_MS = 3000;
/** Proxmox allows 5 s, in which an emulated guest cannot encode a large answer. */
const ANSWER_MS = 120_000;
const SECTOR_BYTES = 512;

interface Answer {
  id?: number;
  return?: Record<string, string | number | boolean>;
  error?: { desc: string };
}

const copyDisk = (from: string, to: string): Promise<void> => runProgram("cp", ["--sparse=always", from, to]);

export class QemuGuest implements Guest {
  private process?: ChildProcess;
  private readonly waiting = new Map<number | undefined, (answer: Answer) => void>();
  private lastRequest = 0;
  private readonly disk: string;

  constructor(
    private readonly vm: Vm,
    private readonly folder: string,
  ) {
    this.disk = join(folder, "disk.raw");
  }

  private async writeSeed(seed: Seed, isFirstBoot: boolean): Promise<string> {
    const drive = join(this.folder, "seed");
    if (!this.vm.hasCloudInit) {
      const script = `hostname ${seed.hostname}\n${setupScript(seed, isFirstBoot)}`;
      writeFileSync(drive, script + "\n".repeat(SECTOR_BYTES - (Buffer.byteLength(script) % SECTOR_BYTES)));
      return drive;
    }
    const files = Object.entries(noCloudFiles(seed)).map(([name, content]) => {
      writeFileSync(join(this.folder, name), content);
      return join(this.folder, name);
    });
    await runProgram("genisoimage", ["-quiet", "-R", "-V", "cidata", "-o", drive, ...files]);
    return drive;
  }

  async start(seed: Seed, interfaces: string[], plug: () => Promise<void>): Promise<void> {
    const isFirstBoot = !existsSync(this.disk);
    mkdirSync(this.folder, { recursive: true });
    if (isFirstBoot) await copyDisk(`${this.vm.disk}`, this.disk);
    const drives = [this.disk, await this.writeSeed(seed, isFirstBoot)];
    const kernel = `${process.env.LAB_GUEST_KERNEL}`;
    // The checks and mitigations that are switched off cost seconds under emulation, or depend on the time.
    const kernelOptions = "console=ttyS0 quiet net.ifnames=0 mitigations=off no_timer_check cryptomgr.notests=1";
    const options = [
      ["-nodefaults", "-display", "none", "-machine", "q35,accel=tcg", "-m", `${this.vm.config.memory}`],
      ["-kernel", join(kernel, "vmlinuz"), "-initrd", join(kernel, "initrd"), "-append", kernelOptions],
      ["-serial", `file:${join(this.folder, "console.log")}`],
      ["-chardev", "stdio,id=agent,signal=off", "-device", "virtio-serial"],
      ["-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"],
      ...drives.map((file) => ["-drive", `file=${file},format=raw,if=virtio,cache=unsafe`]),
      ...seed.nics.map(({ mac }, index) => [
        "-netdev",
        `tap,id=net${index},ifname=${interfaces[index]},script=no,downscript=no`,
        "-device",
        `virtio-net-pci,netdev=net${index},mac=${mac},romfile=`,
      ]),
    ];
    const qemu = spawn("qemu-system-x86_64", options.flat(), { stdio: ["pipe", "pipe", "inherit"] });
    this.process = qemu;
    qemu.stdin.on("error", () => {});
    createInterface({ input: qemu.stdout }).on("line", (line) => this.hear(line));
    // QEMU makes the interfaces, long before the guest's kernel looks at them.
    while (!interfaces.every((name) => existsSync(`/sys/class/net/${name}`))) {
      if (qemu.exitCode !== null) throw new Error(`QEMU exited with code ${qemu.exitCode}`);
      await sleep(50);
    }
    await plug();
  }

  private hear(line: string): void {
    try {
      const answer: Answer = JSON.parse(line);
      this.waiting.get(answer.id)?.(answer);
    } catch {
      // An agent that is killed leaves half a line.
    }
  }

  private async ask(execute: string, args: object = {}, limitMs = ANSWER_MS): Promise<Answer["return"]> {
    const id = ++this.lastRequest;
    const answered = new Promise<Answer>((resolve) => this.waiting.set(id, resolve));
    this.process?.stdin?.write(`${JSON.stringify({ execute, arguments: args, id })}\n`);
    const answer = await Promise.race([answered, sleep(limitMs)]);
    this.waiting.delete(id);
    if (!answer) throw new ApiError(`qmp command '${execute}' failed - got timeout`);
    if (answer.error) throw new ApiError(`Agent error: ${answer.error.desc}`);
    return answer.return;
  }

  async powerOff(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
    this.process = undefined;
  }

  async discard(): Promise<void> {
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** The path of a copy of the disk. As under vzdump, a running guest's file systems are frozen meanwhile. */
  async archive(): Promise<string> {
    if (!existsSync(this.disk)) return `${this.vm.disk}`;
    const copy = `${this.folder}-${Date.now()}.raw`;
    if (this.process) await this.ask("guest-fsfreeze-freeze");
    await copyDisk(this.disk, copy);
    if (this.process) await this.ask("guest-fsfreeze-thaw");
    return copy;
  }

  async ping(): Promise<void> {
    await this.ask("guest-ping", {}, PING_MS).catch(() => {
      throw new ApiError("QEMU guest agent is not running");
    });
  }

  async exec([path, ...arg]: string[], input?: string): Promise<number> {
    const encoded = input && Buffer.from(input).toString("base64");
    return Number((await this.ask("guest-exec", { path, arg, "input-data": encoded, "capture-output": true }))?.pid);
  }

  /** Proxmox decodes the outputs, and writes booleans as numbers. */
  async execStatus(pid: number): Promise<Fields> {
    const fields = Object.entries((await this.ask("guest-exec-status", { pid })) ?? {});
    const shown = (value: unknown): string | number =>
      typeof value === "string" ? Buffer.from(value, "base64").toString("latin1") : Number(value);
    return Object.fromEntries(fields.map(([key, value]) => [key, shown(value)]));
  }
}
