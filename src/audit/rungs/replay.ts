// Rung 1: does the scorer give what was recorded for the same pairs?
import { largest, percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { pearson } from "../../stats/correlation.js";
import { decimal } from "../evidence.js";
import { type Found, LOAD_REMEDY, loadFault } from "../findings.js";
import type { Recorded, RecordedPair } from "../inputs/recorded-types.js";
import { dropBetween, measure, type Measured } from "../measure.js";
import { capPrompts, scoresOf, withScores } from "../pairs.js";
import type { AuditResult } from "../result.js";
import type { Scoring } from "../scoring.js";
import type { Pooling } from "../subjects/subject.js";

export const LEAST_CORRELATION = 0.5;
export const FEWEST_SCORES = 20;
const POOLINGS: Pooling[] = ["last-non-pad", "last", "mean"];
/** Another pooling is tried on so many prompts, and is named if its scores correlate so well. */
const [TRIAL_PROMPTS, FITTING_CORRELATION] = [12, 0.8];

interface Replay {
  set: Measured;
  figures: NonNullable<AuditResult["replay"]>;
  finding?: Found;
}

/** Undefined if no pair has two different sides. */
export async function replay(scoring: Scoring, recorded: Recorded, label: string): Promise<Replay | undefined> {
  const { subject, context } = scoring;
  const { pairs } = recorded;
  const saved = scoresOf(pairs);
  const before = measure("replay", label, await withScores(pairs, saved, context), context);
  if (!before) return undefined;

  const attempt = async (keepMarkers: boolean): Promise<Replay> => {
    const scores = await scoreAgain(scoring, pairs, keepMarkers);
    const set = measure("replay", label, await withScores(pairs, scores, context), context)!;
    const differences = scores.map((score, i) => Math.abs(score - saved[i]!));
    const correlation = pearson(saved, scores);
    const figures = {
      recorded: before.figures,
      replayed: set.figures,
      correlation,
      largestDifference: largest(differences),
    };
    const cause = recorded.exact
      ? beyondTolerance(scoring, saved, differences, recorded.exact.isRounded)
      : unlikeTheLog(before, set, correlation, scoring);
    return {
      set,
      figures,
      finding: cause === undefined ? undefined : loadFault(`${cause} ${beforeAndNow(before, set)}`),
    };
  };

  // A log holds the texts that were scored, so a scorer of unknown training is first given them as they are.
  const isUnknown = subject.markers === "unknown";
  const first = await attempt(isUnknown || scoring.keepMarkers);
  if (!first.finding) {
    if (isUnknown && before.figures.markerBaseline !== 0.5) scoring.keepMarkers = true;
    return first;
  }
  const cleaned = isUnknown ? await attempt(false) : first;
  if (!cleaned.finding) return cleaned;

  const fit = await fittingPooling(scoring, pairs, isUnknown || scoring.keepMarkers);
  if (fit === undefined) return first;
  const remedy = fit.pooling ? `Read the score where training did: give --pooling ${fit.pooling}.` : LOAD_REMEDY;
  const finding = loadFault(`${first.finding.evidence} ${fit.evidence}`, remedy);
  return { ...first, finding: { ...finding, retry: fit.pooling && { pooling: fit.pooling } } };
}

async function scoreAgain(
  scoring: Scoring,
  pairs: readonly RecordedPair[],
  keepMarkers: boolean,
  pooling?: Pooling,
): Promise<number[]> {
  const { checkpoint } = scoring.subject;
  if (!checkpoint) return scoring.rows(scoring.examples(pairs, keepMarkers));
  if (pairs.every(({ ids }) => ids))
    return scoring.ids(pairs.flatMap(({ ids }) => ids!.map((stored) => checkpoint.fromIds(stored, pooling))));
  const rows = scoring.examples(pairs, keepMarkers);
  return scoring.ids(await scoring.encodeAll(rows, (row) => checkpoint.encode(row, pooling)));
}

function beyondTolerance(
  scoring: Scoring,
  saved: number[],
  differences: number[],
  wereRounded: boolean,
): string | undefined {
  const tolerance = scoring.tolerance(saved, wereRounded);
  const beyond = differences.filter((difference) => difference > tolerance).length;
  // Among hundreds of rounded scores, a few lie far out by chance.
  const excused = wereRounded || scoring.subject.isRounded ? saved.length / 50 : 0;
  if (beyond <= excused) return undefined;
  const share = `${beyond} of ${counted(saved.length, "saved score")}`;
  return `${share} do not come out again: they differ by up to ${decimal(largest(differences))}, and rounding explains ${decimal(tolerance)}.`;
}

/** Logged scores came from older weights, so they need only be alike. */
function unlikeTheLog(before: Measured, now: Measured, r: number | null, { context }: Scoring): string | undefined {
  const saved = scoresOf(before.pairs);
  const canCorrelate = saved.length >= FEWEST_SCORES && saved.some((score) => score !== saved[0]);
  const alike = r === null ? "are all equal now" : `correlate with the recorded ones at r = ${decimal(r)}`;
  const isUnlike = (canCorrelate && (r ?? 0) < LEAST_CORRELATION) || dropBetween(before, now, context.seed).counts;
  return isUnlike ? `The very same texts score otherwise than was recorded: their scores ${alike}.` : undefined;
}

function beforeAndNow({ figures: was, label }: Measured, { figures: is }: Measured): string {
  return (
    `On ${label}, accuracy was ${percent(was.accuracy)} and is ${percent(is.accuracy)}; the mean scores of chosen and ` +
    `rejected were ${decimal(was.meanChosen)} and ${decimal(was.meanRejected)}, and are ${decimal(is.meanChosen)} and ${decimal(is.meanRejected)}.`
  );
}

/** Undefined if the pooling cannot be changed. */
async function fittingPooling(
  scoring: Scoring,
  all: readonly RecordedPair[],
  keepMarkers: boolean,
): Promise<{ pooling?: Pooling; evidence: string } | undefined> {
  const { checkpoint } = scoring.subject;
  if (!checkpoint) return undefined;
  const pairs = capPrompts(all, TRIAL_PROMPTS, scoring.context.seed);
  const trials: { pooling: Pooling; r: number }[] = [];
  // The present pooling goes first, so that it wins a tie.
  for (const pooling of new Set([checkpoint.pooling, ...POOLINGS]))
    trials.push({ pooling, r: pearson(scoresOf(pairs), await scoreAgain(scoring, pairs, keepMarkers, pooling)) ?? 0 });
  const { pooling, r } = trials.sort((a, b) => b.r - a.r)[0]!;
  if (pooling === checkpoint.pooling || r < FITTING_CORRELATION)
    return { evidence: "No other pooling fits the record." };
  return {
    pooling,
    evidence: `With "${pooling}" pooling in place of "${checkpoint.pooling}" they fit, at r = ${decimal(r)}.`,
  };
}
