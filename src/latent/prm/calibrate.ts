import type { Labelled } from "../../stats/auc.js";
import { type Calibration, risingFit } from "../../stats/calibration.js";
import { UNCALIBRATED } from "./model.js";

/** Platt scaling for each level's logits. A level whose labels are all equal takes the fit of all levels together. */
export function calibrateLevels(levels: readonly (readonly Labelled[])[]): Calibration[] {
  const overall = risingFit(levels.flat()) ?? UNCALIBRATED;
  return levels.map((items) => risingFit(items) ?? overall);
}
