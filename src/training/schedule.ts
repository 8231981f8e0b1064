/** What the rate does after its warm-up. Both decays end at 0. */
export type Schedule = "linear" | "cosine" | "constant";

/** Linear warm-up from 0, then the schedule, as in transformers. `done` counts the steps taken so far. */
export function rateFactor(done: number, steps: number, warmupRatio: number, schedule: Schedule = "linear"): number {
  // A run of one step would otherwise spend it at rate 0.
  const warmup = Math.min(Math.ceil(warmupRatio * steps), steps - 1);
  if (done < warmup) return done / warmup;
  const left = (steps - done) / (steps - warmup);
  return { linear: left, cosine: (1 - Math.cos(Math.PI * left)) / 2, constant: 1 }[schedule];
}
