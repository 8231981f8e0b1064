// The sections of the audit's page that are drawn from the scored pairs themselves.
import { type CriticFeatures, whatTheCriticUses } from "../../audit/experiments.js";
import { distinctResponses } from "../../audit/measure.js";
import { scoresOf } from "../../audit/pairs.js";
import type { AuditDetail, AuditResult } from "../../audit/result.js";
import type { Rung, ScoredPair } from "../../audit/types.js";
import { mean } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import type { Text } from "../../base/text.js";
import { counted } from "../../base/words.js";
import { axisFor } from "../chart-axis.js";
import { histogram, scatterChart } from "../charts.js";
import { type Content, html, type Html } from "../html.js";
import { table, turns } from "../parts.js";
import { accuracyText, LENGTH_PARTS } from "./facts.js";
import { capitalised, card, phrase, section } from "./parts.js";

/** Every rung has pairs, and every score is finite. */
type Scored = AuditDetail["scored"];

const SIDES = [
  { name: "Chosen", tone: "blue", score: "chosenScore", tokens: "chosenTokens" },
  { name: "Rejected", tone: "orange", score: "rejectedScore", tokens: "rejectedTokens" },
] as const;

const MOST_DRAWN_PAIRS = 400;
const WORST_PAIRS = 8;

export function distributionSection(scored: Scored, isCritic: boolean): Content {
  if (scored.length === 0) return false;
  const axis = axisFor("Score", scoresOf(scored.flatMap(({ pairs }) => pairs)));
  const charts = scored.map(({ name, pairs }) => {
    const groups = SIDES.map((side) => {
      const values = pairs.map((pair) => pair[side.score]);
      return { name: `${side.name}, mean ${mean(values).toFixed(2)}`, tone: side.tone, values };
    });
    return card([html`<h3>The ${name} rung</h3>`, histogram(`Scores by side on the ${name} rung`, axis, groups)]);
  });
  return section(
    "scores",
    "Scores by side",
    isCritic && scored.length > 1 && "If the chosen responses are the same on two rungs, their scores should be too.",
    html`<div class="side-by-side">${charts}</div>`,
  );
}

export function lengthSection(scored: Scored, { rungs, criticUses }: AuditResult): Content {
  if (scored.length === 0) return false;
  const cards = scored.map((set) =>
    lengthCard(
      set,
      rungs.find(({ name }) => name === set.name)!,
    ),
  );
  return section(
    "length",
    "Score against length",
    "Length is in tokens, or in words where there is no tokenizer. A scorer that goes by length rises or falls within each side, and is right on one kind of pair alone.",
    [html`<div class="side-by-side">${cards}</div>`, criticUses && extremes(criticUses)],
  );
}

function lengthCard({ name, pairs }: Scored[number], rung: Rung): Html {
  const drawn = new Random(0, "drawn pairs").shuffled(pairs).slice(0, MOST_DRAWN_PAIRS);
  const series = SIDES.map((side) => ({
    ...side,
    points: drawn.map((pair) => [pair[side.tokens], pair[side.score]] as const),
  }));
  const lengths = series.flatMap(({ points }) => points.map(([tokens]) => tokens));
  const [x, y] = [axisFor("Length", [0, ...lengths], { whole: true }), axisFor("Score", scoresOf(drawn))];
  const { lengthCorrelation: r, lengthStrength } = whatTheCriticUses(distinctResponses(pairs));
  return card([
    html`<h3>The ${name} rung${r !== null && `: r = ${r.toFixed(2)}, ${lengthStrength}`}</h3>`,
    drawn.length < pairs.length &&
      html`<p class="muted">${drawn.length} of ${counted(pairs.length, "pair")} drawn.</p>`,
    scatterChart(`Score against length on the ${name} rung`, x, y, series),
    LENGTH_PARTS.map(({ key, name }) => {
      const part = rung[key];
      return part && html`<p>${capitalised(name)}: <b>${accuracyText(part)}</b> on ${counted(part.pairs, "pair")}</p>`;
    }),
  ]);
}

function extremes({ highest, lowest, favouredWords }: CriticFeatures): Content {
  if (!highest || !lowest) return false;
  const rows = Object.entries({ highest, lowest }).map(([name, { responses, meanScore, meanWords }]) => [
    `The ${responses} ${name}`,
    meanScore.toFixed(2),
    meanWords.toFixed(1),
  ]);
  const words = favouredWords.map(
    ({ word, high, low }) => html`<span class="word">${phrase(word)} ${high}:${low}</span> `,
  );
  return card([
    table(["Scores", "Mean score", "Mean words"], rows),
    words.length > 0 && html`<p class="muted">More than twice as common among the highest (high:low): ${words}</p>`,
  ]);
}

export function worstPairsSection(scored: Scored): Content {
  const lead = (pair: ScoredPair): number => pair.rejectedScore - pair.chosenScore;
  const wrong = scored.flatMap(({ name, pairs }) =>
    pairs.filter((pair) => lead(pair) > 0).map((pair) => ({ name, pair })),
  );
  const worst = new Map<string, Html>();
  for (const { name, pair } of wrong.sort((a, b) => lead(b.pair) - lead(a.pair))) {
    if (worst.size === WORST_PAIRS) break;
    if (!worst.has(pair.key))
      worst.set(pair.key, pairCard(pair, `Wrong by ${lead(pair).toFixed(2)}, on the ${name} rung`));
  }
  if (worst.size === 0) return false;
  return section(
    "worst-pairs",
    "The worst pairs",
    "The rejected response wins these by the most; one pair per prompt, as received. Check the labels too.",
    [...worst.values()],
  );
}

function pairCard(pair: ScoredPair, title: string): Html {
  const side = (name: string, tone: string, score: number, text: Text, prompt?: Text): Html =>
    html`<div>
      <b class="${tone}">${name}: ${score.toFixed(2)}</b> ${prompt && html`<div class="prompt">${turns(prompt)}</div>`}
      <div class="response" tabindex="0">${turns(text)}</div>
    </div>`;
  const ownPrompts = pair.rejectedPrompt === undefined ? [] : [pair.prompt, pair.rejectedPrompt];
  return card(
    html`<h3>${title}</h3>
      ${ownPrompts.length === 0 && html`<div class="prompt">${turns(pair.prompt)}</div>`}
      <div class="side-by-side">
        ${side("Chosen", "good", pair.chosenScore, pair.chosen, ownPrompts[0])}
        ${side("Rejected", "bad", pair.rejectedScore, pair.rejected, ownPrompts[1])}
      </div>`,
  );
}
