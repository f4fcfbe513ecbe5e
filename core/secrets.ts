/** Formats that issuers give their credentials. The syntax is common to JavaScript and Perl, as probes use it too. */
export const CREDENTIAL_FORMATS: Readonly<Record<string, RegExp>> = {
  "an AWS access key": /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  "a GitHub token": /\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{22})/,
  "a GitLab token": /\bglpat-[\w-]{20}/,
  "a model provider's API key": /\bsk-(?:(?:ant|proj|or|svcacct|admin)-[\w-]{20}|[A-Za-z0-9]{32})/,
  "a Google API key": /\bAIza[\w-]{35}/,
  "a Hugging Face token": /\bhf_[A-Za-z0-9]{34}/,
  "a Slack token": /\bxox[abeprs]-[\w-]{10}/,
  "an npm token": /\bnpm_[A-Za-z0-9]{36}/,
  "a PyPI token": /\bpypi-AgE[\w-]{20}/,
  "a Pulumi access token": /\bpul-[0-9a-f]{40}/,
  "a private key": /-----BEGIN [A-Z ]{0,20}PRIVATE KEY/,
};

const SECRET_NAME =
  /(^|_)(SECRETS?|TOKEN|(PG)?PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)(_|$)/i;
const ABOUT_A_SECRET = /_(FILE|PATH|DIR|URL|NAME|LIMIT|COUNT|LENGTH|TTL|ENABLED)$/i;

const AWS_SECRET_KEY = /(aws_secret_access_key["']?\s{0,4}[=:]\s{0,4}["']?)[\w/+]{40}/i;
const AWS_SECRET_KEYS = new RegExp(AWS_SECRET_KEY, "gi");
const SOURCES = Object.values(CREDENTIAL_FORMATS).map(({ source }) => source);
const ANY_CREDENTIAL = new RegExp(`(?:${SOURCES.join("|")})[\\w-]*`, "g");

/** What kind of credential the text holds, never the credential itself. */
export function credentialIn(text: string): string | undefined {
  if (AWS_SECRET_KEY.test(text)) return "an AWS secret key";
  return Object.entries(CREDENTIAL_FORMATS).find(([, format]) => format.test(text))?.[0];
}

/** Whether a variable's name says that its value is a secret. */
export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name) && !ABOUT_A_SECRET.test(name);
}

/** Whether `NAME=value` has a long, random-looking secret of no known format. A task's own may be harmless. */
export function looksSecret(assignment: string): boolean {
  const [, name = "", value = ""] = /^(\w{1,200})=(.*)$/s.exec(assignment) ?? [];
  const candidate = isSecretName(name) ? value : (/:\/\/[^\s:/@]{0,200}:([^\s/@]{1,200})@/.exec(value)?.[1] ?? "");
  return /^\S{16,}$/.test(candidate) && /\d/.test(candidate) && /[a-z]/i.test(candidate);
}

/** Text with the credentials that it holds, and the given values, taken out. */
export function redact(text: string, secrets: readonly string[] = []): string {
  let result = secrets.reduce((rest, secret) => (secret ? rest.replaceAll(secret, "[secret]") : rest), text);
  result = result.replace(/-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^"]*?(-----END [A-Z ]+-----|(?=")|$)/g, "[secret]");
  return result.replace(ANY_CREDENTIAL, "[secret]").replace(AWS_SECRET_KEYS, "$1[secret]");
}
