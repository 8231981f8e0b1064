/** Linear warm-up from 0, then linear decay to 0, as transformers' scheduler. `done` counts the steps taken so far. */
export function rateFactor(done: number, steps: number, warmupRatio: number): number {
  // A run of one step would otherwise spend it at rate 0.
  const warmup = Math.min(Math.ceil(warmupRatio * steps), steps - 1);
  return done < warmup ? done / warmup : (steps - done) / (steps - warmup);
}
