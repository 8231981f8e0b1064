// `--debias length`: the loss sees score + term, where the term is what length alone says of the labels. The model has
// nothing to gain from length, and the term is never part of a score.
import { mean } from "../../base/numbers.js";
import { dot } from "../../base/vectors.js";
import { responseLength } from "../../data/text.js";
import type { PromptGroup } from "../../data/types.js";
import { standardDeviation } from "../../stats/correlation.js";
import { logisticRegression } from "../../stats/logistic-regression.js";
import { classWeights } from "../loss.js";

/** Keeps the term finite when length decides every label. */
const PENALTY = 0.1;
/** In the logarithm of a ratio of lengths: from "which is longer" to (a - b) / (a + b), which is tanh(ln(a / b) / 2). */
const RATIO_SCALES = [0.01, 0.1, 0.5, 2];
/** In standard deviations of the logarithm of length. */
const STEPS = [-1.5, -0.75, 0, 0.75, 1.5];

const logLengths = ({ responses }: PromptGroup): number[] => responses.map((text) => Math.log1p(responseLength(text)));

/** Odd in the ratio, so that the term does not depend on which response comes first. */
function pairFeatures(group: PromptGroup): number[][] {
  const lengths = logLengths(group);
  return group.pairs.map(({ chosen, rejected }) =>
    RATIO_SCALES.map((scale) => Math.tanh((lengths[chosen]! - lengths[rejected]!) / scale)),
  );
}

function ratedLengths(group: PromptGroup): number[] {
  const lengths = logLengths(group);
  return group.ratings.map(({ response }) => lengths[response]!);
}

/** Fits the term to `train`. The function that it returns puts the term into a prompt's margins and offsets. */
export function fitLengthTerm(train: readonly PromptGroup[]): <Group extends PromptGroup>(group: Group) => Group {
  const ofPairs = logisticRegression(
    train.flatMap(pairFeatures).map((features) => ({ features, target: 1 })),
    PENALTY,
  );

  const lengths = train.flatMap(ratedLengths);
  const [centre, deviation] = [mean(lengths), standardDeviation(lengths) || 1];
  const ratingFeatures = (length: number): number[] => [
    1,
    ...STEPS.map((step) => Math.tanh(2 * ((length - centre) / deviation - step))),
  ];
  const { good, bad } = classWeights(train);
  const ofRatings = logisticRegression(
    train
      .flatMap(({ ratings }) => ratings)
      .map(({ target }, i) => {
        const weight = good * target + bad * (1 - target);
        return { features: ratingFeatures(lengths[i]!), target: (good * target) / weight, weight };
      }),
    PENALTY,
  );

  return (group) => {
    const [pairs, rated] = [pairFeatures(group), ratedLengths(group)];
    return {
      ...group,
      pairs: group.pairs.map((pair, i) => ({ ...pair, margin: pair.margin - dot(ofPairs, pairs[i]!) })),
      ratings: group.ratings.map((rating, i) => ({ ...rating, offset: dot(ofRatings, ratingFeatures(rated[i]!)) })),
    };
  };
}
