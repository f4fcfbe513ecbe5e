import { driverContract } from "../../support/driver-contract.js";
import { environmentFile, up } from "../../support/lab.js";
import { example } from "./account.js";

driverContract("EC2", () => up(environmentFile(example("n2", "contract", undefined, { count: 2 }))));
