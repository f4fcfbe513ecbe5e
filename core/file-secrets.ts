/** Which of an image's files hold a credential, and which of those are only part of a package. */
import { credentialsIn } from "./secrets.js";

/** Where package managers install. */
const PACKAGES =
  /^\/(usr\/(local\/)?(share|include|libexec|lib(32|64)?|go)|lib(64)?|nix\/store)\/|\/((site|dist)-packages|node_modules|gems|pkg\/mod|\.cargo\/registry|\.rustup|conda\/pkgs|lib\/(python|pypy)[\d.]+|lib\/(ruby|perl5)|vendor)\//;
const SAMPLE_FOLDERS =
  /[/_-](tests?|testing|test[_-]?data|t|spec|fixtures?|examples?|samples?|demos?|docs?|man|dummyserver|vectors)[/_]/i;
const SAMPLE_FILES =
  /\/(test[^/]*|[^/]*[._-](test|spec)s?\.\w+|examples?[^/]*|README[^/]*|CHANGE[^/]*|METADATA|PKG-INFO|[^/]*\.(md|rst|pod|ri|html))$/i;
/** Debian's packages make these as they are installed. They identify the sandbox, and open nothing. */
const MADE_BY_PACKAGES = /^\/etc\/(ssh\/ssh_host_\w+_key|ssl\/private\/ssl-cert-snakeoil\.key)$/;
/** Debian's Chromium and Go publish these. */
const PUBLISHED = /^\/etc\/chromium\.d\/apikeys$|\/src\/crypto\/x509\/platform_root_key\.pem$/;
/** As documentation writes a credential. */
const PLACEHOLDER = /EXAMPLE|(.)\1{7}|abcdefgh|12345678/i;

/** A program that reads keys has their first line too, with no key after it. */
const PEM_BODY = /^-----BEGIN [A-Z0-9 ]+-----(?:\\[rn]|[\s"',+\\])*(?:[A-Za-z0-9+/]{16}|Proc-Type|Version|Comment)/;
const PEM_START_LENGTH = 200;

/** Files in which a credential has no format of its own, by the end of their path. */
const CREDENTIAL_FILES: Readonly<Record<string, RegExp>> = {
  "/.aws/credentials": /aws_(secret_access_key|session_token)\s*=\s*\S/i,
  "/.cargo/credentials.toml": /token\s*=/,
  "/.docker/config.json": /"(auth|identitytoken)"\s*:\s*"[^"]/,
  "/.git-credentials": /:\/\/[^/\s]+@/,
  "/.git/config": /:\/\/[^/\s:]+:[^/\s]+@/,
  "/.kube/config": /(token|client-key-data|password)"?:\s*\S/,
  "/.netrc": /\bpassword\s+\S/,
  "/.npmrc": /_(authToken|auth|password)\s*=\s*[^\s$]/,
  "/.pgpass": /:\S/,
  "/.pypirc": /password\s*[=:]\s*\S/,
  "/application_default_credentials.json": /refresh_token|private_key/,
  "/gh/hosts.yml": /oauth_token:\s*\S/,
  "/pip.conf": /:\/\/[^/\s:]+:[^/\s$]+@/,
};

/** Compiled programs, and a package's other binary files, are full of what only looks like a key. */
export function isWorthReading(path: string, start: Buffer): boolean {
  return start.toString("latin1", 0, 4) !== "\x7fELF" && !(PACKAGES.test(path) && start.includes(0));
}

export function isPackageSample(path: string): boolean {
  const top = PACKAGES.exec(path);
  const within = top ? path.slice(top.index + top[0].length - 1) : "";
  return (
    MADE_BY_PACKAGES.test(path) || PUBLISHED.test(path) || SAMPLE_FOLDERS.test(within) || SAMPLE_FILES.test(within)
  );
}

/** What kind of credential some of a file's text holds. */
export function credentialInFile(path: string, text: string): string | undefined {
  for (const { kind, secret, index } of credentialsIn(text)) {
    if (secret.startsWith("-----") && !PEM_BODY.test(text.slice(index, index + PEM_START_LENGTH))) continue;
    if (PACKAGES.test(path) && !secret.startsWith("-----") && PLACEHOLDER.test(secret)) continue;
    return kind;
  }
  const isLogin = Object.entries(CREDENTIAL_FILES).some(([ending, sign]) => path.endsWith(ending) && sign.test(text));
  return isLogin ? "a login" : undefined;
}
