import { MIB, parseBytes } from "../../quantities.js";
import { SERVICE_DEFAULTS, type Service } from "../../service.js";

export interface InstanceType {
  name: string;
  cpus: number;
  gibibytes: number;
  /** US dollars an hour. */
  price: number;
}

/** Prices are on-demand list prices for Linux in this region and month. */
export const PRICE_LIST = { region: "us-east-1", date: "2026-04" } as const;
export const HOURLY = {
  endpoint: 0.01,
  natGateway: 0.045,
  publicAddress: 0.005,
  diskGibibyte: 0.08 / 730,
  burstVcpu: 0.05,
} as const;

/** The x86-64 types that `cpus` and `memory` choose from, cheapest first. */
export const INSTANCE_TYPES: readonly InstanceType[] = [
  { name: "t3.micro", cpus: 2, gibibytes: 1, price: 0.0104 },
  { name: "t3.small", cpus: 2, gibibytes: 2, price: 0.0208 },
  { name: "t3.medium", cpus: 2, gibibytes: 4, price: 0.0416 },
  { name: "t3.large", cpus: 2, gibibytes: 8, price: 0.0832 },
  { name: "t3.xlarge", cpus: 4, gibibytes: 16, price: 0.1664 },
  { name: "t3.2xlarge", cpus: 8, gibibytes: 32, price: 0.3328 },
  { name: "m6i.4xlarge", cpus: 16, gibibytes: 64, price: 0.768 },
  { name: "m6i.8xlarge", cpus: 32, gibibytes: 128, price: 1.536 },
  { name: "m6i.16xlarge", cpus: 64, gibibytes: 256, price: 3.072 },
];

export const DEFAULT_GATEWAY_TYPE = "t3.micro";
export const DEFAULT_DISK_GIB = 20;

/** Such a type earns CPU credits slowly, and is throttled or charged more once they are spent. */
export function isBurstable(type: string): boolean {
  return /^t[2-9]/.test(type);
}

/** The cheapest type with at least the service's CPUs and memory. */
export function instanceTypeFor(service: Pick<Service, "cpus" | "memory">): string | undefined {
  const cpus = service.cpus ?? SERVICE_DEFAULTS.cpus;
  const bytes = parseBytes(service.memory ?? SERVICE_DEFAULTS.memory) ?? Infinity;
  return INSTANCE_TYPES.find((type) => type.cpus >= cpus && type.gibibytes * 1024 * MIB >= bytes)?.name;
}
