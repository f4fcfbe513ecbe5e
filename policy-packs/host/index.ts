import "../lean-sdk.js";
import { servePack } from "../pack.js";

servePack("sandfleet-host", ["host", "limits"]);
