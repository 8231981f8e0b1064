import { createHash } from "node:crypto";

/** A seeded stream (sfc32). Streams with different labels are independent, so no result depends on the order of draws. */
export class Random {
  private readonly state: Uint32Array;

  constructor(seed: number, ...labels: (string | number)[]) {
    const digest = createHash("sha256")
      .update(JSON.stringify([seed, ...labels]))
      .digest();
    this.state = Uint32Array.from([0, 4, 8, 12], (offset) => digest.readUInt32LE(offset));
  }

  /** Uniform in [0, 1). */
  uniform(): number {
    const s = this.state;
    const result = (s[0]! + s[1]! + s[3]!++) >>> 0;
    s[0] = s[1]! ^ (s[1]! >>> 9);
    s[1] = s[2]! + (s[2]! << 3);
    s[2] = ((s[2]! << 21) | (s[2]! >>> 11)) + result;
    return result / 2 ** 32;
  }

  /** A whole number from 0 to `bound` - 1. */
  below(bound: number): number {
    return Math.floor(this.uniform() * bound);
  }

  /** Standard normal, by Box-Muller. */
  normal(): number {
    return Math.sqrt(-2 * Math.log(1 - this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  shuffled<T>(items: readonly T[]): T[] {
    const result = [...items];
    for (let i = result.length - 1; i > 0; i--) {
      const j = this.below(i + 1);
      [result[i], result[j]] = [result[j]!, result[i]!];
    }
    return result;
  }
}
