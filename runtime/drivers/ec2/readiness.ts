/** From instances that exist to sandboxes that take commands. */
import type { Instance } from "@aws-sdk/client-ec2";
import { paginateDescribeInstanceInformation } from "@aws-sdk/client-ssm";
import pLimit from "p-limit";
import { GATEWAY_INSTALL_LOG, GATEWAY_LOG } from "../../../core/backends/ec2/names.js";
import { InfrastructureError } from "../../../core/errors.js";
import { printableLines } from "../../../core/printable.js";
import { redact } from "../../../core/secrets.js";
import { shellWord } from "../../../core/shell.js";
import { eventually, poll } from "../../system/poll.js";
import { allItems, type Cloud, chunks } from "./cloud.js";
import { findInstances, idsOf, isGateway, ofRun, placeOf } from "./inventory.js";
import { AGENT_FIX, invoke } from "./run-command.js";

const AGENT_PATIENCE = { secondsBeforeReboot: 180, secondsAfterReboot: 420 };
const GATEWAY_SECONDS = 600;
const CONSOLE_LINES = 10;
/** The most that one filter of SSM, or one of its pages, takes. */
const IDS_IN_A_CALL = 50;

async function withoutAgent({ ssm }: Cloud, ids: string[]): Promise<string[]> {
  const online = new Set<string | undefined>();
  for (const Values of chunks(ids, IDS_IN_A_CALL)) {
    const request = { Filters: [{ Key: "InstanceIds", Values }], MaxResults: IDS_IN_A_CALL };
    const agents = await allItems(
      paginateDescribeInstanceInformation({ client: ssm }, request),
      "InstanceInformationList",
    );
    for (const { InstanceId, PingStatus } of agents) if (PingStatus === "Online") online.add(InstanceId);
  }
  return ids.filter((id) => !online.has(id));
}

async function silentAgents({ ec2 }: Cloud, ids: string[]): Promise<InfrastructureError> {
  const [InstanceId] = ids;
  const { Output = "" } = await ec2.getConsoleOutput({ InstanceId }).catch(() => ({ Output: "" }));
  const lines = Buffer.from(Output, "base64").toString().trim().split(/\r*\n/);
  const ending = printableLines(redact(lines.slice(-CONSOLE_LINES).join("\n")));
  const others = ids.length > 1 ? ` and ${ids.length - 1} more` : "";
  const shown = ending === "" ? "Its console shows nothing." : `Its console ends:\n${ending}`;
  return new InfrastructureError({
    message: `the SSM agent of ${InstanceId}${others} did not come online, even after a reboot. ${shown}`,
    fix: `${AGENT_FIX} An agent that shows AccessDenied called SSM before the endpoints' private DNS answered: try again.`,
  });
}

/**
 * An agent that boots before the endpoints' private DNS answers may call the public SSM, where the guest role is refused.
 * It then sleeps for 25 minutes or more, which only a reboot ends.
 */
export async function waitForAgents(
  cloud: Cloud,
  ids: string[],
  signal?: AbortSignal,
  { secondsBeforeReboot, secondsAfterReboot } = AGENT_PATIENCE,
): Promise<void> {
  let missing = ids;
  const allOnline = async (): Promise<true | undefined> => {
    missing = await withoutAgent(cloud, missing);
    return missing.length === 0 || undefined;
  };
  if (await poll({ seconds: secondsBeforeReboot, signal }, allOnline)) return;
  for (const InstanceIds of chunks(missing, IDS_IN_A_CALL)) await cloud.ec2.rebootInstances({ InstanceIds });
  if (!(await poll({ seconds: secondsAfterReboot, signal }, allOnline))) throw await silentAgents(cloud, missing);
}

function awaitGatewayScript({ PrivateIpAddress }: Instance): string {
  return `for try in $(seq ${GATEWAY_SECONDS}); do
  perl -MIO::Socket::INET -e 'exit !IO::Socket::INET->new("${PrivateIpAddress}:443")' && exit
  sleep 1
done
echo 'the gateway did not start; its image needs HAProxy 2.6 or later' >&2
tail -q -n 3 ${GATEWAY_LOG} ${GATEWAY_INSTALL_LOG} /var/log/cloud-init-output.log | cut -c -200 >&2
exit 1`;
}

/** The services of one sandbox reach each other by name, as on the other back ends. */
function namePeersScript(instance: Instance, instances: Instance[]): string | undefined {
  const peers = instances.filter((other) => placeOf(other).sandbox === placeOf(instance).sandbox);
  const lines = peers.map((peer) => shellWord(`${peer.PrivateIpAddress} ${placeOf(peer).service}`));
  return peers.length > 1 ? `printf '%s\\n' ${lines.join(" ")} >>/etc/hosts` : undefined;
}

export async function waitUntilReady(cloud: Cloud, run: string, wanted: number, signal?: AbortSignal): Promise<void> {
  const instances = await eventually(
    { what: "the instances to be listed as running", seconds: 120, signal },
    async () => {
      const running = (await findInstances(cloud, ofRun(run))).filter(({ State }) => State?.Name === "running");
      return running.length >= wanted ? running : undefined;
    },
  );
  await waitForAgents(cloud, idsOf(instances), signal);
  await pLimit(8).map(instances, async (instance) => {
    const script = isGateway(instance) ? awaitGatewayScript(instance) : namePeersScript(instance, instances);
    if (script !== undefined) await invoke(cloud, `${instance.InstanceId}`, script, { signal });
  });
}
