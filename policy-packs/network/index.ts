import "../lean-sdk.js";
import { servePack } from "../pack.js";

servePack("sandfleet-network", ["network"]);
