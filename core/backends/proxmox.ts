import { z } from "zod";
import type { Fault } from "../environment/validate.js";
import type { BoundaryNote } from "./index.js";

export const host = "H3";
export const settings = z.strictObject({});

export function* faults(): Generator<Fault> {
  yield { path: ["profile"], message: "needs the proxmox back end, which this release lacks", fix: "Use H1." };
}

export function boundaryNotes(): BoundaryNote[] {
  return [];
}
