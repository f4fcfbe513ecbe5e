import { renameSync, rmSync, writeFileSync } from "node:fs";
import { InputError, messageOf } from "../core/errors.js";
import { requireAccepted } from "../core/findings.js";
import { approvalFileOf, signedApproval } from "../policy-packs/approval/index.js";
import { disk } from "../policy-packs/sources/disk.js";
import { type Explanation, explainSubject } from "./explain.js";
import { readSubject } from "./subject.js";

const DAY_MS = 86_400_000;
const USUAL_DAYS = 90;
const MOST_DAYS = 366;

export interface ApproveOptions {
  key: string;
  /** The last day on which the approval holds. @default in 90 days */
  expires?: string;
  now?: Date;
  /** Called before the key is used, so that whoever types its passphrase has seen what it signs. */
  show?(boundary: Explanation): void;
}

export interface Approved {
  file: string;
  expires: string;
  boundary: Explanation;
}

function lastDay(written: string | undefined, now: Date): string {
  const dayAfter = (days: number): string => new Date(now.getTime() + days * DAY_MS).toISOString().slice(0, 10);
  if (written === undefined) return dayAfter(USUAL_DAYS);
  const isDate = /^\d{4}-\d\d-\d\d$/.test(written) && new Date(written).toJSON()?.startsWith(written);
  if (isDate && written >= dayAfter(0) && written <= dayAfter(MOST_DAYS)) return written;
  throw new InputError({
    message: isDate ? "--expires is past, or more than a year away" : "--expires is not a date",
    fix: `Write a day from ${dayAfter(0)} to ${dayAfter(MOST_DAYS)}.`,
  });
}

/** Signs an environment's boundary into `ENV.approval`. One that the rules reject cannot be approved. */
export async function approve(environmentFile: string, options: ApproveOptions): Promise<Approved> {
  const { key, now = new Date() } = options;
  const expires = lastDay(options.expires, now);
  // The file is read once, so what is shown is what is signed.
  const subject = await readSubject(environmentFile, disk);
  const { boundary, environment } = explainSubject(subject);
  requireAccepted(boundary.findings);
  options.show?.(boundary);

  const text = signedApproval(environment, key, expires, now);
  const file = approvalFileOf(environmentFile);
  const draft = `${file}.${process.pid}`;
  try {
    writeFileSync(draft, text, { flag: "wx" });
    renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw new InputError({ file, message: messageOf(error), fix: "Make its folder writable." });
  }
  return { file, expires, boundary };
}
