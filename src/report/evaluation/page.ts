import { describePlace } from "../../base/errors.js";
import { percent, range } from "../../base/numbers.js";
import { type Difference, type ScorerFigures, worstFirst } from "../../reward/evaluation/figures.js";
import type { Mistake } from "../../reward/evaluation/mistakes.js";
import type { SliceFigures } from "../../reward/evaluation/slices.js";
import type { Evaluation } from "../../reward/metrics.js";
import { card, CHANCE, section } from "../audit/parts.js";
import { SHARE_AXIS } from "../chart-axis.js";
import { intervalChart, type IntervalRow } from "../chart-intervals.js";
import { CHART_STYLES, lineChart, type Series } from "../charts.js";
import { between } from "../figures.js";
import { type Content, type Html, html } from "../html.js";
import type { Page } from "../page.js";
import { factCards, table, turns } from "../parts.js";
import {
  baselineFacts,
  benchmarkFact,
  benchmarkTable,
  costOf,
  differenceLine,
  furtherFacts,
  metricName,
  MOST_SLICES,
  sizeOf,
  span,
  type Table,
  thresholdTable,
  verdictOf,
} from "./facts.js";

// The page runs no script, so a checked radio button hides the mistakes of other groups.
const hidesOthers = (slice: number): string => `.mistakes:has([value="${slice}"]:checked) .mistake:not(.in-${slice})`;

const STYLES = `
article + article { margin-top: 3rem; padding-top: 1.5rem; border-top: 3px solid var(--rule); }
section table { width: 100%; }
.side-by-side { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); gap: 0 1rem; }
.prompt { margin: .5rem 0; padding: .1rem .75rem; border-radius: 6px; background: var(--page); }
.mistake { font-size: .9rem; }
.mistake div + .text { margin-top: 0; }
fieldset { display: flex; flex-wrap: wrap; gap: .4rem; min-width: 0; margin: 0; padding: 0; border: 0; }
fieldset label { padding: .35rem .8rem .35rem .5rem; border: 1px solid var(--line); border-radius: 1.1rem; cursor: pointer; }
fieldset label:has(:checked) { border-color: var(--good); background: var(--card); }
${range(MOST_SLICES).map(hidesOthers).join(",\n")} { display: none; }
`;

export interface EvaluationDetail {
  figures: ScorerFigures;
  mistakes: Mistake[];
}

export function evaluationPage(
  details: readonly EvaluationDetail[],
  differences: readonly Difference[],
  by?: string,
): Page {
  const results = details.map(({ figures }) => figures);
  const body = html`<p class="muted">rewardtree eval reward</p>
    ${results.length > 1 && comparison(results, differences)}
    ${details.map((detail, index) => article(detail, index, by))}`;
  const title = `Evaluation of ${[...new Set(results.map(({ scorer }) => scorer))].join(", ")}`;
  return { title, styles: CHART_STYLES + STYLES, body };
}

const tableOf = ([headings, ...rows]: Table): Html => table(headings, rows);
const shareAxis = (title: string): typeof SHARE_AXIS & { title: string } => ({ ...SHARE_AXIS, title });

function accuracyChart(rows: readonly (readonly [label: Content, figures: SliceFigures | Evaluation])[]): Html {
  const row = ([label, figures]: (typeof rows)[number]): IntervalRow => {
    const { accuracy, interval, lengthBaseline, wordCountBaseline } = figures;
    if (accuracy === null) return { label: html`${label}<small>${sizeOf(figures)}, with nothing to compare</small>` };
    const baseline = Math.max(lengthBaseline!, wordCountBaseline ?? 0);
    const text = html`<b>${percent(accuracy)}</b> (${span(interval!)})`;
    return {
      label: html`${label}<small>${sizeOf(figures)}; baseline ${percent(baseline)}</small>`,
      estimate: {
        value: accuracy,
        interval: interval!,
        baseline,
        text,
        tone: "blue",
      },
    };
  };
  const axis = shareAxis([...new Set(rows.map(([, figures]) => metricName(figures)))].join(" or "));
  return intervalChart({ axis, rows: rows.map(row), references: [CHANCE], baseline: "Strongest baseline" });
}

function comparison(results: readonly ScorerFigures[], differences: readonly Difference[]): Html {
  const rows = results.map(
    (own, index) =>
      [
        html`<a href="#result-${index}">${own.scorer} on ${own.data}</a
          ><small>Per row: ${costOf(own.costPerRow)}</small>`,
        own,
      ] as const,
  );
  return html`<article id="comparison">
    <h1>Comparison</h1>
    ${card(accuracyChart(rows))} ${differences.map((difference) => html`<p>${differenceLine(difference)}</p>`)}
  </article>`;
}

