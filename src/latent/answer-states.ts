// What the PRM's probes read. Decoding computes these states anyway.
import { norm } from "../base/vectors.js";
import type { Rollout } from "./types.js";

export type AnswerStates = Required<Pick<Rollout, "state" | "meanLogProbability" | "tokens">>;

/** x / rms(x). An inner state has passed no norm, and its size varies widely between tokens. */
export function unitScale(inner: Float32Array): Float32Array {
  const rms = norm(inner) / Math.sqrt(inner.length) || 1;
  return inner.map((value) => value / rms);
}

/** Running means over an answer's tokens, so that no state of a single token is kept. */
export class AnswerMeans {
  private tokens = 0;
  private logProbability = 0;
  private readonly total: Float64Array;

  /** An empty answer has the state that it starts from, and the log-probability of stopping there. */
  constructor(private readonly start: Float32Array) {
    this.total = new Float64Array(start.length);
  }

  /** `inner` is the state once the model has read the token. */
  add(inner: Float32Array, logProbability: number): void {
    const state = unitScale(inner);
    for (let i = 0; i < state.length; i++) this.total[i]! += state[i]!;
    this.logProbability += logProbability;
    this.tokens++;
  }

  stop(logProbability: number): void {
    if (this.tokens === 0) this.logProbability = logProbability;
  }

  result(): AnswerStates {
    const { tokens } = this;
    const state = tokens === 0 ? unitScale(this.start) : Float32Array.from(this.total, (value) => value / tokens);
    return { state, meanLogProbability: this.logProbability / Math.max(1, tokens), tokens };
  }
}
