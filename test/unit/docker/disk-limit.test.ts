import { describe, expect, test, vi } from "vitest";
import { harnessUplink, sampleTemplate } from "../../../components/docker/sample-template.js";
import { AddressSet } from "../../../core/addresses.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { MIB } from "../../../core/quantities.js";
import { diskUseOf, hasDiskQuota } from "../../../runtime/drivers/docker/disk-use.js";
import { startHelper } from "../../../runtime/drivers/docker/helper-container.js";

// The lab's kernel has no XFS quotas, so a daemon that has them is a stand-in here.
vi.mock("../../../runtime/drivers/docker/helper-container.js");

const helperPrints = (text: string) =>
  vi.mocked(startHelper).mockResolvedValue({ follow: async ({ stdout }) => void stdout.write(text) });

test("a daemon is given the size only if it has quotas, and the label is there either way", () => {
  const file = { version: 1, name: "box", profile: "T0.H1.N2", services: { default: { image: "i", disk: "1g" } } };
  const { environment } = loadEnvironment("env.yaml", { variables: {}, read: () => JSON.stringify(file) });
  const site = { labels: {}, addressRange: "10.208.0.0/13", taken: AddressSet.of(), seed: "s" };
  const placed = { ...site, uplink: harnessUplink(site), publicAddresses: [] };
  const serviceOn = (hasDiskQuota: boolean) =>
    sampleTemplate(environment, "s", { ...placed, hasDiskQuota }).services.default;
  const labels = { "sandfleet.disk": "1073741824" };
  expect(serviceOn(true)).toMatchObject({ labels, storage_opt: { size: "1073741824" } });
  expect(serviceOn(false)).toMatchObject({ labels, storage_opt: undefined });
});

test("a daemon has quotas only on XFS, and only if it takes a container with a size", async () => {
  const on = (fileSystem: string) => {
    const info = async () => ({ Driver: "overlay2", DriverStatus: [["Backing Filesystem", fileSystem]] });
    return hasDiskQuota({ docker: { info }, labels: {} });
  };
  helperPrints("");
  expect([await on("extfs"), await on("xfs")]).toEqual([false, true]);
  vi.mocked(startHelper).mockRejectedValue(new Error("--storage-opt is supported only with the pquota option"));
  expect(await on("xfs")).toBe(false);
});

describe("the use of a disk of 100 MiB", () => {
  function useOf(SizeRw: number, HostConfig = {}) {
    const details = { SizeRw, HostConfig, Mounts: [], Driver: "overlay2", GraphDriver: { Data: { UpperDir: "/u" } } };
    return diskUseOf(
      { docker: { getContainer: () => ({ inspect: async () => details }) }, labels: {} },
      "id",
      100 * MIB,
    );
  }

  test("is the daemon's figure while that is below the limit", async () => {
    vi.mocked(startHelper).mockClear();
    expect(await useOf(MIB)).toEqual({ bytes: MIB, isFull: false });
    expect(startHelper).not.toHaveBeenCalled();
  });

  test("is full, and never beyond the limit, under a quota", async () => {
    helperPrints(`${101 * MIB}\t/source/0\n`);
    const { bytes, isFull } = await useOf(100 * MIB, { StorageOpt: { size: "104857600" } });
    expect([bytes <= 100 * MIB, isFull]).toEqual([true, true]);
  });

  test("is counted where the daemon gives up, and is an error if that fails too", async () => {
    helperPrints(`${101 * MIB}\t/source/0\n`);
    expect(await useOf(-1)).toEqual({ bytes: 101 * MIB, isFull: false });
    helperPrints("");
    await expect(useOf(-1)).rejects.toThrow("did not run to its end");
  });
});
