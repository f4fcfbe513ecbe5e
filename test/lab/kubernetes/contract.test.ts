import { driverContract } from "../../support/driver-contract.js";
import { environmentFile, up } from "../../support/lab.js";
import { labExceptions, SMALL } from "./cluster.js";

const environment = {
  name: "contract",
  profile: "T0.H2.N2",
  count: 2,
  services: { default: SMALL },
  snapshot: { paths: ["/root"] },
  exceptions: labExceptions(),
};

driverContract("Kubernetes", () => up(environmentFile(environment)));
