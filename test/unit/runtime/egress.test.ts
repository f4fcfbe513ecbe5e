import "../../support/memory-runs.js";
import { once } from "node:events";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { logAfter } from "../../../runtime/drivers/docker/egress-log.js";
import { sinceCursor } from "../../../runtime/drivers/shared/unseen.js";
import { currentEgress, denialText, summarizeDenials } from "../../../runtime/evidence/egress.js";
import { withEgressCollected } from "../../../runtime/evidence/egress-collector.js";
import { checkEvidence } from "../../../runtime/evidence/manifest.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { up } from "../../../runtime/life-cycle/life-cycle.js";
import { openRun } from "../../../runtime/runs/find-runs.js";
import { homePath } from "../../../runtime/system/home.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

const DESTROYED = { kind: "destroyed", message: "destroyed on request" } as const;
const TIME = "2030-01-01T00:00:00Z";
const lookup = (name: string, queryType = "A") => ({ time: TIME, kind: "dns" as const, name, queryType });
const upAtN1 = () => up(memoryEnvironment({ profile: "T0.H1.N1", allow: ["ok.test"] }));
const denials = async (id: string) => summarizeDenials(await currentEgress(await openRun(id)));

function ask(requests) {
  const [sandbox] = world.backend.sandboxes;
  sandbox.requests = sandbox.requests.concat(requests);
}

test.each([false, true])(
  "the log is whole, with each request once, whoever reads it (discard: %s)",
  async (discard) => {
    const run = await upAtN1();
    ask([lookup("first.test"), lookup("ok.test")]);
    await Promise.all([denials(run.id), denials(run.id)]);
    ask([lookup("first.test", "AAAA"), lookup("only-six.test", "AAAA"), lookup("3.0.0.10.in-addr.arpa", "PTR")]);
    await finishRun(run, DESTROYED, { discard });

    expect(await denials(run.id)).toMatchObject({
      denied: [
        { name: "first.test", count: 1 },
        { name: "only-six.test", count: 1 },
      ],
      unavailable: [],
    });
    expect(manifestIn(run.record.folder).verdict.missing).not.toContainEqual(
      expect.objectContaining({ kind: "egress-log" }),
    );
    expect((await checkEvidence(run.record.folder)).intact).toBe(true);
  },
);

test("is collected while the workload runs, so that what the back end drops later is not lost", async () => {
  world.backend.logCapacity = 2;
  const run = await upAtN1();
  await withEgressCollected(run, async () => {
    for (const name of ["a.test", "b.test", "c.test", "d.test"]) {
      ask([lookup(name)]);
      await expect
        .poll(() => readFileSync(join(run.record.folder, "egress.jsonl"), "utf8"), { timeout: 30_000 })
        .toContain(name);
    }
  });
  await finishRun(run, DESTROYED);
  expect((await denials(run.id)).allow).toEqual(["a.test", "b.test", "c.test", "d.test"]);
  expect(manifestIn(run.record.folder).verdict.status).toBe("held");
});

test("a flood is counted, and hides neither what came before it nor a connection after it", async () => {
  const run = await upAtN1();
  const flood = Array.from({ length: 120_000 }, (_, index) => lookup(`${index}.flood.test`, "AAAA"));
  ask([lookup("first.test"), ...flood, { time: TIME, kind: "connection", name: "last.test", verdict: "not-listed" }]);
  await finishRun(run, DESTROYED);

  const { denied, allow } = await denials(run.id);
  expect(denied.reduce((sum, { count }) => sum + count, 0)).toBe(120_002);
  expect(denied[0]).toMatchObject({ name: "(a flood of other names)", count: 95_001 });
  expect(allow).toEqual(expect.arrayContaining(["first.test", "last.test"]));
  expect(statSync(join(run.record.folder, "egress.jsonl")).size).toBeLessThan(4_000_000);
});

test.each([
  ["overflowed unread", () => Object.assign(world.backend, { logCapacity: 1 })],
  ["lost its gateway", () => Object.assign(world.backend.sandboxes[0], { hasGateway: false })],
  ["vanished with its sandbox", () => world.backend.remove(world.backend.sandboxes)],
])("a log that has %s never says that nothing was refused", async (_, spoil) => {
  const run = await upAtN1();
  ask([lookup("refused.test"), lookup("ok.test")]);
  spoil();
  expect(denialText(await denials(run.id))).toMatch(/^box-0: no log of refusals[^\n]*$/);
  await finishRun(run, DESTROYED).catch(() => finishRun(run, DESTROYED, { discard: true }));

  expect(denialText(await denials(run.id))).toMatch(/^box-0: no log of refusals[^\n]*$/);
  expect(readFileSync(join(run.record.folder, "report.html"), "utf8")).not.toContain("None in the egress log");
  const { status, missing } = manifestIn(run.record.folder).verdict;
  expect(status).toBe("unproven");
  expect(missing).toContainEqual(expect.objectContaining({ kind: "egress-log", sandbox: "box-0" }));
});

