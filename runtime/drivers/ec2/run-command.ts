/** SSM Run Command. */
import { InfrastructureError } from "../../../core/errors.js";
import { eventually } from "../../system/poll.js";
import { type Cloud, unless } from "./cloud.js";

/** SSM's longest. It turns anything longer into one hour. */
const LONGEST_SECONDS = 172_800;
const DELIVERY_SECONDS = 600;
const UNFINISHED = ["Pending", "InProgress", "Delayed", "Cancelling"];
export const AGENT_FIX =
  "Use an AMI whose SSM agent starts at boot. One older than 3.3.40 needs `ec2.ec2messages: true`.";

export interface InvokeOptions {
  signal?: AbortSignal;
  /** @default SSM's longest */
  seconds?: number;
}

/** Runs a script as root, and throws unless it ends with status 0. It must print only text, of which SSM returns 24,000 characters. */
export async function invoke(
  cloud: Cloud,
  InstanceId: string,
  script: string,
  options: InvokeOptions = {},
): Promise<string> {
  const { signal, seconds = LONGEST_SECONDS } = options;
  const request = {
    InstanceIds: [InstanceId],
    DocumentName: "AWS-RunShellScript",
    TimeoutSeconds: DELIVERY_SECONDS,
    // SSM would expand `{{ … }}` in the text.
    Parameters: {
      commands: [`eval "$(echo ${Buffer.from(script).toString("base64")} | base64 -d)"`],
      executionTimeout: [`${seconds}`],
    },
  };
  const { Command } = await eventually({ what: `SSM to know ${InstanceId}`, seconds: 30, fix: AGENT_FIX, signal }, () =>
    cloud.ssm.sendCommand(request).catch(unless(/^(InvalidInstanceId|ThrottlingException)$/)),
  );
  const CommandId = Command?.CommandId ?? "";
  const result = await eventually(
    { what: `the command on ${InstanceId}`, seconds: seconds + DELIVERY_SECONDS, signal },
    async () => {
      const seen = await cloud.ssm
        .getCommandInvocation({ CommandId, InstanceId })
        .catch(unless(/^(InvocationDoesNotExist|ThrottlingException)$/));
      return UNFINISHED.includes(seen?.Status ?? "Pending") ? undefined : seen;
    },
  ).catch(async (error: unknown) => {
    await cloud.ssm.cancelCommand({ CommandId, InstanceIds: [InstanceId] }).catch(() => {});
    throw error;
  });
  if (result.Status === "Success") return result.StandardOutputContent ?? "";
  // A presigned URL's query is a credential.
  const said = (result.StandardErrorContent ?? "")
    .replace(/\?\S*X-Amz-\S*/g, "")
    .trim()
    .slice(0, 500);
  throw new InfrastructureError({
    message: `SSM ended the command on ${InstanceId} as ${result.StatusDetails ?? result.Status}${said && `: ${said}`}`,
    fix: "Check that the instance runs, has free disk space, and has curl, tar and Perl.",
  });
}
