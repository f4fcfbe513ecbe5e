export const MIB = 2 ** 20;

const SECONDS: Record<string, number> = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600, d: 86_400 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ns|us|ms|s|m|h|d)/g;

/** Seconds in a duration such as `90s`, `1h30m` or `2d`; undefined if it is not one. */
export function parseDuration(text: string): number | undefined {
  if (text === "" || text.length > 64 || text.replace(DURATION_PART, "") !== "") return undefined;
  let seconds = 0;
  for (const [, amount, unit = ""] of text.matchAll(DURATION_PART)) seconds += Number(amount) * (SECONDS[unit] ?? 0);
  return seconds;
}

/** Bytes in a size such as `512m`, `2GiB` or `1024`; undefined if it is not one. Units are powers of 1024, as in Docker. */
export function parseBytes(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i.exec(text);
  if (!match) return undefined;
  const power = match[2] ? "kmgt".indexOf(match[2].toLowerCase()) + 1 : 0;
  return Math.round(Number(match[1]) * 1024 ** power);
}

const SCALES = new Map(
  Object.entries({ "": 1, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: MIB, Gi: 2 ** 30, Ti: 2 ** 40 }),
);

/** The amount of a Kubernetes quantity such as `500m` or `2Gi`; undefined if it is not one. */
export function parseQuantity(quantity: unknown): number | undefined {
  const [, digits, unit = "?"] = /^([\d.]+(?:e\d+)?)([A-Za-z]*)$/.exec(String(quantity)) ?? [];
  const amount = unit === "m" ? Number(digits) / 1000 : Number(digits) * Number(SCALES.get(unit));
  return Number.isNaN(amount) ? undefined : amount;
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** The largest unit only: `45s`, `12m`, `3h`, `2d`. */
export function formatDuration(seconds: number): string {
  const unit = ["d", "h", "m"].find((candidate) => seconds >= 2 * (SECONDS[candidate] ?? 1)) ?? "s";
  return `${Math.round(seconds / (SECONDS[unit] ?? 1))}${unit}`;
}