test("a read that cannot catch up with a running sandbox does not hold off its end", async () => {
  const run = await upAtN1();
  const { life } = world.backend.sandboxes[0].services[0];
  const egressLog = run.driver.egressLog.bind(run.driver);
  run.driver.egressLog = async (...args) => {
    if (!life.signal.aborted) await once(life.signal, "abort");
    return egressLog(...args);
  };
  ask([lookup("refused.test")]);
  await finishRun(run, DESTROYED);
  expect(await denials(run.id)).toMatchObject({ denied: [{ name: "refused.test", count: 1 }], unavailable: [] });
});

test("a read that fails is made up for by the next", async () => {
  const run = await upAtN1();
  ask([lookup("refused.test")]);
  world.backend.failures = { egressLog: new Error("busy"), snapshot: new Error("busy") };
  await expect(finishRun(run, DESTROYED)).rejects.toThrow("kept");
  expect((await denials(run.id)).unavailable).toHaveLength(1);
  world.backend.failures = {};
  await finishRun(run, DESTROYED);
  expect(await denials(run.id)).toMatchObject({ allow: ["refused.test"], unavailable: [] });
  expect(manifestIn(run.record.folder).verdict.status).toBe("held");
});

test("with its record lost, a run's lookups are not called refused", async () => {
  const { id } = await upAtN1();
  ask([lookup("ok.test")]);
  rmSync(homePath("records"), { recursive: true });
  await finishRun(await openRun(id), DESTROYED);
  expect(await denials(id)).toMatchObject({ denied: [], unavailable: [{ reason: expect.stringContaining("lost") }] });
});

describe("Docker's log", () => {
  const at = (second: number, text: string) => `2030-01-01T00:00:0${second}.000000001Z ${text}`;
  const START = at(0, "Jan  1 00:00:00 dnsmasq[7]: started, version 2.90 cachesize 150");
  const query = (second: number, name: string) => at(second, `dnsmasq[7]: query[A] ${name} from 10.0.0.3`);
  const FRESH = { since: 0, seen: {} };

  test("goes on from its cursor, even among lines of one instant", () => {
    const first = logAfter([START, query(1, "a.test")], FRESH);
    const second = logAfter([query(1, "a.test"), query(1, "b.test"), query(2, "c.test")], JSON.parse(first.cursor));
    expect(first).toMatchObject({ requests: [{ name: "a.test" }], gaps: [] });
    expect(second).toMatchObject({ requests: [{ name: "b.test" }, { name: "c.test" }], gaps: [] });
  });

  test("puts a connection down to a lookup of an earlier read, if that was its client's and recent", () => {
    const ssh = (second: number, client: string) =>
      at(second, JSON.stringify({ name: "-", port: 22, verdict: "wrong-port", client }));
    const lookup = query(1, "git.test");
    const first = logAfter([START, lookup], FRESH);
    const second = logAfter([lookup, ssh(2, "10.0.0.4")], JSON.parse(first.cursor));
    const third = logAfter([ssh(2, "10.0.0.4"), ssh(3, "10.0.0.3"), ssh(9, "10.0.0.3")], JSON.parse(second.cursor));
    expect([...second.requests, ...third.requests].map(({ name }) => name)).toEqual(["", "git.test", ""]);
  });

  test("has a gap if its start, or the line last read, is gone, and a name cannot forge the start", () => {
    const { cursor } = logAfter([START, query(1, "a.test")], FRESH);
    expect(logAfter([START, ...Array(500).fill(query(3, "d.test"))], FRESH).gaps).toEqual([]);
    expect(logAfter([query(3, "d.test")], JSON.parse(cursor)).gaps).toHaveLength(1);
    expect(logAfter(Array(500).fill(query(3, "dnsmasq: started, version 2")), FRESH).gaps).toHaveLength(1);
  });
});

test("a source that always gives everything yields each request once, late ones too", () => {
  const late = { ...lookup("late.test"), time: "2029-01-01T00:00:00Z" };
  const { cursor } = sinceCursor([lookup("a.test")], undefined);
  expect(sinceCursor([late, lookup("a.test"), lookup("b.test")], cursor).requests).toEqual([late, lookup("b.test")]);
});
