import { mean } from "../../base/numbers.js";
import type { Labelled } from "../../stats/auc.js";
import { type Calibration, plattScaling } from "../../stats/calibration.js";
import { UNCALIBRATED } from "./model.js";

/** The least change in log-odds over one standard deviation of the logits. */
const LEAST_SLOPE = 0.01;

/** Platt scaling for each level's logits. A level whose labels are all equal takes the fit of all levels together. */
export function calibrateLevels(levels: readonly (readonly Labelled[])[]): Calibration[] {
  const overall = risingFit(levels.flat()) ?? UNCALIBRATED;
  return levels.map((items) => risingFit(items) ?? overall);
}

/** Calibration must not change the ranking. Where the best fit falls, this one stays near the base rate and rises. */
function risingFit(items: readonly Labelled[]): Calibration | undefined {
  const fit = plattScaling(items);
  if (!fit) return undefined;
  const centre = mean(items.map(({ score }) => score));
  const deviation = Math.sqrt(mean(items.map(({ score }) => (score - centre) ** 2)));
  const scale = LEAST_SLOPE / (deviation > 1e-6 ? deviation : 1);
  if (fit.scale >= scale) return fit;
  const flat = plattScaling(items.map(({ target }) => ({ score: 0, target })))!;
  return { scale, offset: flat.offset - scale * centre };
}
