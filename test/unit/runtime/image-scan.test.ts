import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { credentialInFile, isPackageSample } from "../../../core/file-secrets.js";
import { observationsOf } from "../../../runtime/life-cycle/images/judge.js";
import { scanImage } from "../../../runtime/life-cycle/images/scan.js";
import { packedFiles } from "../../../runtime/system/tar-streams.js";
import { scratch } from "../../support/cli.js";

const TOKEN = `ghp_${"aB3dE5fG7".repeat(4)}`;
const KEY = `-----BEGIN RSA PRIVATE KEY-----\n${"MIIEowIBAAKCAQEA".repeat(4)}\n-----END RSA PRIVATE KEY-----\n`;
const PACKAGE = "/usr/local/lib/python3.12/site-packages/client";

const layerOf = (files: Record<string, string | Buffer>) => buffer(packedFiles(files));

/** An export, which arrives in chunks of this size. */
function exportOf(layers: Buffer[], configuration = {}, chunkBytes = 65_536) {
  const blobs = Object.fromEntries(layers.map((layer, index) => [`${index}/layer.tar`, layer]));
  const files = {
    ...blobs,
    "config.json": JSON.stringify(configuration),
    "manifest.json": JSON.stringify([{ Config: "config.json", Layers: Object.keys(blobs) }]),
  };
  return vi.fn(async () => {
    const whole = await layerOf(files);
    const count = Math.ceil(whole.length / chunkBytes);
    return Readable.from(Array.from({ length: count }, (_, n) => whole.subarray(n * chunkBytes, (n + 1) * chunkBytes)));
  });
}

beforeEach(() => void vi.stubEnv("SANDFLEET_HOME", scratch()));

describe("a scan of an image", () => {
  test("reads compressed layers and those with no closing blocks, across chunks, and knows what was deleted", async () => {
    const first = gzipSync(await layerOf({ "srv/old/key": KEY, "srv/older": KEY }));
    const second = await layerOf({ "srv/old/.wh..wh..opq": "", "srv/long": `${" ".repeat(70_000)}${TOKEN}` });
    const { secrets, unread } = await scanImage("one", exportOf([first, second.subarray(0, -1024)], {}, 24));
    expect(unread).toEqual([]);
    expect(secrets).toMatchObject([
      { kind: "a private key", place: "/srv/old/key", layer: 1, isDeleted: true },
      { place: "/srv/older", isDeleted: false },
      { kind: "a GitHub token", place: "/srv/long", layer: 2 },
    ]);
  });

  test("reads the configuration and the history, and only guesses from a name", async () => {
    const config = { Env: [`TOKEN=${TOKEN}`, "DB_PASSWORD=a1b2c3d4e5f6g7h8", "PATH=/bin"], Labels: { note: TOKEN } };
    const scan = await scanImage(
      "two",
      exportOf([], { config, history: [{}, { created_by: `RUN |1 T=${TOKEN} make` }] }),
    );
    expect(JSON.stringify(scan)).not.toContain(TOKEN);
    expect(observationsOf(scan).map(({ verdict, message }) => `${verdict}: ${message}`)).toEqual([
      "exceeds: its image holds a GitHub token in the variable TOKEN",
      "exceeds: its image holds a GitHub token in the setting Labels",
      "exceeds: its image holds a GitHub token in step 2 of the history",
      "advice: its image may hold what its name calls a secret in the variable DB_PASSWORD",
    ]);
    expect(new Set(observationsOf(scan, true).map(({ verdict }) => verdict))).toEqual(new Set(["advice"]));
  });

  test("is kept by digest, but not if it could not read everything, which never passes", async () => {
    const sound = exportOf([await layerOf({ file: "" })]);
    const damaged = exportOf([Buffer.alloc(2048, "not a tar file")]);
    for (const _ of [1, 2]) {
      expect(observationsOf(await scanImage("sound", sound))).toEqual([]);
      expect(observationsOf(await scanImage("damaged", damaged))).toMatchObject([{ verdict: "unproven" }]);
    }
    expect([sound.mock.calls.length, damaged.mock.calls.length]).toEqual([1, 2]);
    const unsent = await scanImage("unsent", () => Promise.reject(new Error("no space left")));
    expect(observationsOf(unsent)).toMatchObject([
      { verdict: "unproven", message: expect.stringContaining("no space") },
    ]);
  });

  test("cannot be made to miss a key by a flood of test data", async () => {
    const flood = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`${PACKAGE}/tests/${n}.pem`, KEY]));
    const scan = await scanImage("flood", exportOf([await layerOf({ ...flood, "z/key": KEY })]));
    expect(observationsOf(scan).map(({ verdict }) => verdict)).toEqual(["exceeds", "advice"]);
  });
});

test.each([
  [`${PACKAGE}/tests/key.pem`, true],
  ["/usr/local/lib/python3.12/test/certdata/keycert.pem", true],
  ["/app/node_modules/signer/README.md", true],
  ["/etc/ssh/ssh_host_ed25519_key", true],
  ["/usr/local/go/src/crypto/x509/platform_root_key.pem", true],
  [`${PACKAGE}/settings.py`, false],
  ["/app/tests/key.pem", false],
  ["/tests/node_modules/signer/index.js", false],
])("%s is a package's own sample: %s", (path, expected) => {
  expect(isPackageSample(path)).toBe(expected);
});

test.each([
  [`${PACKAGE}/ssh.py`, 'START = b"-----BEGIN OPENSSH PRIVATE KEY-----"\nEND = 1', undefined],
  [`${PACKAGE}/service.json`, "AKIAIOSFODNN7EXAMPLE", undefined],
  ["/app/.env", "KEY=AKIAIOSFODNN7EXAMPLE", "an AWS access key"],
  ["/app/account.json", JSON.stringify({ private_key: KEY }), "a private key"],
  ["/app/.git/config", "url = https://ci:hunter2@git.example.org/a", "a login"],
  ["/root/.npmrc", "//npm.example.org/:_authToken=$NPM_TOKEN", undefined],
])("%s", (path, text, kind) => {
  expect(credentialInFile(path, text)).toBe(kind);
});
