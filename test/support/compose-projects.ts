/** Generated compose projects: layers of the settings that decide a verdict, in each way that Compose can combine them. */
import fc from "fast-check";

const SERVICE_SETTINGS: Record<string, string[]> = {
  privileged: ["true", "false", '"yes"', "${ON}", "${UNSET:-false}"],
  network_mode: ["none", "host", "${NET_MODE}", "${EMPTY:-bridge}", "${ON:+none}"],
  networks: ["[one]", "[one, test]", "{one: }", "{test: {aliases: [x]}}", "{one: !reset null}", "[!reset one]", "[]"],
  cap_add: ["[SYS_ADMIN]", "[KILL, CHOWN]", "[!reset SYS_ADMIN, KILL]"],
  environment: [
    "[A=1, B=2]",
    "{A: 1_000, B: 0b11, C: 017}",
    "{A: !reset null}",
    "[A]",
    "{B: , D: $OCTAL}",
    "{A: !override x}",
  ],
  sysctls: ["[net.a=1]", '{net.a: "0"}', "{net.a: !reset null}"],
  volumes: [
    "[./a:/a]",
    "[data:/a]",
    '["/etc:/b:ro"]',
    "[{type: bind, source: ./c, target: /a, read_only: !reset true}]",
  ],
  dns: ["[192.0.2.1]", "[192.0.2.2]"],
  user: ['"0"', '"1000"'],
};
const NETWORK_SETTINGS: Record<string, string[]> = {
  internal: ["true", "false", "${ON}"],
  driver_opts: ['{a: "1"}', '{b: "2"}', "{a: !reset null}"],
};

const tag = fc.constantFrom("", "", "", "", "", "!reset ", "!override ");
const rarely = fc.constantFrom(...Array(11).fill(""), "!override ");

function settings(choices: Record<string, string[]>, most: number): fc.Arbitrary<string[]> {
  const line = (key: string): fc.Arbitrary<string> =>
    fc.tuple(tag, fc.constantFrom(...choices[key])).map(([mark, value]) => `${key}: ${mark}${value}`);
  return fc.subarray(Object.keys(choices), { maxLength: most }).chain((keys) => fc.tuple(...keys.map(line)));
}

function entry(name: string, lines: fc.Arbitrary<string[]>, fixed: fc.Arbitrary<string[]>): fc.Arbitrary<string> {
  return fc.tuple(rarely, lines, fixed).map(([mark, own, more]) => {
    const all = [...more, ...own];
    return `  ${name}: ${mark}${all.length === 0 ? "{}" : all.map((line) => `\n    ${line}`).join("")}\n`;
  });
}

const service = (name: string, ...bases: string[]): fc.Arbitrary<string> =>
  entry(
    name,
    settings(SERVICE_SETTINGS, 4),
    fc.constantFrom(["image: x"], ...bases.map((base) => ["image: x", `extends: ${base}`])),
  );
const network = (name: string): fc.Arbitrary<string> => entry(name, settings(NETWORK_SETTINGS, 2), fc.constant([]));
const FROM_FILE = "{file: sub/base.yaml, service: leaf}";

/** `test` and `environment` are also keys that Compose merges in ways of their own. */
const layer = fc
  .tuple(
    service("environment", FROM_FILE),
    service("box", "environment", FROM_FILE, "!reset environment"),
    network("one"),
    network("test"),
  )
  .map(([first, second, one, test]) => `services:\n${first}${second}networks:\n${one}${test}volumes: {data: }\n`);

export const composeProject: fc.Arbitrary<Record<string, string>> = fc
  .tuple(layer, layer, service("root"), service("leaf", "root"), service("more"), fc.boolean())
  .map(([first, second, root, leaf, more, isIncluded]) => ({
    "compose.yaml": `${isIncluded ? "include: [sub/more.yaml]\n" : ""}${first}---\n${second}`,
    "sub/base.yaml": `services:\n${root}${leaf}`,
    "sub/more.yaml": `services:\n${more}`,
    "sub/.env": "ON=false\nUNSET=true\n",
    ".env": 'ON=true\nNET_MODE=none\nNET_MODE="host" # last\nEMPTY=\nOCTAL="a\\0101"\nON\n',
  }));
