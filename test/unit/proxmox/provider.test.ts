import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { AddressSet, addressAt, freeSubnets, offsetIn } from "../../../core/addresses.js";
import { addressOfVm, vmIdOf } from "../../../core/backends/proxmox/ids.js";
import { labelsOfVnet, vnetAlias } from "../../../core/backends/proxmox/labels.js";
import { LABELS } from "../../../core/ownership.js";
import { checkedInputs } from "../../../lab/proxmox/provider-check.js";
import { ROOT } from "../../support/cli.js";
import { example, plan, rejections } from "./plans.js";

const EXPIRES = "2030-01-02T03:04:05.000Z";
const labels = { [LABELS.run]: "range-ab12cd34", [LABELS.profile]: "T0.H3.N2", [LABELS.expires]: EXPIRES };

test.each(["N0", "N1", "N2"] as const)("the %s example passes with the provider's defaults added", async (level) => {
  const states = (await plan(level)).map((state) => ({
    ...state,
    inputs: checkedInputs(state.type.replace("proxmoxve:", ""), (state.inputs ?? {}) as never),
  }));
  expect(rejections(states, level)).toEqual([]);
  for (const { inputs } of states.filter(({ type }) => type.endsWith(":VmLegacy")))
    expect(inputs).toMatchObject({ cdrom: { fileId: "none" }, disks: [], initialization: { upgrade: false } });
});

test("the provider takes the alias of any network, and the run can be read back from it", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary", maxLength: 300 }), (network) => {
      const alias = vnetAlias(labels, network);
      expect(checkedInputs("sdn/vnet:Vnet", { alias })).toEqual({ alias });
      expect(labelsOfVnet(alias)).toMatchObject(labels);
    }),
  );
});

test("an alias of version 1, which the provider refuses, is still read", () => {
  const alias = `sandfleet range-ab12cd34 T0.H3.N2 ${EXPIRES} range-0_default`;
  expect(() => checkedInputs("sdn/vnet:Vnet", { alias })).toThrow("alias");
  expect(labelsOfVnet(alias)).toMatchObject(labels);
});

test.each(["N0", "N1", "N2"] as const)("the first release's plan of the %s example still passes", (level) => {
  const file = readFileSync(join(ROOT, "test/fixtures/proxmox-release-1.plans.json.gz"));
  const states = JSON.parse(gunzipSync(file).toString())[level];
  expect(rejections(states, level)).toEqual([]);
  expect(rejections(states, level, { settings: example(level).settings })).toEqual([]);
});

test("a VM's id gives its address back", () => {
  const range = fc.constantFrom("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16");
  fc.assert(
    fc.property(range, fc.nat(2 ** 16 - 1), (cidr, offset) => {
      const address = addressAt(cidr, offset);
      expect([offsetIn(cidr, address), addressOfVm(vmIdOf(address))]).toEqual([offset, address]);
    }),
  );
  expect([100, 199_999_999, 400_000_000].map(addressOfVm)).toEqual([undefined, undefined, undefined]);
});

test("ranges and free subnets", () => {
  expect(AddressSet.range("10.0.0.1", "10.0.0.4")?.toCidrs()).toEqual(["10.0.0.1/32", "10.0.0.2/31", "10.0.0.4/32"]);
  for (const last of ["10.0.0.0", "::1", "10.0.1.0/24", "a"])
    expect(AddressSet.range("10.0.0.1", last)).toBeUndefined();
  const free = freeSubnets("10.0.0.0/24", 26, "a", AddressSet.of("10.0.0.70", "10.0.0.128/26"));
  expect([...free].sort()).toEqual(["10.0.0.0/26", "10.0.0.192/26"]);
});
