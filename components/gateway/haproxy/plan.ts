import type { Mirror } from "../../../core/domains.js";
import type { RequestRule } from "../../../core/door.js";

/** Checked values, which are safe to write as they are. */
export interface ProxyPlan {
  address: string;
  /** Names and patterns whose TLS stays closed. */
  plain: readonly string[];
  rules: readonly RequestRule[];
  mirrors: readonly Mirror[];
  closed: readonly string[];
  hasHelpers: boolean;
}
