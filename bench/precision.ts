// What rounding the weights costs. Usage: npx tsx bench/precision.ts MODEL DATA [PROMPTS]
import { mean, sum } from "../src/base/numbers.js";
import { loadScorer } from "../src/index.js";
import { loadFeedback } from "../src/data/load.js";
import { evaluateScores } from "../src/reward/metrics.js";

const [model, data, prompts] = process.argv.slice(2);
if (!model || !data) throw new Error("Usage: precision.ts MODEL DATA [PROMPTS]");
const groups = (await loadFeedback(data)).groups.slice(0, prompts ? Number(prompts) : undefined);
const rows = groups.flatMap(({ prompt, responses }) => responses.map((response) => ({ prompt, response })));

async function scoresAt(precision: "q8" | "f32"): Promise<number[][]> {
  await using scorer = await loadScorer({ model: model!, precision });
  const scores = (await scorer.score(rows)).map(({ score }) => score);
  return groups.map(({ responses }) => scores.splice(0, responses.length));
}

function centred(values: number[]): number[] {
  const centre = mean(values);
  return values.map((value) => value - centre);
}

function correlation(a: number[], b: number[]): number {
  const [x, y] = [centred(a), centred(b)];
  const dot = (p: number[], q: number[]): number => sum(p.map((value, i) => value * q[i]!));
  return dot(x, y) / Math.sqrt(dot(x, x) * dot(y, y));
}

const gaps = (scores: number[][]): number[] =>
  groups.flatMap(({ pairs }, g) => pairs.map(({ chosen, rejected }) => scores[g]![chosen]! - scores[g]![rejected]!));

const [exact, rounded] = [await scoresAt("f32"), await scoresAt("q8")];
const [exactGaps, roundedGaps] = [gaps(exact), gaps(rounded)];
const errors = exact.flatMap((scores, g) => scores.map((score, i) => Math.abs(score - rounded[g]![i]!)));
console.log({
  responses: rows.length,
  pairs: exactGaps.length,
  scoreCorrelation: correlation(exact.flat(), rounded.flat()),
  pairsFlipped: exactGaps.filter((gap, i) => Math.sign(gap) !== Math.sign(roundedGaps[i]!)).length,
  meanError: mean(errors),
  meanGapError: mean(exactGaps.map((gap, i) => Math.abs(gap - roundedGaps[i]!))),
  meanAbsoluteGap: mean(exactGaps.map(Math.abs)),
  accuracy: { f32: evaluateScores(groups, exact).accuracy, q8: evaluateScores(groups, rounded).accuracy },
});
