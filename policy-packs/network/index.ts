import { servePack } from "../pack.js";

servePack("sandfleet-network", ["network"]);
