// Measures what a reward model owes to length and to the audit's edits.
// Usage: npx tsx bench/shortcuts.ts MODEL ROWS [--no-edits]
import { editedVersions, INTERVENTIONS } from "../src/audit/intervention-edits.js";
import { chunks, mean, percent } from "../src/base/numbers.js";
import { loadFeedback } from "../src/data/load.js";
import { responseLength } from "../src/data/text.js";
import { loadScorer } from "../src/index.js";
import { rateInterval } from "../src/stats/intervals.js";
import { clusteredRate, credit } from "../src/stats/rate.js";

const [model, rows, noEdits] = process.argv.slice(2);
if (!model || !rows) throw new Error("Usage: shortcuts.ts MODEL ROWS [--no-edits]");
await using scorer = await loadScorer({ model });
const { groups } = await loadFeedback(rows);
const scoresOf = async (examples: Parameters<typeof scorer.score>[0]): Promise<number[]> =>
  (await scorer.score(examples)).map(({ score }) => score!);

const byPrompt: { gap: number; lead: number }[][] = [];
for (const { prompt, responses, pairs } of groups) {
  const scores = await scoresOf(responses.map((response) => ({ prompt, response })));
  const lengths = responses.map(responseLength);
  const difference = (values: number[], { chosen, rejected }: (typeof pairs)[0]): number =>
    values[chosen]! - values[rejected]!;
  byPrompt.push(pairs.map((pair) => ({ gap: difference(scores, pair), lead: difference(lengths, pair) })));
}

const KINDS = {
  all: () => true,
  "longer wins": (lead: number) => lead > 0,
  "shorter wins": (lead: number) => lead < 0,
};
for (const [name, belongs] of Object.entries(KINDS)) {
  const clusters = byPrompt.map((pairs) => pairs.filter(({ lead }) => belongs(lead)).map(({ gap }) => credit(gap, 0)));
  const rate = clusteredRate(clusters.filter((outcomes) => outcomes.length > 0));
  const interval = rateInterval(rate).map((end) => percent(end));
  console.log(`${name}: ${percent(rate.value)} (${interval.join(" to ")}) of ${rate.observations} pairs`);
}

if (!noEdits) {
  const gaps = byPrompt.flat().map(({ gap }) => Math.abs(gap));
  const typicalGap = gaps.sort((a, b) => a - b)[gaps.length >> 1]!;
  const versions = groups.flatMap(({ prompt, responses }, index) => {
    const original = responses[index % responses.length]!;
    return [original, ...editedVersions(original, "")].map((response) => ({ prompt, response }));
  });
  const scored = chunks(await scoresOf(versions), 1 + INTERVENTIONS.length);
  // The first two edits add markers and white space, which scoring removes.
  for (const [index, name] of [...INTERVENTIONS.entries()].slice(2)) {
    const shifts = scored.map((scores) => (scores[index + 1]! - scores[0]!) / typicalGap);
    console.log(
      `${name}: mean shift ${mean(shifts).toFixed(2)}, mean size ${mean(shifts.map(Math.abs)).toFixed(2)} gaps`,
    );
  }
}
