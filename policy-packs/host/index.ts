import { servePack } from "../pack.js";

servePack("sandfleet-host", ["host", "limits"]);
