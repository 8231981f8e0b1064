import { mean, percent } from "../base/numbers.js";
import { type Call, warn } from "../base/progress.js";
import { standardDeviation } from "../stats/correlation.js";

/** The last quarter of the steps so far is compared with the first, and each takes at least this many. */
const LEAST_WINDOW = 5;
/** A rise counts from this many standard errors. The check runs at every step, so a rise of two would often be chance. */
const CLEAR_RISE = 3;
const LENGTH_GROWTH = 1.2;
const REPETITION_GROWTH = 0.05;

type Sign = "reward" | "length" | "repetition";
type Step = Record<Sign, number>;

/** Plain JSON, so that it resumes with a run. */
export interface RewardWatch {
  steps: Step[];
  warnings: Partial<Record<Exclude<Sign, "reward">, string>>;
}

export const newWatch = (): RewardWatch => ({ steps: [], warnings: {} });

/** Warns, once for each, when length or repetition has risen together with the reward. */
export function watchStep(watch: RewardWatch, { reward, length, repetition }: Step, call: Call): void {
  const count = watch.steps.push({ reward, length, repetition });
  const window = Math.max(LEAST_WINDOW, Math.floor(count / 4));
  if (count < 2 * window) return;

  const change = (sign: Sign): { from: number; to: number; isClear: boolean } => {
    const values = watch.steps.map((step) => step[sign]);
    const [early, late] = [values.slice(0, window), values.slice(-window)];
    const error = Math.hypot(standardDeviation(early), standardDeviation(late)) / Math.sqrt(window - 1);
    return { from: mean(early), to: mean(late), isClear: mean(late) - mean(early) > CLEAR_RISE * error };
  };
  const [gain, longer, looping] = [change("reward"), change("length"), change("repetition")];
  if (!gain.isClear) return;
  const report = (sign: keyof RewardWatch["warnings"], what: string): void => {
    if (watch.warnings[sign]) return;
    const rise = `The reward rose from ${gain.from.toFixed(2)} to ${gain.to.toFixed(2)} while ${what}`;
    watch.warnings[sign] =
      `${rise}. It may pay for ${sign} and not for quality: read some replies, and audit the reward.`;
    warn(call, watch.warnings[sign]);
  };
  if (longer.isClear && longer.to > LENGTH_GROWTH * longer.from)
    report("length", `replies grew from ${longer.from.toFixed(1)} to ${longer.to.toFixed(1)} tokens`);
  if (looping.isClear && looping.to > looping.from + REPETITION_GROWTH)
    report("repetition", `repeated phrases grew from ${percent(looping.from)} to ${percent(looping.to)} of a reply`);
}
