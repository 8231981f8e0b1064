import { readMetrics } from "../training/metrics-log.js";
import type { CurvePoint } from "./result.js";

/** Live and fixed accuracy by step, from the metrics of the run that wrote `folder`. */
export async function readCurve(folder: string): Promise<CurvePoint[]> {
  const points = new Map<number, CurvePoint>();
  const asNumber = (value: unknown): number | undefined => (typeof value === "number" ? value : undefined);
  for (const { step, split, accuracy, d_acc: live = accuracy, d_acc_smoothed: smoothed } of await readMetrics(folder)) {
    if (split === "validation" || typeof step !== "number" || asNumber(live) === undefined) continue;
    const values =
      split === "eval" ? { fixed: asNumber(accuracy) } : { live: asNumber(live), smoothed: asNumber(smoothed) };
    points.set(step, { ...points.get(step), step, ...values });
  }
  return [...points.values()].sort((a, b) => a.step - b.step);
}
