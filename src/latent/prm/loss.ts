import { mean, sum } from "../../base/numbers.js";
import { logSumExp, sigmoid, softplus } from "../../stats/logistic.js";

export const LOSSES = ["bce", "mse", "pairwise", "listwise"] as const;
export type LossName = (typeof LOSSES)[number];

export const isRanking = (loss: LossName): boolean => loss === "pairwise" || loss === "listwise";

export interface Objective {
  loss: LossName;
  /** What a right and a wrong answer weigh, in `bce` and `mse`. Both are 1 by default. */
  classWeights?: { right: number; wrong: number };
}

interface Loss {
  loss: number;
  /** dL/d(logit), in the order of the logits. */
  gradients: number[];
}

/** Weights under which right and wrong answers count the same in all, and 1 on average. */
export function balancingWeights(labels: readonly number[]): Objective["classWeights"] {
  const share = mean(labels);
  return share > 0 && share < 1 ? { right: 0.5 / share, wrong: 0.5 / (1 - share) } : undefined;
}

/** The number of terms that the loss of these groups is a mean of. */
export const termCount = (loss: LossName, groups: readonly (readonly unknown[])[]): number =>
  isRanking(loss) ? groups.length : groups.flat().length;

/** A group is the nodes of one question and level. The loss is a mean over nodes, or for a ranking loss over groups. */
export function lossOf(objective: Objective, logits: ArrayLike<number>, groups: readonly (readonly number[])[]): Loss {
  const all = Array.from(logits);
  let end = 0;
  const parts = groups.map((labels) => groupLoss(objective, all.slice(end, (end += labels.length)), labels));
  const count = termCount(objective.loss, groups);
  return {
    loss: sum(parts.map(({ loss }) => loss)) / count,
    gradients: parts.flatMap(({ gradients }) => gradients.map((gradient) => gradient / count)),
  };
}

function groupLoss({ loss, classWeights }: Objective, xs: number[], ys: readonly number[]): Loss {
  if (loss === "pairwise") return pairwise(xs, ys);
  if (loss === "listwise") return listwise(xs, ys);
  const { right, wrong } = classWeights ?? { right: 1, wrong: 1 };
  const terms = xs.map((x, i) => {
    // A label y stands for y right answers and 1 - y wrong ones, and each part gets its own weight.
    const weight = right * ys[i]! + wrong * (1 - ys[i]!);
    const [value, gradient] = (loss === "bce" ? crossEntropy : squaredError)(x, (right * ys[i]!) / weight);
    return { value: weight * value, gradient: weight * gradient };
  });
  return { loss: sum(terms.map(({ value }) => value)), gradients: terms.map(({ gradient }) => gradient) };
}

/** L = -y ln σ(x) - (1 - y) ln(1 - σ(x)). */
function crossEntropy(x: number, y: number): [loss: number, gradient: number] {
  return [softplus(x) - y * x, sigmoid(x) - y];
}

/** L = (σ(x) - y)². */
function squaredError(x: number, y: number): [loss: number, gradient: number] {
  const p = sigmoid(x);
  return [(p - y) ** 2, 2 * (p - y) * p * (1 - p)];
}

/** L = the mean of -ln σ(x_i - x_j) over the pairs with y_i > y_j. There must be one. */
function pairwise(xs: number[], ys: readonly number[]): Loss {
  const gradients = xs.map(() => 0);
  let [loss, pairs] = [0, 0];
  for (const [i, better] of xs.entries()) {
    for (const [j, worse] of xs.entries()) {
      if (ys[i]! <= ys[j]!) continue;
      pairs++;
      loss += softplus(worse - better);
      gradients[i]! -= sigmoid(worse - better);
      gradients[j]! += sigmoid(worse - better);
    }
  }
  return { loss: loss / pairs, gradients: gradients.map((gradient) => gradient / pairs) };
}

/** L = -Σ y_i ln softmax(x)_i. */
function listwise(xs: number[], ys: readonly number[]): Loss {
  const logTotal = logSumExp(xs);
  const mass = sum(ys);
  return {
    loss: sum(xs.map((x, i) => ys[i]! * (logTotal - x))),
    gradients: xs.map((x, i) => mass * Math.exp(x - logTotal) - ys[i]!),
  };
}
