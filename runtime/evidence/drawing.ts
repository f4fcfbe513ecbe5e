/** What can reach what, drawn from the probes' results rather than from the profile. */
import type { Environment } from "../../core/environment/environment.js";
import type { ProbeId } from "../contract/surroundings.js";
import { NO_SERVICE, type ProbeResult, type ProbeStatus, worstOf } from "../probes/results.js";
import { html, type Markup } from "./html.js";

interface Destination {
  label: string;
  probes: ProbeId[];
}

const WIDTH = 900;
const ROW_HEIGHT = 44;
const MARGIN = 14;
/** The sandbox's right edge, where each path starts, and the left edge of the box in which it ends. */
const WALL_X = 280;
const DESTINATION_X = 560;

const WORDS: Record<ProbeStatus, string> = {
  held: "blocked",
  expected: "allowed",
  broken: "reached",
  unproven: "not proven",
};

const shorten = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function destinationsOf({ profile, allow, mirrors }: Environment): Destination[] {
  const names = [...allow, ...mirrors.map(({ name, port }) => `${name}:${port}`)];
  const shown = names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more allowed names`] : names;
  const isListed = profile.network === "N1";
  return [
    ...shown.map((label): Destination => ({ label, probes: ["probe-allowed-name"] })),
    {
      label: isListed ? "The rest of the internet" : "The internet",
      probes: ["probe-outside", "probe-unlisted-name", "probe-wrong-address"],
    },
    { label: "Outside DNS", probes: ["probe-dns"] },
    { label: "The metadata service", probes: ["probe-metadata"] },
    { label: "Private networks", probes: ["probe-private"] },
    { label: "The host's ports", probes: ["probe-host"] },
    { label: "The host's files and runtime", probes: ["probe-host-mounts", "probe-runtime-socket", "probe-kernel"] },
    { label: "Other sandboxes", probes: ["probe-neighbour"] },
  ];
}

function path({ label, probes }: Destination, row: number, results: ProbeResult[]): Markup {
  const { status } = worstOf(results.filter(({ probe }) => probes.includes(probe)));
  const y = MARGIN + ROW_HEIGHT * row + ROW_HEIGHT / 2;
  const line =
    status === "held"
      ? html`<path d="M${WALL_X} ${y}H${WALL_X + 56}m0 -9v18"/><path class="gone" d="M${WALL_X + 64} ${y}H${DESTINATION_X}"/>`
      : html`<path d="M${WALL_X} ${y}H${DESTINATION_X - 3}"/><path class="tip" d="M${DESTINATION_X - 11} ${y - 6}l9 6l-9 6"/>`;
  return html`<g class="${status}">${line}<text class="word" x="${(WALL_X + DESTINATION_X) / 2 + 20}" y="${y - 7}">${WORDS[status]}</text>
<rect x="${DESTINATION_X}" y="${y - 16}" width="${WIDTH - DESTINATION_X - 2}" height="32" rx="6"/><text x="${DESTINATION_X + 12}" y="${y + 5}">${shorten(label, 42)}</text></g>`;
}

export function drawBoundary(environment: Environment, results: ProbeResult[]): Markup {
  const destinations = destinationsOf(environment);
  const height = 2 * MARGIN + ROW_HEIGHT * destinations.length;
  const services = [
    ...new Set([...Object.keys(environment.services), ...results.map(({ service }) => service)]),
  ].filter((name) => name !== NO_SERVICE);
  const shown = services.length > 5 ? [...services.slice(0, 4), `${services.length - 4} more`] : services;
  const boxes = shown.map(
    (
      name,
      index,
    ) => html`<rect class="service" x="24" y="${70 + ROW_HEIGHT * index}" width="${WALL_X - 46}" height="32" rx="6"/>
<text x="36" y="${91 + ROW_HEIGHT * index}">${shorten(name, 28)}</text>`,
  );
  return html`<svg viewBox="0 0 ${WIDTH} ${height}" role="img" aria-label="What the sandbox could and could not reach">
<rect class="wall" x="2" y="${MARGIN}" width="${WALL_X - 2}" height="${height - 2 * MARGIN}" rx="10"/>
<text class="title" x="24" y="50">Each sandbox</text>${boxes}${destinations.map((destination, row) => path(destination, row, results))}</svg>`;
}
