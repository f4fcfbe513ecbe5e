import "../lean-sdk.js";
import { servePack } from "../pack.js";

servePack("sandfleet-iam", ["iam", "secrets"]);
