import { createRequire } from "node:module";

/** Hosts that give names to anyone, where the Public Suffix List leaves out some or all of the levels. */
const SHARED_HOSTING = [
  "aliyuncs.com",
  "amazonaws.com",
  "azure.com",
  "azureedge.net",
  "backblazeb2.com",
  "cloudflarestorage.com",
  "digitaloceanspaces.com",
  "fastly.net",
  "googleapis.com",
  "googleusercontent.com",
  "nip.io",
  "run.app",
  "sslip.io",
  "substack.com",
  "tumblr.com",
  "wasabisys.com",
  "windows.net",
  "wordpress.com",
  "workers.dev",
];

/** Domains whose first level is their owner's, with strangers' names further down. Not a complete list. */
const ABOVE_SHARED_HOSTING = [
  "cloudflare.net",
  "github.dev",
  "linode.com",
  "linodeobjects.com",
  "linodeusercontent.com",
  "oraclecloud.com",
  "ovh.net",
  "salesforce.com",
  "scw.cloud",
];

/** Where anyone with an account can publish or post. Not a complete list: any site may take uploads. */
const UPLOAD_SITES = [
  "api.github.com",
  "bitbucket.org",
  "discord.com",
  "gist.github.com",
  "github.com",
  "gitlab.com",
  "hooks.slack.com",
  "pastebin.com",
  "uploads.github.com",
];

/** First labels that file stores use for their writable side. */
const UPLOAD_LABEL = /^(uploads?|s3|storage)\./;

const isAtOrBelow = (name: string, domain: string): boolean => name === domain || name.endsWith(`.${domain}`);

/** Whether a wildcard covers names that strangers can register. */
export function isOpenWildcard(pattern: string): boolean {
  const [, stars, suffix] = /^(\*\*?)\.(.*)$/.exec(pattern) ?? [];
  if (suffix === undefined) return false;
  if (stars === "**" && ABOVE_SHARED_HOSTING.includes(suffix)) return true;
  if (SHARED_HOSTING.some((domain) => isAtOrBelow(suffix, domain))) return true;
  // The suffix list is large, and most inputs have no wildcard.
  const { getPublicSuffix } = createRequire(import.meta.url)("tldts") as typeof import("tldts");
  const publicSuffix = getPublicSuffix(`any-name.${suffix}`, { allowPrivateDomains: true });
  return publicSuffix === null || publicSuffix.length >= suffix.length;
}

/** Whether a pattern covers a site that is known to take uploads, and so to be a way for data to leave. */
export function acceptsUploads(pattern: string): boolean {
  const isCovered = (site: string): boolean =>
    pattern.startsWith("**.") ? site.endsWith(pattern.slice(2)) : [site, site.replace(/^[^.]+/, "*")].includes(pattern);
  return UPLOAD_LABEL.test(pattern) || UPLOAD_SITES.some(isCovered);
}
