import { html, type Markup } from "./html.js";

export const STYLE: Markup = html`
:root { color-scheme: light dark; --ink: #1c2330; --quiet: #5a6475; --line: #d8dde6; --paper: #fff; --panel: #f5f7fa;
  --held: #17703a; --expected: #1d5bbf; --unproven: #8f5b00; --broken: #b9212b; }
@media (prefers-color-scheme: dark) { :root { --ink: #e5e9f0; --quiet: #9aa5b8; --line: #374050; --paper: #14181f; --panel: #1d232d;
  --held: #5fd08a; --expected: #82b1ff; --unproven: #f0b44c; --broken: #ff858b; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 920px; margin: 0 auto; padding: 28px 20px 60px; }
h1 { font-size: 24px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 32px 0 8px; }
p, ul, pre { margin: 6px 0; }
code, pre { font: 13px ui-monospace, monospace; overflow-wrap: anywhere; white-space: pre-wrap; }
table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { text-align: left; vertical-align: top; padding: 6px 14px 6px 0; border-bottom: 1px solid var(--line); }
td { overflow-wrap: anywhere; min-width: 7em; }
time { font-variant-numeric: tabular-nums; color: var(--quiet); }
th, dt, .quiet { color: var(--quiet); font-weight: 500; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 20px; margin: 16px 0 0; }
dd { margin: 0; overflow-wrap: anywhere; }
.held { --tone: var(--held); } .expected { --tone: var(--expected); } .broken, .exceeds { --tone: var(--broken); }
.unproven, .excepted { --tone: var(--unproven); } .advice { --tone: var(--quiet); }
.verdict { border-left: 5px solid var(--tone); background: var(--panel); border-radius: 6px; padding: 12px 18px; margin-top: 16px; overflow-wrap: anywhere; }
.verdict strong { color: var(--tone); font-size: 20px; display: block; }
.badge { color: var(--tone); border: 1px solid; border-radius: 20px; padding: 0 9px; font-size: 13px; font-weight: 600; white-space: nowrap; }
svg { width: 100%; height: auto; } svg text { fill: var(--ink); font-size: 14px; } svg .title { font-weight: 600; font-size: 16px; }
svg rect { fill: var(--panel); stroke: var(--tone, var(--line)); } svg .service { fill: var(--paper); }
svg .wall { stroke: var(--ink); stroke-width: 2.5; } svg .held rect { stroke: var(--line); }
svg path { fill: none; stroke: var(--tone); stroke-width: 2.5; } svg .unproven path:not(.tip) { stroke-dasharray: 7 5; }
svg .gone { stroke: var(--line); stroke-width: 1.5; stroke-dasharray: 2 5; }
svg .word { fill: var(--tone); font-size: 12px; font-weight: 600; text-anchor: middle; }
`;
