import { describe, expect, test } from "vitest";
import { boundaryOf } from "../../../core/boundary.js";
import { gains } from "../../../core/environment/gains.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { fitService } from "../../../stacks/admission/docker/services.js";

const SERVICE = { image: "debian:12-slim" };
const wire = (on: string, action = "log") => ({ tripwires: [{ on, action }] });

function load(more: object, compose?: object) {
  const file = { version: 1, name: "box", profile: "T0.H1.N2", services: { default: SERVICE }, ...more };
  const read = (path: string) =>
    JSON.stringify(path === "env.yaml" ? file : path.endsWith("compose.yaml") ? compose : undefined, null, 2);
  return loadEnvironment("env.yaml", { variables: {}, read }).environment;
}

test.each([
  [wire("refusal"), /tripwires.*on/],
  [wire("refused", "kill"), /tripwires.*action/],
  [{ notify: ["./page-me"] }, /no effect without `tripwires`/],
  [{ ...wire("limit"), notify: "./page-me" }, /must be a list/],
  [{ ...wire("limit"), notify: ["page", `ghp_${"a1".repeat(18)}`] }, /holds a credential/],
  [{ ...wire("refused"), profile: "T0.H2.N2" }, /could never trip: kubernetes records refusals only at N1/],
  [{ ...wire("refused"), docker: { runtime: "runsc" } }, /could never trip: gVisor/],
  [{ ...wire("drift"), profile: "T2.H0.N2", services: undefined }, /could never trip.*builds no sandbox/],
  [{ services: { default: { ...SERVICE, disk: "100" } } }, /less than 8 MiB/],
  [{ profile: "T0.H2.N2", services: { default: { ...SERVICE, disk: "1g" } } }, /kubernetes\.disk/],
  [{ profile: "T0.H2.N2", samples: { limits: { disk: "1g" } } }, /kubernetes\.disk/],
])("%j is refused", (more, message) => {
  expect(() => load(more)).toThrow(message);
  expect(() => load(more)).toThrow(/env\.yaml:\d+/);
});

test("the boundary says what each wire does, when it is armed, and what leaves no trace", () => {
  const tripwires = [...wire("refused").tripwires, ...wire("refused", "stop-run").tripwires];
  const boundary = boundaryOf(load({ tripwires, notify: ["./page-me"] }));
  expect(boundary.tripwires.join(" ")).toMatch(/^A request .* stops the whole run\..*page-me.*After `up`/);
  expect(boundary.limits.join(" ")).toContain("counted without that address");
  expect(boundaryOf(load({})).tripwires).toEqual([]);
  expect(boundaryOf(load({ profile: "T0.H2.N2" })).limits).toContain("Attempts on the boundary leave no trace.");
});

describe("a widening", () => {
  const withDisk = (disk?: string) => ({ services: { default: { ...SERVICE, disk } } });
  test.each([
    [wire("refused", "stop-run"), wire("refused"), "has a tripwire on refused with log, not stop-run"],
    [wire("limit"), {}, "has no tripwire on limit with log"],
    [{ ...wire("limit"), notify: ["page"] }, wire("limit"), 'does not notify ["page"]'],
    [withDisk("1g"), withDisk("2g"), "default may use 2 GiB of disk, not 1 GiB"],
    [withDisk("1g"), withDisk(), "default may use any amount of disk, not 1 GiB"],
    [{ samples: { limits: { disk: "1g" } } }, {}, "samples may use more than 1 GiB of disk"],
  ])("is from %j to %j, and not back", (before, after, gain) => {
    expect([...gains(load(before), load(after))]).toEqual([gain]);
    expect([...gains(load(after), load(before))]).toEqual([]);
  });
});

test("a task's own disk limit stands, and one that the environment adds is recorded", () => {
  const compose = { services: { default: { ...SERVICE, storage_opt: { size: "3G" } } } };
  expect(load({ services: undefined, compose: "compose.yaml" }, compose).services.default.disk).toBe("3G");

  const fit = (written: object, more: object) => {
    const { service, changes } = fitService("web", written, load(more), { cpus: 2, memoryBytes: 2 ** 32 });
    return [service.disk, changes.filter(({ key }) => key === "storage_opt").length];
  };
  const limited = { samples: { limits: { disk: "1g" } } };
  expect([fit({ disk: "3G" }, limited), fit({}, limited), fit({}, {})]).toEqual([
    ["3G", 0],
    ["1g", 1],
    [undefined, 0],
  ]);
});
