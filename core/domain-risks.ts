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

/** Where anyone with an account can publish or post. Not a complete list. */
const UPLOAD_SITES = [
  "api.github.com",
  "bitbucket.org",
  "crates.io",
  "discord.com",
  "gist.github.com",
  "github.com",
  "gitlab.com",
  "ghcr.io",
  "hooks.slack.com",
  "huggingface.co",
  "pastebin.com",
  "rubygems.org",
  "uploads.github.com",
];

/** First labels that package registries and file stores use for their writable side. */
const UPLOAD_LABEL = /^(uploads?|registry(-\d+)?|s3|storage)\./;

const isAtOrBelow = (name: string, domain: string): boolean => name === domain || name.endsWith(`.${domain}`);

/** Whether a wildcard covers names that strangers can register. */
export function isOpenWildcard(pattern: string): boolean {
  if (!pattern.startsWith("*.")) return false;
  const suffix = pattern.slice(2);
  if (SHARED_HOSTING.some((domain) => isAtOrBelow(suffix, domain))) return true;
  // The suffix list is large, and most inputs have no wildcard.
  const { getPublicSuffix } = createRequire(import.meta.url)("tldts") as typeof import("tldts");
  const publicSuffix = getPublicSuffix(`any-name.${suffix}`, { allowPrivateDomains: true });
  return publicSuffix === null || publicSuffix.length >= suffix.length;
}

/** Whether a pattern covers a site that is known to take uploads, and so to be a way for data to leave. */
export function acceptsUploads(pattern: string): boolean {
  return (
    UPLOAD_LABEL.test(pattern) || UPLOAD_SITES.some((site) => [site, site.replace(/^[^.]+/, "*")].includes(pattern))
  );
}