function article({ figures, mistakes }: EvaluationDetail, index: number, by?: string): Html {
  const { scorer, data, accuracy, interval, benchmark, groups } = figures;
  const all = worstFirst(groups);
  const slices = all.slice(0, MOST_SLICES);
  const facts = [
    ...(benchmark ? [benchmarkFact(benchmark)] : []),
    { name: metricName(figures), value: percent(accuracy), note: `${between(interval)}, on ${sizeOf(figures)}` },
    ...baselineFacts(figures),
    ...furtherFacts(figures),
  ];
  const order =
    all.length > slices.length ? `The worst ${slices.length} of ${all.length} groups.` : "The worst group comes first.";
  const chart = accuracyChart(slices.map(([value, own]) => [html`<bdi>${value}</bdi>`, own]));
  return html`<article id="result-${index}">
    <h1>${scorer}</h1>
    <p>On ${data}. <b>${verdictOf(figures)}</b></p>
    ${factCards(facts)}
    ${benchmark && section(`benchmark-${index}`, benchmark.name, "By the benchmark's own rule.", card(tableOf(benchmarkTable(benchmark))))}
    ${groups && section(`groups-${index}`, `By ${by}`, order, card(chart))} ${ratingSection(figures, index)}
    ${mistakeSection(
      mistakes,
      slices.map(([value]) => value),
      index,
    )}
  </article>`;
}

function ratingSection({ calibration, thresholds }: ScorerFigures, index: number): Content {
  if (!calibration || !thresholds) return false;
  const reliability: Series[] = [
    {
      name: "Ratings, by tenth of probability",
      tone: "blue",
      points: calibration.bins.map((bin) => [bin.probability, bin.rating]),
    },
    { name: "Perfect calibration", tone: "grey", points: [0, 1].map((end) => [end, end]) },
  ];
  const cuts: Series[] = [
    { name: "Precision", tone: "blue", points: thresholds.map((cut) => [cut.keptShare, cut.precision]) },
    { name: "Recall", tone: "orange", points: thresholds.map((cut) => [cut.keptShare, cut.recall]) },
  ];
  return section(
    `ratings-${index}`,
    "Calibration and thresholds",
    "Precision is the share of kept responses that are good, and recall the share of good ones that are kept.",
    html`<div class="side-by-side">
        ${card(lineChart("Mean rating against probability", shareAxis("Probability"), shareAxis("Mean rating"), reliability))}
        ${card(lineChart("Precision and recall against the share kept", shareAxis("Responses kept"), shareAxis("Share"), cuts))}
      </div>
      ${card(tableOf(thresholdTable(thresholds)))}`,
  );
}

function mistakeSection(mistakes: readonly Mistake[], slices: readonly string[], index: number): Html {
  const choice = (name: string, value: number | "all", count: number): Html =>
    html`<label
      ><input type="radio" name="group-${index}" value="${value}" ${value === "all" && "checked"} /> <bdi>${name}</bdi>
      <span class="muted">${count}</span></label
    >`;
  const choices = slices.map((name, slice) =>
    choice(name, slice, mistakes.filter((own) => own.slices.includes(name)).length),
  );
  return section(
    `mistakes-${index}`,
    "The worst mistakes",
    mistakes.length > 0 ? "The most confident come first. Check the labels too." : "There are none.",
    mistakes.length > 0 &&
      html`<div class="mistakes">
        ${slices.length > 0 && html`<fieldset aria-label="Group">${choice("All", "all", mistakes.length)} ${choices}</fieldset>`}
        ${mistakes.map((mistake) => mistakeCard(mistake, slices))}
      </div>`,
  );
}

const LABELS = { chosen: "Chosen", rejected: "Rejected", good: "Rated good", bad: "Rated bad" };

function mistakeCard({ at, slices, prompt, responses }: Mistake, shown: readonly string[]): Html {
  const side = ({ text, label, score, probability }: Mistake["responses"][number]): Html =>
    html`<div class="response">
      <b class="${label === "chosen" || label === "good" ? "good" : "bad"}">${LABELS[label]}</b>
      <span class="muted"
        >${score !== undefined && `score ${score.toFixed(2)}`}${probability !== undefined && `, probability ${percent(probability)}`}</span
      >
      ${turns(text)}
    </div>`;
  return html`<div class="card mistake ${slices.map((name) => `in-${shown.indexOf(name)}`).join(" ")}">
    <small class="muted">${slices.map((name) => html`<bdi>${name}</bdi> · `)}${describePlace(at)}</small>
    <div class="prompt">${turns(prompt)}</div>
    <div class="side-by-side">${responses.map(side)}</div>
  </div>`;
}
