import { expect, test, vi } from "vitest";
import { Engine } from "../../../runtime/pulumi/engine.js";
import { currentStateUrl } from "../../../runtime/pulumi/state-store.js";
import { homePath } from "../../../runtime/system/home.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, requireLab } from "../../support/lab.js";
import { EKS } from "../../unit/kubernetes/fixture.js";

requireLab("kubernetes", "aws");

/** moto checks no signature, and takes the service's name from the credential's scope. */
async function eks(path: string) {
  const authorization =
    "AWS4-HMAC-SHA256 Credential=lab/20270101/us-east-1/eks/aws4_request, SignedHeaders=host, Signature=0";
  return (await fetch(`${process.env.AWS_ENDPOINT_URL}${path}`, { headers: { authorization } })).json();
}

test("a private cluster and its gVisor pool deploy on moto, and are destroyed", async () => {
  // moto has no add-ons, and no API server behind its cluster for a RuntimeClass.
  const kubernetes = {
    runtimeClass: false,
    eks: { ...EKS, cluster: "sandboxes", minNodes: 2, maxNodes: 7, create: { version: "1.34", coreDns: false } },
  };
  const file = environmentFile({ name: "pool", profile: "T0.H2.N2", count: 0, kubernetes });
  vi.stubEnv("SANDFLEET_HOME", scratch());
  const deployed = await sandfleet(["platform", "up", file]);
  expect(deployed.exitCode, deployed.stderr).toBe(0);

  expect((await eks("/clusters/sandboxes")).cluster.resourcesVpcConfig.endpointPublicAccess).toBe(false);
  const { nodegroups } = await eks("/clusters/sandboxes/node-groups");
  const groups = await Promise.all(nodegroups.map((name: string) => eks(`/clusters/sandboxes/node-groups/${name}`)));
  expect(groups.map(({ nodegroup }) => nodegroup)).toContainEqual(
    expect.objectContaining({
      scalingConfig: { minSize: 2, maxSize: 7, desiredSize: 2 },
      taints: expect.arrayContaining([{ key: "sandfleet.gvisor", value: "true", effect: "NO_SCHEDULE" }]),
    }),
  );

  // `platform destroy` would refuse, since the other tests have runs in the lab's cluster.
  const engine = await Engine.select("pool-platform", {
    folder: homePath("platforms", "pool-platform"),
    stateUrl: currentStateUrl(),
  });
  await engine?.destroy();
  expect((await eks("/clusters")).clusters).not.toContain("sandboxes");
});
