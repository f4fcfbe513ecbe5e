import { vi } from "vitest";
import { driverContract } from "../../support/driver-contract.js";
import { exampleFile, newCluster } from "./cluster.js";

driverContract("Proxmox", async () => {
  const cluster = await newCluster();
  const file = exampleFile("n2", { count: 2 });
  await cluster.platformUp(file);
  for (const [name, value] of Object.entries(cluster.env)) vi.stubEnv(name, value);
  return cluster.succeed("up", file);
});
