/** Whether a sandbox may start from an image, given what a scan of it found. */
import type { Position } from "../../../core/errors.js";
import { exceptionFor } from "../../../core/exceptions.js";
import { type Finding, requireAccepted, summarizeFinding } from "../../../core/findings.js";
import { counted } from "../../../core/quantities.js";
import { IMAGE_NO_SECRETS } from "../../../policy-packs/review-rules.js";
import { RunFolder } from "../../evidence/run-folder.js";
import type { Run } from "../../runs/run.js";
import { progress } from "../../system/progress.js";
import { type ImageScan, type ImageSecret, scanImage } from "./scan.js";

const MOST_FINDINGS = 10;
const MOST_NAMED = 3;
/** An exception that lets a credential into a service holds wherever that is seen. */
const COVERING_RULES = [IMAGE_NO_SECRETS.id, "docker-no-secrets", "probe-secrets"];

export interface ServiceImage {
  service: string;
  id: string;
  /** A task plants keys for its agent to find, so what its own image holds is only advice. */
  isTasksOwn?: boolean;
  position?: Position;
}

type Observation = Pick<Finding, "verdict" | "message"> & { fix?: string };

function describe({ kind, place, layer, isDeleted }: ImageSecret): string {
  const where = layer === undefined ? "" : ` (layer ${layer}${isDeleted ? ", deleted by a later one" : ""})`;
  return `${kind} in ${place}${where}`;
}

function adviceOn(secrets: ImageSecret[], opening: string): Observation[] {
  if (secrets.length === 0) return [];
  const more = secrets.length > MOST_NAMED ? [`and ${secrets.length - MOST_NAMED} more`] : [];
  const message = `${opening} ${[...secrets.slice(0, MOST_NAMED).map(describe), ...more].join("; ")}`;
  return [{ verdict: "advice", message, fix: "Check that none of it is real." }];
}

export function observationsOf({ secrets, unread }: ImageScan, isTasksOwn = false): Observation[] {
  const withDoubt = (wanted?: ImageSecret["doubt"]): ImageSecret[] => secrets.filter(({ doubt }) => doubt === wanted);
  const certain = withDoubt();
  const rest = certain.length - MOST_FINDINGS;
  const objections = [
    ...certain.slice(0, MOST_FINDINGS).map((secret) => `its image holds ${describe(secret)}`),
    ...(rest > 0 ? [`its image holds ${counted(rest, "more credential")}`] : []),
  ].map((message): Observation => ({ verdict: "exceeds", message }));
  return [
    ...(isTasksOwn ? adviceOn(certain, "the task's image holds") : objections),
    ...adviceOn(withDoubt("guess"), "its image may hold"),
    ...adviceOn(withDoubt("sample"), "packages in its image bring keys of their own:"),
    ...unread.map(
      (cause): Observation => ({
        verdict: isTasksOwn ? "advice" : "unproven",
        message: `its image could not be scanned for credentials: ${cause}`,
        fix: `Remove the cause, or add an exception for ${IMAGE_NO_SECRETS.id}.`,
      }),
    ),
  ];
}

/** Scans each of a run's images once, says what it found, and keeps that in the run's folder. */
export class ImageGate {
  private readonly judged = new Map<string, Promise<Finding[]>>();

  constructor(private readonly run: Run) {}

  /** Throws unless a sandbox may start from the image. Returns what was let pass. */
  async require(image: ServiceImage): Promise<Finding[]> {
    const key = JSON.stringify([image.service, image.id, image.isTasksOwn]);
    const judging = this.judged.get(key) ?? this.judge(image);
    this.judged.set(key, judging);
    const findings = await judging;
    requireAccepted(findings);
    return findings;
  }

  private async judge({ service, id, isTasksOwn, position }: ServiceImage): Promise<Finding[]> {
    const { driver, record } = this.run;
    const { exceptions, samples } = record.environment;
    const save = driver.saveImage?.bind(driver);
    if (!save || (isTasksOwn && samples?.scanImages === false)) return [];

    const scan = await scanImage(id, () => save(id));
    const now = new Date();
    const exception = COVERING_RULES.map((rule) => exceptionFor(exceptions, { rule, resource: service }, now)).find(
      Boolean,
    );
    const { id: rule, axis, fix } = IMAGE_NO_SECRETS;
    const findings = observationsOf(scan, isTasksOwn).map((observation): Finding => {
      const finding = { rule, axis, resource: service, path: "image", ...position, fix, ...observation };
      return exception && finding.verdict !== "advice" ? { ...finding, verdict: "excepted", exception } : finding;
    });
    new RunFolder(record.folder).addImageFindings(findings);
    for (const finding of findings.filter(({ verdict }) => verdict === "advice" || verdict === "excepted"))
      progress.say(summarizeFinding(finding));
    return findings;
  }
}
