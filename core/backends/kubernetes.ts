import { z } from "zod";
import type { Fault } from "../environment/validate.js";
import type { BoundaryNote } from "./index.js";

export const host = "H2";
export const settings = z.strictObject({});

export function* faults(): Generator<Fault> {
  yield { path: ["profile"], message: "needs the kubernetes back end, which this release lacks", fix: "Use H1." };
}

export function boundaryNotes(): BoundaryNote[] {
  return [];
}
