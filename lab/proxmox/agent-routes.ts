import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, type Call, type Cluster, type Guest, type Routes } from "./cluster.js";
import { guestOf } from "./guests.js";

const AGENT = "/nodes/{node}/qemu/{vmid}/agent";

/** Stands in for the agent's calls on files. */
async function withFile(guest: Guest, script: string, file: string, input?: string): Promise<Record<string, unknown>> {
  const pid = await guest.exec(["sh", "-c", script, file], input);
  for (; ; await sleep(20)) {
    const result = await guest.execStatus(pid);
    if (result.exitcode === 0) return result;
    if (result.exited) throw new ApiError(`Agent error: failed to open file '${file}': ${result["err-data"]}`);
  }
}

export function agentRoutes(cluster: Cluster): Routes {
  /** Proxmox pings the agent before each call. */
  const answering = async ({ params: { vmid } }: Call): Promise<Guest> => {
    const vm = cluster.vm(vmid);
    if (!/^(enabled=)?1/.test(`${vm.config.agent}`)) throw new ApiError("No QEMU guest agent configured");
    if (!vm.started) throw new ApiError(`VM ${vmid} is not running`);
    const guest = guestOf(cluster, Number(vmid), vm);
    await guest.ping();
    return guest;
  };
  return {
    [`POST ${AGENT}/ping`]: (call) => answering(call).then(() => ({ result: {} })),
    [`POST ${AGENT}/exec`]: async (call) => ({
      pid: await (await answering(call)).exec(call.command, call.params["input-data"]),
    }),
    [`GET ${AGENT}/exec-status`]: async (call) => (await answering(call)).execStatus(Number(call.params.pid)),
    [`POST ${AGENT}/file-write`]: async (call) => {
      const { file = "", content = "", encode } = call.params;
      const encoded = encode === "0" ? content : Buffer.from(content).toString("base64");
      await withFile(await answering(call), 'base64 -d >"$0"', file, encoded);
    },
    [`GET ${AGENT}/file-read`]: async (call) => {
      const result = await withFile(await answering(call), 'cat "$0"', `${call.params.file}`);
      const content = `${result["out-data"] ?? ""}`;
      return { content, "bytes-read": content.length, truncated: result["out-truncated"] };
    },
  };
}
