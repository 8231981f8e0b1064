// A new head starts as a linear probe of the frozen model (LP-FT, Kumar and others, 2022). The adapter then refines
// features that already rank, where a random head would spend a short run on finding a direction.
import { mean, range, sum } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { dot } from "../../base/vectors.js";
import { standardDeviation } from "../../stats/correlation.js";
import { minimise } from "../../stats/minimise.js";
import { type EncodedGroup, judgementCount, regroup } from "../encoded-groups.js";
import { bradleyTerryLoss, type Objective } from "../loss.js";

/** The probe reads no more, so on large data it is a small part of the run. */
const MOST_RESPONSES = 2500;

export function probeSample(train: readonly EncodedGroup[], seed: number): EncodedGroup[] {
  const sample: EncodedGroup[] = [];
  let responses = 0;
  for (const group of new Random(seed, "head").shuffled(train)) {
    if (responses >= MOST_RESPONSES) break;
    sample.push(group);
    responses += group.examples.length;
  }
  return sample;
}

/**
 * Minimises the run's own loss over the head, with the prior w ~ N(0, 1 / (2 · width)) on standardised features. A
 * prompt counts for no more judgements than it has responses, since pairs that share responses are not independent.
 */
export function fitProbe(
  groups: readonly EncodedGroup[],
  features: Float32Array[],
  objective: Objective,
): Float32Array {
  const columns = range(features[0]!.length);
  const values = columns.map((i) => features.map((row) => row[i]!));
  const deviations = values.map((column) => standardDeviation(column) || Infinity);
  const means = values.map((column, i) => mean(column) / deviations[i]!);
  // The head has no bias. Leaving out the direction of the mean state centres the scores instead.
  const withoutMean = (vector: Float64Array): Float64Array => {
    const along = dot(vector, means) / (dot(means, means) || 1);
    return vector.map((value, i) => value - along * means[i]!);
  };
  const rows = regroup(
    groups,
    features.map((row) => withoutMean(Float64Array.from(row, (value, i) => value / deviations[i]!))),
  );

  const penalty = 2 * columns.length;
  const weights = minimise(new Float64Array(columns.length), (w) => {
    const gradient = w.map((value) => penalty * value);
    const losses = groups.map((group, g) => {
      const examples = Math.max(1, judgementCount(group) / group.examples.length);
      const own = bradleyTerryLoss(
        group,
        rows[g]!.map((row) => dot(row, w)),
        { ...objective, examples },
      );
      for (const [r, row] of rows[g]!.entries()) for (const i of columns) gradient[i]! += own.gradient[r]! * row[i]!;
      return own.loss;
    });
    return { loss: sum(losses) + (penalty * dot(w, w)) / 2, gradient };
  });
  return Float32Array.from(weights, (value, i) => value / deviations[i]!);
}
