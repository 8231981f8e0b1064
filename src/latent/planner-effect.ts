import { mean, sum } from "../base/numbers.js";
import { type Interval, studentQuantile } from "../stats/intervals.js";
import { isLeaf, lineage } from "./labels.js";
import type { LatentNode } from "./types.js";

/** The share of the variance among a question's leaves that their planner explains, beyond chance. It can be below 0. */
export interface PlannerEffect {
  share: number;
  /** Null with fewer than three questions. */
  interval: Interval | null;
  /** Mixed questions with several planners, one of which has several leaves. */
  questions: number;
}

function leafLabelsByPlanner(nodes: readonly LatentNode[]): number[][] {
  const groups = new Map<number, number[]>();
  for (const leaf of nodes.filter(isLeaf)) {
    const planner = lineage(nodes, leaf)[0]!.id;
    if (leaf.label !== null) groups.set(planner, [...(groups.get(planner) ?? []), leaf.label]);
  }
  return [...groups.values()];
}

function squaredDeviations(values: readonly number[]): number {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2));
}

/**
 * ε² = 1 - Σw / Σe over questions, where w is the sum of squares within planners and e = total · (n - k) / (n - 1) is
 * its expectation if the n leaves were dealt to the k planners at random.
 */
export class PlannerVariance {
  readonly #sums = { questions: 0, w: 0, e: 0, ww: 0, we: 0, ee: 0 };

  add(nodes: readonly LatentNode[]): void {
    const groups = leafLabelsByPlanner(nodes);
    const leaves = groups.flat();
    if (groups.length < 2 || groups.length === leaves.length) return;
    const w = sum(groups.map(squaredDeviations));
    const e = (squaredDeviations(leaves) * (leaves.length - groups.length)) / (leaves.length - 1);
    const sums = this.#sums;
    sums.questions++;
    sums.w += w;
    sums.e += e;
    sums.ww += w * w;
    sums.we += w * e;
    sums.ee += e * e;
  }

  result(): PlannerEffect | null {
    const { questions, w, e, ww, we, ee } = this.#sums;
    if (e === 0) return null;
    const [left, share] = [w / e, 1 - w / e];
    if (questions < 3) return { share, interval: null, questions };
    // The standard error of a ratio of sums, with questions as the independent units.
    const residuals = Math.max(0, ww - 2 * left * we + left * left * ee);
    // One imagined dissenting question is added, so that a few that happen to agree prove nothing.
    const variance = (residuals * questions) / (questions - 1) + (ee / e) ** 2;
    const reach = (studentQuantile(questions - 1) * Math.sqrt(variance)) / e;
    return { share, interval: [share - reach, Math.min(1, share + reach)], questions };
  }
}
