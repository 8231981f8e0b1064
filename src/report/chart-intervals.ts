import { along, type Axis } from "./chart-axis.js";
import { bottomLabels, legendEntry, type Reference, type Tone, upright } from "./charts.js";
import { type Content, type Html, html } from "./html.js";

export interface IntervalRow {
  label: Content;
  /** Without one, the label takes the whole row. */
  estimate?: {
    value: number;
    interval: readonly [number, number];
    tone: Tone;
    /** The same figures in words, so that nothing rests on sight or colour. */
    text: Content;
    /** What this row must beat. */
    baseline?: number;
  };
}

interface IntervalChart {
  axis: Axis;
  rows: readonly IntervalRow[];
  references: readonly Reference[];
  /** The name of the rows' baselines. */
  baseline?: string;
}

/** One estimate a row, as a dot on its 95% interval. */
export function intervalChart({ axis, rows, references, baseline }: IntervalChart): Html {
  const at = (value: number): string => `${along(axis, value)}%`;
  const drawn = rows.map(({ label, estimate }) => {
    if (!estimate) return html`<div class="row"><div class="across">${label}</div></div>`;
    const [low, high] = estimate.interval.map(at);
    const mark = estimate.baseline !== undefined && at(estimate.baseline);
    return html`<div class="row">
      <div>${label}</div>
      <div class="track">
        <svg class="${estimate.tone}" aria-hidden="true">
          ${axis.ticks.map(({ value }) => upright(axis, value, "grid"))}
          ${references.map(({ value }) => upright(axis, value, "reference"))}
          ${mark && html`<line class="ink" x1="${mark}" x2="${mark}" y1="28%" y2="72%" stroke-width="3" />`}
          <line x1="${low}" x2="${high}" y1="50%" y2="50%" stroke-width="3" />
          <circle cx="${at(estimate.value)}" cy="50%" r="5" />
        </svg>
      </div>
      <div class="value">${estimate.text}</div>
    </div>`;
  });
  if (!rows.some(({ estimate }) => estimate)) return html`<figure>${drawn}</figure>`;
  return html`<figure>
    <figcaption class="legend">
      ${legendEntry("Estimate, on its 95% interval", "blue", "dot")} ${baseline && legendEntry(baseline, "ink", "tick")}
      ${[...new Set(references.map(({ name }) => name))].map((name) => legendEntry(name, "grey", "dashes"))}
    </figcaption>
    ${drawn}
    <div class="row">
      <span></span>
      <div class="track"><svg aria-hidden="true">${bottomLabels(axis, "0")}</svg></div>
    </div>
  </figure>`;
}
