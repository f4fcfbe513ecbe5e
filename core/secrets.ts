/** Each of these starts a word. A pattern covers the whole secret, or all but a tail of letters, digits, `_` and `-`. */
const TOKENS: Readonly<Record<string, RegExp>> = {
  "an AWS access key": /(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b/,
  "an Amazon Bedrock API key": /(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{100,}={0,2}/,
  "a GitHub token": /gh[pousr]_\w{36}|github_pat_\w{22}|ghs_\d{1,20}_[\w.-]{30,}/,
  "a GitLab token": /gl(?:pat|dt|rt|ptt|oas)-[\w.-]{20,}/,
  "a model provider's API key":
    /sk-(?:(?:ant|proj|or|svcacct|admin|None)-[\w-]{20}|[A-Za-z0-9]{32})|(?:gsk_|xai-|pplx-|csk-)[A-Za-z0-9]{40}|r8_[A-Za-z0-9]{37}|(?:nvapi-|tgp_v1_)[\w-]{40}/,
  "a Google API key": /AIza[\w-]{35}/,
  "a Google OAuth credential": /ya29\.[\w.-]{50,}|GOCSPX-[\w-]{28}/,
  "an Azure key": /(?:AccountKey|SharedAccessKey)=[A-Za-z0-9+/]{43,}={0,2}|[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{26}/,
  "an Azure client secret": /[\w~.-]{3}\dQ~[\w~.-]{31,}/,
  "a Hugging Face token": /hf_[A-Za-z0-9]{34}/,
  "a Weights & Biases key": /wandb_v1_\w{40}/,
  "a Slack token": /(?:xox[abeoprs]|xapp)-[\w-]{10}/,
  "a Slack webhook": /hooks\.slack\.com\/services\/T\w{1,40}\/B\w{1,40}\/\w{8}/,
  "an npm token": /npm_\w{36}/,
  "a PyPI token": /pypi-AgE[\w-]{20}/,
  "a Docker Hub token": /dckr_[op]at_[\w-]{27}/,
  "a Pulumi access token": /pul-[0-9a-f]{40}/,
  "a Stripe key": /[rs]k_(?:live|test)_[A-Za-z0-9]{24}/,
  "a SendGrid key": /SG\.[\w-]{22}\.[\w-]{43}/,
  "a Shopify token": /shp(?:at|ca|pa|ss)_[A-Za-z0-9]{32}/,
  "a Linear key": /lin_api_\w{32}/,
  "a Notion token": /ntn_[A-Za-z0-9]{46}/,
  "a Figma token": /figd_[\w-]{40}/,
  "a Grafana token": /glc_[A-Za-z0-9+/]{32,}={0,2}|glsa_[A-Za-z0-9]{32}_/,
  "a 1Password token": /ops_ey[A-Za-z0-9+/]{100,}={0,2}/,
  "a Vault token": /hv[bsr]\.[\w-]{90}|hvs\.[A-Za-z0-9]{24}/,
  "a Vercel token": /vc[aikpr]_[A-Za-z0-9]{20}/,
  "a Databricks token": /dapi[0-9A-Fa-f]{32}/,
  "a Cloudflare token": /cf(?:k|ut|at)_[A-Za-z0-9]{48}/,
  "a DigitalOcean token": /do[opr]_v1_[0-9a-f]{64}/,
  "a Tailscale key": /tskey-[a-z]{2,20}-\w{8,40}-\w{16}/,
};
const WORD_START = "(?<![A-Za-z0-9])";

const OTHER_FORMATS: Readonly<Record<string, RegExp>> = {
  "a Proxmox API token": /@[\w.-]{1,64}![\w.-]{1,64}[=:][0-9a-f]{8}-[0-9a-f-]{27}/,
  "a JSON Web Token": /(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16}/,
  "a private key": /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY|AGE-SECRET-KEY-1[A-Z0-9]{58}/,
};

/** Formats that issuers give their credentials. The syntax is common to JavaScript and Perl, as probes use it too. */
export const CREDENTIAL_FORMATS: Readonly<Record<string, RegExp>> = {
  ...Object.fromEntries(
    Object.entries(TOKENS).map(([kind, { source }]) => [kind, new RegExp(`${WORD_START}(?:${source})`)]),
  ),
  ...OTHER_FORMATS,
};

const SECRET_NAME =
  /(^|_)(SECRETS?|TOKEN|(PG)?PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)(_|$)/i;
/** `_KEY` alone is also the name of public keys, such as GPG_KEY in Python's images. */
const PROVIDER_KEY_NAME =
  /(^|_)((OPENAI|OPENROUTER|ANTHROPIC|GEMINI|GROQ|MISTRAL|AZURE|AWS|HF|WANDB)_KEY|(GH|GITHUB|GITLAB)_PAT)$/i;
const ABOUT_A_SECRET = /_(FILE|PATH|DIR|URL|NAME|LIMIT|COUNT|LENGTH|TTL|ENABLED)$/i;

const AWS_SECRET_KEY = /(aws_secret_access_key["']?\s{0,4}[=:]\s{0,4}["']?)[\w/+]{40}/i;
const AWS_SECRET_KEYS = new RegExp(AWS_SECRET_KEY, "gi");
const anyOf = (formats: Readonly<Record<string, RegExp>>): string =>
  Object.values(formats)
    .map(({ source }) => source)
    .join("|");
const ANY_CREDENTIAL = new RegExp(`(?:${WORD_START}(?:${anyOf(TOKENS)})|${anyOf(OTHER_FORMATS)})[\\w-]*`, "g");

/** What kind of credential the text holds, never the credential itself. */
export function credentialIn(text: string): string | undefined {
  if (AWS_SECRET_KEY.test(text)) return "an AWS secret key";
  if (text.search(ANY_CREDENTIAL) < 0) return undefined;
  return Object.entries(CREDENTIAL_FORMATS).find(([, format]) => format.test(text))?.[0];
}

/** Each credential in the text, with where it starts. The caller must not pass one on. */
export function* credentialsIn(text: string): Generator<{ kind: string; secret: string; index: number }> {
  for (const { 0: secret, index } of text.matchAll(AWS_SECRET_KEYS)) yield { kind: "an AWS secret key", secret, index };
  for (const { 0: secret, index } of text.matchAll(ANY_CREDENTIAL))
    yield { kind: credentialIn(secret) ?? "a credential", secret, index };
}

/** Whether a variable's name says that its value is a secret. */
export function isSecretName(name: string): boolean {
  return (SECRET_NAME.test(name) || PROVIDER_KEY_NAME.test(name)) && !ABOUT_A_SECRET.test(name);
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
  result = result.replace(/-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[^"]*?(-----END [A-Z0-9 ]+-----|(?=")|$)/g, "[secret]");
  return result.replace(ANY_CREDENTIAL, "[secret]").replace(AWS_SECRET_KEYS, "$1[secret]");
}
