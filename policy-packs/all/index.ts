import "../lean-sdk.js";
import { AXES } from "../../core/findings.js";
import { servePack } from "../pack.js";

servePack("sandfleet-all", AXES);
