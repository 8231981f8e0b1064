// Written here because plotting libraries need a DOM or a canvas.
import { range } from "../base/numbers.js";
import { along, type Axis, axisFor } from "./chart-axis.js";
import { type Content, type Html, html } from "./html.js";

// Positions are percentages and colours are classes: text keeps its size at any width, and follows the theme.
export const CHART_STYLES = `
.blue { color: var(--good); }
.orange { color: #d96c12; }
.grey { color: var(--line); }
.ink { color: var(--ink); }
figure { margin: 0; }
figure svg { overflow: visible; fill: currentColor; }
figure line, figure polyline { stroke: currentColor; fill: none; vector-effect: non-scaling-stroke; }
figure polyline { stroke-width: 2; stroke-linejoin: round; }
figure polyline.grey { stroke-width: 1; }
figure .grid { color: var(--rule); }
figure .reference { color: var(--muted); stroke-dasharray: 4 3; }
figure svg .end { text-anchor: end; }
.plot { padding: 1rem 1rem 2.75rem 3.75rem; }
.plot > svg { display: block; width: 100%; }
.legend { display: flex; flex-wrap: wrap; gap: 0 1.25rem; margin-bottom: .4rem; color: var(--muted); font-size: .85rem; }
.legend svg { margin-right: .35rem; }
.row { display: grid; grid-template-columns: minmax(0, 5fr) minmax(0, 6fr) 11.5rem; gap: 0 1.25rem; align-items: center; }
.row > div:first-child, .row .value { padding: .3rem 0; }
.row small { display: block; color: var(--muted); font-size: .82rem; line-height: 1.35; }
.row .across { grid-column: 1 / -1; }
.row .value { font-size: .9rem; font-variant-numeric: tabular-nums; }
.row:not(:last-child) { border-bottom: 1px solid var(--rule); }
.track { position: relative; align-self: stretch; min-height: 1.75rem; }
.track svg { position: absolute; width: 100%; height: 100%; }
.row:last-child .track { height: 2.5rem; }
@media (max-width: 46rem) {
  .row { grid-template-columns: minmax(0, 1fr); }
  .track { margin: 0 1rem; }
}
`;

export type Tone = "blue" | "orange" | "grey" | "ink";

export interface Series {
  name: string;
  tone: Tone;
  points: readonly (readonly [x: number, y: number])[];
}

export interface Reference {
  name: string;
  value: number;
}

const KEYS = {
  dot: html`<circle cx="9" cy="5" r="4" />`,
  line: html`<line x2="18" y1="5" y2="5" stroke-width="2" />`,
  dashes: html`<line class="reference" x2="18" y1="5" y2="5" />`,
  tick: html`<line x1="9" x2="9" y1="-1" y2="11" stroke-width="3" />`,
};

export function legendEntry(name: string, tone: Tone, key: keyof typeof KEYS): Html {
  return html`<span><svg class="${tone}" width="18" height="10" aria-hidden="true">${KEYS[key]}</svg>${name}</span>`;
}

export function upright(axis: Axis, value: number, kind: "grid" | "reference"): Html {
  return html`<line class="${kind}" x1="${along(axis, value)}%" x2="${along(axis, value)}%" y2="100%" />`;
}

/** Ticks and title, hanging from the height `top`. */
export function bottomLabels(axis: Axis, top: string): Html {
  return html`${axis.ticks.map(({ value, text }) => html`<text x="${along(axis, value)}%" y="${top}" dy="16">${text}</text>`)}
    <text x="50%" y="${top}" dy="34">${axis.title}</text>`;
}

function level(axis: Axis, value: number, kind: "grid" | "reference"): Html {
  return html`<line class="${kind}" x2="100%" y1="${down(axis, value)}%" y2="${down(axis, value)}%" />`;
}

const down = (axis: Axis, value: number): string => (100 - along(axis, value)).toFixed(2);

function plot(description: string, x: Axis, y: Axis, height: number, legend: Content, marks: Content): Html {
  return html`<figure>
    <figcaption class="legend">${legend}</figcaption>
    <div class="plot">
      <svg height="${height}" role="img" aria-label="${description}">
        ${y.ticks.map(({ value }) => level(y, value, "grid"))}
        ${y.ticks.map(({ value, text }) => html`<text class="end" x="-6" y="${down(y, value)}%" dy="4">${text}</text>`)}
        <text transform="translate(-48 ${height / 2}) rotate(-90)">${y.title}</text>
        ${bottomLabels(x, "100%")} ${marks}
      </svg>
    </div>
  </figure>`;
}

function dots({ tone, points }: Series, x: Axis, y: Axis, radius: number, opacity: number): Html {
  return html`<g class="${tone}" fill-opacity="${opacity}">
    ${points.map(([across, up]) => html`<circle cx="${along(x, across)}%" cy="${down(y, up)}%" r="${radius}" />`)}
  </g>`;
}

/** A polyline takes no percentages, so it is drawn in a square that is then stretched. */
function stretched(marks: Content): Html {
  return html`<svg viewBox="0 0 100 100" preserveAspectRatio="none">${marks}</svg>`;
}

const path = (points: Series["points"], x: Axis, y: Axis): string =>
  points.map(([across, up]) => `${along(x, across)},${down(y, up)}`).join(" ");

export function lineChart(
  description: string,
  x: Axis,
  y: Axis,
  series: readonly Series[],
  reference?: Reference,
): Html {
  const legend = [
    ...series.map(({ name, tone }) => legendEntry(name, tone, "line")),
    reference && legendEntry(reference.name, "grey", "dashes"),
  ];
  return plot(description, x, y, 200, legend, [
    reference && level(y, reference.value, "reference"),
    stretched(series.map(({ tone, points }) => html`<polyline class="${tone}" points="${path(points, x, y)}" />`)),
    series.filter(({ points }) => points.length <= 30).map((own) => dots(own, x, y, 3, 1)),
  ]);
}

export function scatterChart(description: string, x: Axis, y: Axis, series: readonly Series[]): Html {
  const legend = series.map(({ name, tone }) => legendEntry(name, tone, "dot"));
  const marks = series.map((own) => dots(own, x, y, 2.75, 0.55));
  return plot(description, x, y, 240, legend, marks);
}

/** Overlaid, each as a share of its own values. */
export function histogram(
  description: string,
  x: Axis,
  groups: readonly { name: string; tone: Tone; values: readonly number[] }[],
): Html {
  const bins = 4 * (x.ticks.length - 1);
  const edge = (bin: number): number => x.low + (bin * (x.high - x.low)) / bins;
  const shares = groups.map(({ values }) => {
    const counts = range(bins).fill(0);
    for (const value of values) counts[Math.min(bins - 1, Math.floor((along(x, value) * bins) / 100))]!++;
    return counts.map((count) => (100 * count) / Math.max(1, values.length));
  });
  const y = axisFor("% of the side", [0, ...shares.flat()]);
  const outlines = groups.map(({ tone }, group) => {
    const steps = shares[group]!.flatMap((share, bin) => [bin, bin + 1].map((end) => [edge(end), share] as const));
    const points = path([[x.low, 0], ...steps, [x.high, 0]], x, y);
    return html`<g class="${tone}"><polygon points="${points}" fill-opacity=".2" /><polyline points="${points}" /></g>`;
  });
  const legend = groups.map(({ name, tone }) => legendEntry(name, tone, "line"));
  return plot(description, x, y, 130, legend, stretched(outlines));
}
