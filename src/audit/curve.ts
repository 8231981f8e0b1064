import { join } from "node:path";
import { exists, isObject, readTextFile } from "../formats/files.js";
import type { CurvePoint } from "./types.js";

/** Live and fixed accuracy by step, from the metrics of the run that wrote `folder`. */
export async function readCurve(folder: string): Promise<CurvePoint[]> {
  const file = join(folder, "metrics.jsonl");
  const points = new Map<number, CurvePoint>();
  const asNumber = (value: unknown): number | undefined => (typeof value === "number" ? value : undefined);
  for (const line of (await exists(file)) ? (await readTextFile(file)).split("\n") : []) {
    const { step, split, accuracy, d_acc: live = accuracy, d_acc_smoothed: smoothed } = parseLine(line);
    if (typeof step !== "number" || asNumber(live) === undefined) continue;
    const values =
      split === "eval" ? { fixed: asNumber(accuracy) } : { live: asNumber(live), smoothed: asNumber(smoothed) };
    points.set(step, { ...points.get(step), step, ...values });
  }
  return [...points.values()].sort((a, b) => a.step - b.step);
}

function parseLine(line: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(line);
    return isObject(value) ? value : {};
  } catch {
    return {}; // A kill can tear the last line.
  }
}
