import { z } from "zod";
import type { DoorForm } from "../door.js";
import type { Environment } from "../environment/environment.js";
import type { Fault } from "../environment/validate.js";
import type { HostLevel } from "../profile.js";
import * as docker from "./docker/index.js";
import * as ec2 from "./ec2/index.js";
import type { Honours } from "./honours.js";
import * as kubernetes from "./kubernetes/index.js";
import * as proxmox from "./proxmox/index.js";

/** One line of an environment's boundary that only its back end knows. */
export interface BoundaryNote {
  /** `identity`: what the sandbox acts as. `door`: a way out that the back end needs. `limit`: what it cannot close. */
  topic: "identity" | "door" | "limit" | "cost";
  text: string;
  /** The door is the metadata service, which is otherwise closed. */
  isMetadata?: boolean;
}

/** What a back end adds to the environment file. */
export interface BackendFormat {
  host: HostLevel;
  settings: z.ZodType;
  /** The forms of `allow` and `setup` that it honours beyond plain names. The others are refused. */
  doorForms?: readonly DoorForm[];
  /** The keys of a service that it can build; the others are refused. @default all */
  honours?: Honours;
  /** Values and combinations that this back end cannot honour. */
  faults(environment: Environment): Iterable<Fault>;
  /** Shown by `explain` and in the report. */
  boundaryNotes(environment: Environment): BoundaryNote[];
  /** Authority that the settings add beyond the profile, one line each. `explain` shows them and `diff` compares them. */
  grants?(environment: Environment): string[];
  /** Protection that a setting could give and does not, one line each. `diff` compares them. */
  weaknesses?(environment: Environment): string[];
  /** Public addresses that the settings close at N0 and N1. `diff` compares them. */
  closedAddresses?(environment: Environment): string[];
}

export const BACKEND_NAMES = ["docker", "kubernetes", "ec2", "proxmox"] as const;
export type BackendName = (typeof BACKEND_NAMES)[number];

export const BACKENDS: Record<BackendName, BackendFormat> = { docker, kubernetes, ec2, proxmox };

export const backendSettings = z.strictObject({
  docker: docker.settings.optional(),
  kubernetes: kubernetes.settings.optional(),
  ec2: ec2.settings.optional(),
  proxmox: proxmox.settings.optional(),
});
export type BackendSettings = z.output<typeof backendSettings>;
