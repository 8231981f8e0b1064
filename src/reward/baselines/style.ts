// Accuracy with length and Markdown controlled for.
import { Random } from "../../base/random.js";
import type { Text } from "../../base/text.js";
import { responseLength, responseText } from "../../data/text.js";
import type { PromptGroup } from "../../data/types.js";
import { balancedRate, type Compared } from "../../stats/balanced-rate.js";
import { credit, type Rate } from "../../stats/rate.js";

interface Style {
  length: number;
  markdown: number;
}

/** Bold text, headings, list items, code fences and rows of tables. */
const MARKDOWN = /\*\*[^*\n]{1,200}\*\*|^[ \t]{0,8}(?:#{1,6} |[-*+•] |\d{1,3}[.)] |```|\|)/gm;
/** Pairs are alike if the ratios of their lengths lie between the same two of these. */
const LENGTH_RATIOS = [1, 1.25, 2];
const RIVALS_PER_RATING = 50;

const styleOf = (response: Text): Style => ({
  length: responseLength(response),
  markdown: responseText(response).match(MARKDOWN)?.length ?? 0,
});

/** Swapping the two responses keeps the stratum and changes the side. */
function contrast(better: Style, worse: Style): Pick<Compared, "stratum" | "side"> {
  const [longer, richer] = [Math.sign(better.length - worse.length), Math.sign(better.markdown - worse.markdown)];
  const ratio = Math.max(better.length, worse.length) / Math.min(better.length, worse.length);
  const side = longer || richer;
  return { stratum: `${LENGTH_RATIOS.filter((least) => ratio > least).length} ${side * richer}`, side };
}

/** `credits[g][p]` is the outcome of `groups[g].pairs[p]`. */
export function styleControlledAccuracy(
  groups: readonly PromptGroup[],
  credits: readonly (readonly number[])[],
): Rate | undefined {
  const compared = groups.flatMap(({ responses, pairs }, g) => {
    const styles = responses.map(styleOf);
    return pairs.map(({ chosen, rejected }, p) => ({
      ...contrast(styles[chosen]!, styles[rejected]!),
      outcome: credits[g]![p]!,
      clusters: [g],
    }));
  });
  return balancedRate(compared, groups.length);
}

/** AUC compares every two ratings that differ. On large data, each meets a seeded sample of the lower ones. */
export function styleControlledAuc(
  groups: readonly PromptGroup[],
  scores: readonly ArrayLike<number>[],
): Rate | undefined {
  const rated = groups
    .flatMap(({ responses, ratings }, g) =>
      ratings.map(({ response, target }) => ({
        g,
        target,
        score: scores[g]![response]!,
        ...styleOf(responses[response]!),
      })),
    )
    .sort((a, b) => a.target - b.target);
  const random = new Random(0, "rivals");
  const most = rated.length <= 500 ? Infinity : Math.min(RIVALS_PER_RATING, Math.ceil(500_000 / rated.length));
  let lower = 0;
  const compared = rated.flatMap((own) => {
    while (rated[lower]!.target < own.target) lower++;
    return Array.from({ length: Math.min(lower, most) }, (_, index) => {
      const rival = rated[lower <= most ? index : random.below(lower)]!;
      return { ...contrast(own, rival), outcome: credit(own.score, rival.score), clusters: [own.g, rival.g] };
    });
  });
  const rate = balancedRate(compared, groups.length);
  return rate && { ...rate, observations: Math.min(rate.observations, rated.length) };
}
