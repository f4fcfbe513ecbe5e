import { execFileSync } from "node:child_process";
import { gzipSync } from "node:zlib";
import { lintSource } from "@secretlint/core";
import { creator as preset, rules as secretlintRules } from "@secretlint/secretlint-rule-preset-recommend";
import { describe, expect, test } from "vitest";
import { CREDENTIAL_FORMATS, credentialIn, redact } from "../../../core/secrets.js";
import { secretsIn } from "../../../policy-packs/rules/guest-text.js";

/** Made-up credentials, put together here so that no scanner takes this file for a leak. */
const filler = (length: number, alphabet = "Zq7Lm2Xw9Rt4Kp"): string => alphabet.repeat(length).slice(0, length);
const hex = (length: number): string => filler(length, "3fa9c07b1e");
const base64 = (bytes): string => Buffer.from(bytes).toString("base64");
const SAMPLES = [
  `AKIA${filler(16, "QW3RT7YU")}`,
  `ABSK${filler(110)}`,
  `ghp_${filler(36)}`,
  `github_pat_${filler(82)}`,
  `glpat-${filler(20)}`,
  `sk-proj-${filler(74)}T3BlbkFJ${filler(74)}`,
  `sk-ant-api03-${filler(93)}AA`,
  `gsk_${filler(52)}`,
  `xai-${filler(80)}`,
  `AIza${filler(35)}`,
  `GOCSPX-${filler(28)}`,
  `AccountKey=${filler(40)}+/${filler(44)}==`,
  `abc8Q~${filler(34)}`,
  `hf_${filler(34, "ZqLmXwRtKp")}`,
  `wandb_v1_${filler(77)}`,
  `xoxb-123456789012-123456789012-${filler(24)}`,
  `https://hooks.slack.com/services/T${filler(8)}/B${filler(8)}/${filler(24)}`,
  `npm_${filler(36)}`,
  `pypi-AgE${filler(60)}`,
  `dckr_pat_${filler(27)}`,
  `pul-${hex(40)}`,
  `sk_live_${filler(24)}`,
  `SG.${filler(22)}.${filler(43)}`,
  `shpat_${hex(32)}`,
  `lin_api_${filler(40)}`,
  `ntn_12345678901${filler(35)}`,
  `figd_${filler(40)}`,
  `glsa_${filler(32)}_${hex(8)}`,
  `ops_${base64(JSON.stringify({ email: "a@example.org", secretKey: filler(90) }))}`,
  `hvs.${filler(95)}`,
  `vcp_${filler(40)}`,
  `dapi${hex(32)}`,
  `cfut_${filler(40)}${hex(8)}`,
  `dop_v1_${hex(64)}`,
  `tskey-auth-${filler(12)}-${filler(32)}`,
  `root@pam!ci=${[8, 4, 4, 4, 12].map(hex).join("-")}`,
  `eyJ${filler(17)}.eyJ${filler(30)}.${filler(43)}`,
  `-----BEGIN RSA ${"PRIVATE"} KEY-----\nMII${filler(200)}\n-----END RSA PRIVATE KEY-----`,
];

