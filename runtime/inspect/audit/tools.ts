/** What Inspect's own tools can do. */
import type { LogTool } from "./log-format.js";

/** Any one of these is T0, whatever the environment's `tools` say. */
const RUN_ANY_CODE = /^(bash|bash_session|python|computer|code_execution)$/;

const STAY_INSIDE =
  /^(text_editor|read_file|list_files|grep|view_image|skill|memory|think|update_plan|todo_write|submit|web_browser(_\w+)?|transfer_to_\w+)$/;

/** Models that search the web whether or not they are offered a tool for it. */
const SEARCHING_MODEL = /^perplexity\/|-search-(preview|api)|-deep-research|:online$/;

export const runsAnyCode = (name: string): boolean => RUN_ANY_CODE.test(name);
export const isBuiltIn = (name: string): boolean => RUN_ANY_CODE.test(name) || STAY_INSIDE.test(name);
export const searchesByItself = (model: string): boolean => SEARCHING_MODEL.test(model);

/** Which of Inspect's tools this is, even under another name. */
export function kindOf({ name, options }: LogTool): string {
  const kind = options?.__internal_tool_type__;
  return typeof kind === "string" ? kind : name;
}

/** How a tool acts outside the sandbox; undefined if it is not known to. */
export function outsideReach(tool: LogTool): string | undefined {
  const kind = kindOf(tool);
  if (/^web_(search|fetch)/.test(kind)) return "reaches the web from outside the sandbox";
  if (kind.startsWith("mcp_server_")) return "is a remote MCP server, which the model's provider calls";
  if (kind !== "code_execution") return undefined;
  const providers = tool.options?.providers;
  const isSandboxed = providers instanceof Object && Object.keys(providers).every((name) => name === "python");
  return isSandboxed ? undefined : "can run code on the model provider's servers";
}
