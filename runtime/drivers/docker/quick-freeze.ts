/** Pauses a run on local daemons. Loading the driver and its client would take longer than the pausing itself. */
import { request } from "node:http";
import { LABELS } from "../../../core/ownership.js";
import type { Place } from "../../contract/driver.js";

const SOCKET = "unix://";
const PATIENCE_MS = 5000;
const PAUSES_AT_ONCE = 64;
/** Nothing runs in a container that is in one of these states. */
const STILL = ["paused", "created", "exited"];

interface Listed {
  Id: string;
  State: string;
  Labels: Record<string, string>;
}

function ask(socketPath: string, method: string, path: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const asking = request({ socketPath, method, path, timeout: PATIENCE_MS }, (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => {
        if (Number(response.statusCode) < 300) resolve(Buffer.concat(chunks).toString());
        else reject(new Error(`the daemon answered ${response.statusCode}`));
      });
    });
    asking.on("timeout", () => asking.destroy(new Error("the daemon does not answer")));
    asking.on("error", reject).end();
  });
}

async function pauseOn(socketPath: string, run: string): Promise<string[]> {
  const filters = encodeURIComponent(JSON.stringify({ label: [`${LABELS.run}=${run}`, LABELS.sandbox] }));
  const containers: Listed[] = JSON.parse(await ask(socketPath, "GET", `/containers/json?all=true&filters=${filters}`));
  // Another daemon may have come to answer at this address, which the driver will tell.
  if (containers.length === 0) throw new Error("the daemon has nothing of the run");
  const waiting = containers.filter(({ State }) => !STILL.includes(State));
  const pauseInTurn = async (): Promise<void> => {
    for (let next = waiting.pop(); next; next = waiting.pop())
      await ask(socketPath, "POST", `/containers/${next.Id}/pause`);
  };
  await Promise.all(Array.from({ length: PAUSES_AT_ONCE }, pauseInTurn));
  return containers.map(({ Labels }) => Labels[LABELS.sandbox] ?? "");
}

export async function freezeQuickly(run: string, places: Place[]): Promise<string[] | undefined> {
  if (places.length === 0 || !places.every(({ address }) => address.startsWith(SOCKET))) return undefined;
  const frozen = await Promise.all(places.map(({ address }) => pauseOn(address.slice(SOCKET.length), run)));
  return [...new Set(frozen.flat())];
}
