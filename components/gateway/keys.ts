/** What an inspecting gateway needs that no plan or state may hold. It is made as a sandbox starts. */
import { rootCertificates } from "node:tls";
import { type Inspection, inspectedNames, readCredentials } from "../../core/inspection.js";
import type { Service } from "../../core/service.js";
import { KEY_FILES } from "./paths.js";

/** The files of the gateway's keys folder, by name. An earlier authority can be kept, since sandboxes already trust it. */
export async function gatewayKeys(
  inspection: Inspection,
  services: Record<string, Service>,
  hasAuthority = false,
): Promise<Record<string, string>> {
  const credentials = [...readCredentials(inspection, services, process.env)].map(
    ([variable, value]) => `${variable} ${value}\n`,
  );
  const files = {
    [KEY_FILES.upstream]: `${[...rootCertificates, ...(inspection.trust ?? [])].join("\n")}\n`,
    [KEY_FILES.credentials]: credentials.join(""),
  };
  if (hasAuthority) return files;
  const { createAuthority } = await import("./authority.js");
  const { authority, site } = createAuthority(inspectedNames(inspection));
  return { ...files, [KEY_FILES.site]: site, [KEY_FILES.authority]: authority };
}
