import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { domainsCover } from "../../../core/domains.js";
import { type Door, doorDuringSetup, doorGains, requestsBeyond } from "../../../core/door.js";

const PATTERNS = ["a.x", "b.x", "a.a.x", "*.x", "**.x", "*.a.x", "**.a.x"];
/** `n` is a label that no pattern has. */
const NAMES = ["x", "a.x", "b.x", "n.x", "a.a.x", "n.a.x", "n.n.x", "n.n.a.x"];
const PATHS = ["/", "/a", "/a/", "/a/b", "/a/n", "/a/b/n", "/n"];
const REQUESTS = ["GET", "HEAD", "POST", "PUT", "DELETE"].flatMap((method) =>
  ["nothing", "a body", "git's fetch"].map((carries) => ({ method, carries })),
);

const pattern = fc.constantFrom(...PATTERNS);
const some = (...values: string[]) => fc.subarray(values, { minLength: 1 });
const paths = some("/a", "/a/*", "/a/b", "/a/b/*", "/*");
const rule = fc.oneof(
  fc.record({ name: pattern, access: fc.constant("read" as const), paths }, { requiredKeys: ["name", "access"] }),
  fc.record({ name: pattern, methods: some("GET", "HEAD", "POST", "PUT"), paths }, { requiredKeys: ["name"] }),
);
const door = fc.record({ allow: fc.array(pattern, { maxLength: 4 }), inspected: fc.array(rule, { maxLength: 3 }) });

function matches(written: string, name: string) {
  const source = written.replaceAll(".", "\\.").replace(/^\*\*|^\*/, (stars) => (stars === "*" ? "[^.]+" : ".+"));
  return new RegExp(`^${source}$`).test(name);
}

/** Every request that a door lets out, by the manual's words. */
function requestsOf({ allow, inspected = [] }: Door) {
  return NAMES.filter((name) => allow.some((entry) => matches(entry, name))).flatMap((name) => {
    const rules = inspected.filter((one) => matches(one.name, name));
    return PATHS.flatMap((path) =>
      REQUESTS.filter(({ method, carries }) => {
        const reads = method === "POST" ? carries === "git's fetch" : /GET|HEAD/.test(method) && carries === "nothing";
        const onPath = (entry: string) => (entry.endsWith("*") ? path.startsWith(entry.slice(0, -1)) : path === entry);
        const allows = (one) =>
          (!one.access || reads) && (one.methods?.includes(method) ?? true) && (one.paths?.some(onPath) ?? true);
        return rules.length === 0 || rules.some(allows);
      }).map(({ method, carries }) => `${method} ${name}${path} with ${carries}`),
    );
  });
}

const isWithin = (inner: string[], outer: string[]) => new Set([...inner, ...outer]).size === new Set(outer).size;
const RUNS = { seed: 17, numRuns: 400 };

describe("doors", () => {
  test("a pattern covers the names that the manual says", () => {
    for (const entry of PATTERNS)
      for (const name of NAMES) expect(domainsCover([entry], name), `${entry} ${name}`).toBe(matches(entry, name));
  });

  test("there is a gain exactly when some request is newly let out", () => {
    const property = fc.property(door, door, (before, after) => {
      expect(doorGains(before, after).length === 0).toBe(isWithin(requestsOf(after), requestsOf(before)));
    });
    fc.assert(property, RUNS);
  });

  test("setup's door lets out nothing that neither list does", () => {
    const property = fc.property(door, door, (standing, setup) => {
      const either = [...requestsOf(standing), ...requestsOf(setup)];
      expect(isWithin(requestsOf(doorDuringSetup(standing, setup)), either)).toBe(true);
    });
    fc.assert(property, RUNS);
  });

  test("setup's door lets out all that either list does", () => {
    const plain = fc.record({ allow: fc.array(pattern, { maxLength: 4 }) });
    const inspected = fc.array(rule).map((rules) => ({ allow: rules.map(({ name }) => name), inspected: rules }));
    const list = fc.oneof(plain, inspected);
    const property = fc.property(list, list, (standing, setup) => {
      const either = [...requestsOf(standing), ...requestsOf(setup)];
      expect(isWithin(either, requestsOf(doorDuringSetup(standing, setup)))).toBe(true);
    });
    fc.assert(property, RUNS);
  });

  test("a credential is a gain on any request that did not have it", () => {
    const credential = { header: "x-api-key", from: "KEY" };
    const on = (...list: string[]) => ({ allow: ["a.x"], inspected: [{ name: "a.x", paths: list, credential }] });
    expect(requestsBeyond(on("/a"), { allow: ["a.x"] })).toHaveLength(1);
    expect(requestsBeyond(on("/a/*"), on("/a/b"))).toHaveLength(1);
    expect(requestsBeyond(on("/a/b"), on("/a/*"))).toEqual([]);
  });
});
