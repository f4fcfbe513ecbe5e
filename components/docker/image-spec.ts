import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../core/errors.js";
import type { Build, Service } from "../../core/service.js";

const digest = (value: unknown): string => createHash("sha256").update(JSON.stringify(value)).digest("hex");

/** The same for services that can share one image. */
export function imageKey({ image, build, platform }: Service): string {
  return digest([build ?? image, platform]).slice(0, 12);
}

/** A built image gets a name of sandfleet's own, so that a build never replaces an image that someone else tagged. */
export function imageName(service: Service): string {
  if (service.build) return `sandfleet-build:${imageKey(service)}`;
  if (service.image) return service.image;
  throw new InputError({ message: "a service has no image", fix: "Give it `image` or `build`." });
}

/** Changes when a file of the build context does, so that the next `pulumi up` builds again. */
export function contextFingerprint({ context }: Build): string {
  const list = (folder: string): unknown[] =>
    readdirSync(folder)
      .filter((name) => name !== ".git")
      .sort()
      .map((name) => {
        const stats = lstatSync(join(folder, name));
        return stats.isDirectory() ? [name, list(join(folder, name))] : [name, stats.size, stats.mtimeMs];
      });
  if (!existsSync(context)) {
    throw new InputError({ file: context, message: "the build context does not exist", fix: "Correct `build`." });
  }
  return digest(list(context));
}
