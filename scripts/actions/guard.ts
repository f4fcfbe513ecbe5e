import type { SnapshotMode } from "../../runtime/inspect/protocol.js";
import { serveGuard } from "../../runtime/inspect/serve.js";

export default async function (id: string, { snapshot = "all" }: { snapshot?: SnapshotMode }): Promise<void> {
  await serveGuard(id, snapshot);
}
