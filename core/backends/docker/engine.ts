import { InputError } from "../../errors.js";
import type { BackendSettings } from "../index.js";

/** As `docker version` prints it, or its start. No engine has a version from 2 to 16, so Compose's own is not taken for one. */
export function isEngineVersion(text: string): boolean {
  return /^(1[7-9]|[2-9]\d)(\.\d+){0,2}([+-][\w.+~-]+)?$/.test(text);
}

/** The settings that `--docker-engine` stands for. */
export function engineSettings(engineVersion: string | undefined): BackendSettings | undefined {
  if (engineVersion === undefined) return undefined;
  if (isEngineVersion(engineVersion)) return { docker: { engineVersion } };
  throw new InputError({
    message: "--docker-engine is not a version of Docker Engine",
    fix: "Write one such as 28.1; `docker version` shows the server's.",
  });
}
