import type { Environment } from "../../environment/environment.js";
import type { Ec2Settings } from "./index.js";
import {
  DEFAULT_DISK_GIB,
  DEFAULT_GATEWAY_TYPE,
  HOURLY,
  INSTANCE_TYPES,
  instanceTypeFor,
  isBurstable,
  PRICE_LIST,
} from "./instance-types.js";

const dollars = (amount: number): string => `$${amount.toFixed(3)}`;

/** What a run costs an hour, as a sentence that says what it leaves out. */
export function describeCost({ profile, services, count }: Environment, settings: Ec2Settings): string {
  const unpriced = new Set<string>();
  const machine = (type = "", diskGib = settings.diskGib ?? DEFAULT_DISK_GIB): number => {
    const price = INSTANCE_TYPES.find(({ name }) => name === type)?.price;
    if (price === undefined) unpriced.add(type);
    return (price ?? 0) + diskGib * HOURLY.diskGibibyte;
  };
  const sandbox = Object.values(services)
    .map((service) => machine(settings.instanceType ?? instanceTypeFor(service)))
    .reduce((sum, price) => sum + price, 0);

  let shared = HOURLY.endpoint * (settings.ec2messages ? 3 : 2);
  if (profile.network === "N0") shared += HOURLY.natGateway + HOURLY.publicAddress;
  if (profile.network === "N1") {
    shared += machine(settings.gateway?.instanceType ?? DEFAULT_GATEWAY_TYPE, DEFAULT_DISK_GIB) + HOURLY.publicAddress;
  }
  const types = Object.values(services).map((service) => settings.instanceType ?? instanceTypeFor(service) ?? "");
  const burstCpus = types
    .filter(isBurstable)
    .map((type) => INSTANCE_TYPES.find(({ name }) => name === type)?.cpus ?? 0)
    .reduce((sum, cpus) => sum + cpus, 0);
  const burst =
    burstCpus === 0
      ? ""
      : `A sandbox that keeps its CPUs busy is not throttled, and costs up to ${dollars(burstCpus * HOURLY.burstVcpu)} an hour more. `;
  const without = [...unpriced].map((type) => `${type} instances, `).join("");
  return (
    `About ${dollars(shared + count * sandbox)} an hour: ${dollars(shared)} for the network and ${dollars(sandbox)} for each sandbox, ` +
    `at ${PRICE_LIST.region} list prices of ${PRICE_LIST.date}. ${burst}Not counted: ${without}traffic, logs, snapshots and the time limit's automation.`
  );
}