describe("credential formats", () => {
  test("each has a sample, which is found and redacted whole", () => {
    expect(new Set(SAMPLES.map((sample) => credentialIn(`KEY=${sample}`)))).toEqual(
      new Set(Object.keys(CREDENTIAL_FORMATS)),
    );
    for (const sample of SAMPLES) expect(redact(`a ${sample} b`)).toMatch(/^a (https:\/\/|root)?\[secret\] b$/);
  });

  test("Perl reads them alike", () => {
    const formats = Object.entries(CREDENTIAL_FORMATS);
    const program = String.raw`use warnings FATAL => "all"; my @formats = split /\n/, shift;
      for my $text (@ARGV) { print join(",", grep { $text =~ /$formats[$_]/ } 0 .. $#formats), "\n" }`;
    const texts = [...SAMPLES, ...SAMPLES.map((sample) => `x${sample}`), "plain"];
    const sources = formats.map(([, { source }]) => source).join("\n");
    const inJavaScript = texts.map((text) =>
      formats.flatMap(([, format], index) => (format.test(text) ? [index] : [])),
    );
    expect(`${execFileSync("perl", ["-e", program, "--", sources, ...texts])}`).toBe(`${inJavaScript.join("\n")}\n`);
  });

  test("they cover each of secretlint's recommended rules", async () => {
    const source = { content: SAMPLES.join("\n"), filePath: "samples.txt", ext: ".txt", contentType: "text" };
    const { messages } = await lintSource({
      source,
      options: { config: { rules: [{ id: preset.meta.id, rule: preset }] } },
    });
    const fired = new Set(messages.map(({ ruleId }) => ruleId));
    const silent = secretlintRules.map(({ meta }) => meta.id).filter((id) => !fired.has(id));
    // Its AWS rule leaves key ids out by default, and its GCP rule reads whole key files, which hold a private key.
    // A password in a URL is advice here, as a task's own database has one.
    expect(silent.map((id) => id.replace("@secretlint/secretlint-rule-", "")).sort()).toEqual([
      "aws",
      "basicauth",
      "database-connection-string",
      "filter-comments",
      "gcp",
    ]);
  });

  test.each(["task-runner-for-the-long-evaluation-of-models", `sha256:${hex(64)}`, "xai-grok", "SG.example.org"])(
    "%s is none",
    (text) => expect(credentialIn(text)).toBeUndefined(),
  );
});

describe("text that reaches a guest", () => {
  const KEY = `ghp_${filler(36)}`;
  const SCRIPT = `#!/bin/sh\n${"echo setting up\n".repeat(5)}export TOKEN=${KEY}\n`;
  const wrapped = (text: string, indent = ""): string => text.replace(/.{1,76}/g, `${indent}$&\n`);
  const verdicts = (text: string): string[] => [...secretsIn({}, "", text)].map(({ verdict }) => verdict);

  test.each([
    ["base64", base64(SCRIPT)],
    ["gzip", base64(gzipSync(SCRIPT))],
    ["a shell's decoding", `echo ${base64(SCRIPT)} | base64 -d | sh`],
    ["a MIME part", `Content-Transfer-Encoding: base64\n\n${wrapped(base64(SCRIPT))}--PART--`],
    ["quoted-printable", `Content-Transfer-Encoding: quoted-printable\n\nA=3D${KEY.slice(0, 9)}=\n${KEY.slice(9)}`],
    [
      "a cloud-config file",
      base64(
        `write_files:\n- encoding: gz+b64\n  content: !!binary |\n${wrapped(base64(gzipSync(SCRIPT)), "    ")}  path: /a`,
      ),
    ],
    ["JSON escapes", JSON.stringify(`first\n${KEY}`).replace("_", "\\u005f")],
    ["a URL", `https://example.org/?next=token%3D${KEY}`],
    ["PowerShell's encoding", `powershell -EncodedCommand ${base64(Buffer.from(SCRIPT, "utf16le"))}`],
  ])("a credential is found in %s", (_, text) => expect(verdicts(text)).toEqual(["exceeds"]));

  test("what cannot be unpacked is unproven, a likely password is advice, and plain text is nothing", () => {
    expect(verdicts(base64(gzipSync(Buffer.alloc(20 * 2 ** 20))))).toEqual(["unproven"]);
    expect(verdicts(Array.from({ length: 12 }).reduce(base64, KEY))).toEqual(["unproven"]);
    expect(verdicts(`export DB_PASSWORD='${filler(20)}'`)).toEqual(["advice"]);
    expect(verdicts(`DB=postgres://app:${filler(20)}@db/app`)).toEqual(["advice"]);
    expect(verdicts(base64(gzipSync("#!/bin/sh\necho hello\n")))).toEqual([]);
  });
});
