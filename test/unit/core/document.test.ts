import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { decodeText, parseSource, parseSources } from "../../../core/document.js";
import { credentialIn, isSecretName, redact } from "../../../core/secrets.js";
import { parseJsonSource } from "../../../policy-packs/sources/json.js";

const TEXT = "a: é\nb:\n  - 1\n";
const SEEDED = { seed: 7, numRuns: 50 };

test.each([
  ["a byte order mark", Buffer.from(`\ufeff${TEXT}`)],
  ["CRLF", Buffer.from(TEXT.replaceAll("\n", "\r\n"))],
  ["CR alone", Buffer.from(TEXT.replaceAll("\n", "\r"))],
  ["UTF-16 as PowerShell writes it", Buffer.from(`\ufeff${TEXT}`, "utf16le")],
  ["UTF-16 with no mark", Buffer.from(TEXT, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${TEXT}`, "utf16le").swap16()],
])("a file with %s reads the same", (_, bytes) => {
  const { value, locate } = parseSource(decodeText(bytes, "f"), "f");
  expect(value).toEqual({ a: "é", b: [1] });
  expect(locate(["b", 0])).toEqual({ file: "f", line: 3 });
});

test("a merged key is found where it was written, and a written key wins wherever it stands", () => {
  const { value, locate } = parseSource(
    "one: &one\n  a: 1\n  b: 1\ntwo: &two {a: 2, c: 2}\nall:\n  b: 3\n  <<: [*one, *two]\n",
    "f",
  );
  expect(value).toMatchObject({ all: { a: 1, b: 3, c: 2 } });
  expect(["a", "b", "c", "missing"].map((key) => locate(["all", key]).line)).toEqual([2, 6, 4, 5]);
});

test("documents keep the file's line numbers, and empty ones are left out", () => {
  const documents = parseSources("---\na: 1\n---\n# nothing\n---\nb: 0755\n", "f");
  expect(documents.map(({ value, locate }) => [value, locate([]).line])).toEqual([
    [{ a: 1 }, 2],
    [{ b: 0o755 }, 6],
  ]);
});

test("`__proto__` is a key like any other", () => {
  const { value } = parseSource("__proto__: {privileged: true}", "f");
  expect(Object.keys(value as object)).toEqual(["__proto__"]);
  expect(value).not.toHaveProperty("privileged");
});

const BOMB = Array.from({ length: 12 }, (_, n) => `k${n + 1}: &k${n + 1} [${Array(9).fill(`*k${n}`)}]`).join("\n");
const CHAIN = Array.from({ length: 200 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}]`).join("\n");

test.each([
  ["a repeated key", "a: 1\na: 2", /f:2: the key `a` appears twice/],
  ["a second document", "a: 1\n---\nb: 1", /f:3: a second document/],
  ["a tab", "a:\n\tb: 1", /f:2: Tabs/],
  ["an alias of itself", "a: &a [*a]", /f:1: an alias has no finished anchor/],
  [
    "a reset of a merged key",
    "a:\n  <<: {privileged: true}\n  privileged: !reset false",
    /f:3: `!reset` or `!override` meets/,
  ],
  ["a reset behind an alias", "a: &a {privileged: !reset false}\nb: *a", /f:2: `!reset` or `!override` meets/],
  ["an alias bomb", `k0: &k0 x\n${BOMB}`, /aliases expand to more than/],
  ["deep nesting", "[".repeat(100_000), /nested more than 100/],
  ["deep nesting by aliases", `k0: &k0 x\n${CHAIN}`, /nested more than 100/],
  ["a huge file", "#".repeat(17 * 2 ** 20), /over 16 MiB/],
  ["an encoded value", "network_mode: !!binary aG9zdA==", /f:1: a value starts with a tag/],
  ["a line break that only Go sees", "a: 1\n# note\u2028privileged: true", /f:2: there is an invisible character/],
])("%s is refused", (_, text, message) => {
  expect(() => parseSource(text, "f")).toThrow(message);
});

test.each(["*hunter2", "!hunter2", '"\\hunter2"', '"a" hunter2', "|hunter2"])(
  "the error for %s does not repeat it",
  (value) => {
    expect(() => parseSource(`PASSWORD: ${value}`, "f")).toThrow(/^f:1: (?!.*unter2)/s);
  },
);

test("values are those that the YAML library builds", () => {
  const property = fc.property(fc.object({ values: [fc.string(), fc.nat(), fc.boolean()] }), (value) => {
    expect(parseSource(stringify(value), "f").value).toEqual(parse(stringify(value)));
  });
  fc.assert(property, SEEDED);
});

test("the fast JSON reader finds the same lines as the YAML reader", () => {
  const paths = (value: unknown): string[][] =>
    Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, item]) => [
      [key],
      ...paths(item).map((path) => [key, ...path]),
    ]);
  const text = fc.string({ unit: fc.constantFrom(...'a"\\{}[],: ') });
  const property = fc.property(fc.object({ key: text, values: [text, fc.nat()] }), (value) => {
    const json = JSON.stringify(value, null, 1);
    const [fast, slow] = [parseJsonSource(json, "f"), parseSource(json, "f")];
    expect(paths(value).map((path) => fast?.locate(path))).toEqual(paths(value).map(slow.locate));
  });
  fc.assert(property, SEEDED);
});

test.each([
  `AKIA${"EXAMPLE2".repeat(2)}`,
  `ghp_${"x".repeat(36)}`,
  `sk-ant-${"x".repeat(40)}`,
  `aws_secret_access_key=${"x".repeat(40)}`,
  `-----BEGIN ${"PRIVATE"} KEY-----\nxxxxxxxxxxxx\n-----END PRIVATE KEY-----`,
])("credential %# is recognised and redacted", (secret) => {
  expect(credentialIn(`before ${secret} after`)).toBeDefined();
  expect(redact(`before ${secret} after`)).toMatch(/^before (aws_secret_access_key=)?\[secret\] after$/);
});

test("secret names are told from names about secrets", () => {
  const names = ["MODEL_API_KEY", "HF_TOKEN", "PGPASSWORD", "TOKENIZERS_PARALLELISM", "DB_PASSWORD_FILE", "MAX_TOKENS"];
  expect(names.filter(isSecretName)).toEqual(names.slice(0, 3));
});
