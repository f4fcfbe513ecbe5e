/** Installs the locked packages one by one, into a folder of their own. */
import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

export const ROOT = new URL("../../", import.meta.url);
const STORE = new URL(".check-packages/", ROOT);
export const STORE_MANIFEST = new URL("package.json", STORE);
/** Written once npm has finished, so that an install that was cut short is made again. */
const INSTALLED = new URL("installed.json", STORE);

/** What a compose file needs. They are installed together, since each call of npm takes a second or two. */
const ALWAYS = ["commander", "ipaddr.js", "sucrase", "yaml"];

/** @param {URL} file */
const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

const { dependencies, devDependencies } = readJson(new URL("package.json", ROOT));
/** @type {Record<string, string>} */
const VERSIONS = { ...dependencies, ...devDependencies };
const LOCK = new URL("package-lock.json", ROOT);

/**
 * npm takes each version and its checksum from the lock file, and leaves out the packages that nothing here needs.
 * @param {string} name
 */
function install(name) {
  /** @type {Record<string, string>} */
  const installed = existsSync(INSTALLED) ? readJson(INSTALLED) : {};
  if (installed[name] === VERSIONS[name]) return;
  // The providers' SDKs would otherwise bring a Pulumi SDK of their own choice.
  const peers = /pulumi/.test(name) ? ["@pulumi/pulumi"] : [];
  const names = [...ALWAYS, ...Object.keys(installed), ...peers, name].filter((one) => one in VERSIONS);
  const wanted = Object.fromEntries(names.map((one) => [one, VERSIONS[one]]));

  mkdirSync(STORE, { recursive: true });
  writeFileSync(STORE_MANIFEST, JSON.stringify({ private: true, dependencies: wanted }));
  copyFileSync(LOCK, new URL("package-lock.json", STORE));
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"];
  // Standard output is the report's.
  const { status } = spawnSync("npm", ["install", ...flags], { cwd: STORE, stdio: ["ignore", "ignore", "inherit"] });
  if (status !== 0) throw new Error(`npm could not install ${name}; check that it is on PATH and reaches its registry`);
  writeFileSync(INSTALLED, JSON.stringify(wanted));
}

/**
 * Installs the package that a specifier leads into. False if it is none of the project's.
 * @param {string} specifier
 */
export function provide(specifier) {
  const name = Object.keys(VERSIONS).find((one) => specifier === one || specifier.startsWith(`${one}/`));
  if (name !== undefined) install(name);
  return name !== undefined;
}
