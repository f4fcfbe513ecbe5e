import { driverContract } from "../../support/driver-contract.js";
import { environmentFile, IDLE, requireLab, up } from "../../support/lab.js";

requireLab("docker");

driverContract("Docker", () =>
  up(environmentFile({ name: "contract", profile: "T0.H1.N2", count: 2, services: { default: IDLE } })),
);
