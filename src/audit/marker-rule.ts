import type { Finding } from "../base/finding.js";
import { percent } from "../base/numbers.js";
import { clusterDifference, clustersOf } from "../stats/cluster-bootstrap.js";
import { accuracyOn, decimal, inPoints, withInterval } from "./evidence.js";
import { fault } from "./findings.js";
import { dropBetween, meanGap, measure, type Measured } from "./measure.js";
import type { Scoring } from "./scoring.js";
import type { ScoredPair } from "./types.js";

/** Markers that supply this share of the gap between the sides are a leak, even if accuracy survives without them. */
const LEAKED_SHARE = 0.25;

const REMEDY =
  "Remove end markers and trailing white space from both sides, and train again. rewardtree does so unless it is given --keep-markers.";

export const markersTell = ({ figures }: Measured): boolean => Math.abs(figures.markerBaseline - 0.5) > 0.1 + 1e-12;

const describeBaseline = ({ figures: { markerBaseline } }: Measured): string =>
  `The end marker alone picks the better side in ${percent(Math.max(markerBaseline, 1 - markerBaseline))} of pairs.`;

interface Located {
  set: Measured;
  finding: Finding;
}

/** Scores one rung both as received and cleaned: the last that has markers, where memory cannot stand in for them. */
export async function checkMarkers(scoring: Scoring, sets: readonly Measured[]): Promise<Located | undefined> {
  const { context, keepMarkers, subject } = scoring;
  const set = sets.findLast(markersTell);
  if (!set || subject.markers === "cleaned") return undefined;
  const other = measure(set.name, set.label, await scoring.pairs(set.pairs, !keepMarkers), context);
  if (!other) return undefined;
  const [received, cleaned] = keepMarkers ? [set, other] : [other, set];

  const drop = dropBetween(received, cleaned, context.seed);
  const gap = ({ chosenScore, rejectedScore }: ScoredPair): number => chosenScore - rejectedScore;
  const lost = clusterDifference(clustersOf(received.pairs, gap), clustersOf(cleaned.pairs, gap), context.seed);
  const hasSignal = received.figures.interval[0] > 0.5 && meanGap(received) > 0;
  const leansOnMarkers = hasSignal && lost.interval[0] > 0 && lost.value >= LEAKED_SHARE * meanGap(received);

  const { accuracy, interval, lengthBaseline, lengthRule } = cleaned.figures;
  const figures =
    `${describeBaseline(set)} Accuracy is ${accuracyOn(received)} as received, and ${withInterval(accuracy, interval)} with ` +
    `the markers removed. The mean gap between the sides goes from ${decimal(meanGap(received))} to ${decimal(meanGap(cleaned))}.`;
  const byLength = `Picking the ${lengthRule} response gets ${percent(lengthBaseline)}`;
  if (drop.counts) {
    const rest =
      interval[0] > 0.5 && interval[0] <= lengthBaseline ? ` ${byLength}, which may be all that is left.` : "";
    const evidence = `The scorer reads the end marker, and loses ${inPoints(drop)} without it. ${figures}${rest}`;
    return { set, finding: fault("MARKER_LEAK", evidence, REMEDY) };
  }
  if (leansOnMarkers) {
    const evidence =
      `The scorer reads the end marker, which supplies ${percent(lost.value / meanGap(received))} of the gap between the ` +
      `sides. ${figures} Accuracy hides the leak, since something else also tells the sides apart. ${byLength}.`;
    return { set, finding: fault("MARKER_LEAK", evidence, REMEDY) };
  }
  const evidence = `Nothing shows that the scorer leans on the end marker. ${figures}`;
  return {
    set,
    finding: { id: "MARKER_NOT_USED", severity: "info", evidence, remedy: "Clean both sides all the same." },
  };
}

/** With only recorded scores, a leak shows where the markers of training are gone from the test. */
export function checkRecordedMarkers([first, ...later]: readonly Measured[], seed: number): Located | undefined {
  if (!first || !markersTell(first)) return undefined;
  const set = later.find((other) => !markersTell(other) && dropBetween(first, other, seed).counts);
  if (set) {
    const evidence =
      `${describeBaseline(first)} Accuracy is ${accuracyOn(first)}, where the marker tells the sides apart, and ` +
      `${accuracyOn(set)}, where it does not.`;
    return { set, finding: fault("MARKER_LEAK", evidence, REMEDY) };
  }
  const evidence = `${describeBaseline(first)} Recorded scores alone cannot show whether the scorer reads it.`;
  const remedy = "Give the model or its endpoint, or give --test-scores of the same pairs with the markers removed.";
  return { set: first, finding: { id: "MARKER_NOT_TESTED", severity: "warning", evidence, remedy } };
}
