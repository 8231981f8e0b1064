import { expect } from "vitest";
import { InputError } from "../../src/base/errors.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";

/** REWARDTREE_FUZZ=50 runs fifty times the cases. */
const SCALE = Number(process.env.REWARDTREE_FUZZ ?? 1);

export const pick = (items, random) => items[random.below(items.length)];

function mutatedOnce(bytes, random) {
  const [at, source] = [random.below(bytes.length), random.below(bytes.length)];
  const middles = [[random.below(256)], [bytes[at] ^ (1 << random.below(8))], [255], [0], [], [bytes[source]]];
  middles.push(bytes.subarray(source, source + random.below(20)));
  return Buffer.concat([bytes.subarray(0, at), Buffer.from(pick(middles, random)), bytes.subarray(at + 1)]);
}

/** With up to `most` bytes changed, dropped, or replaced by a run from elsewhere. */
export const mutated = (bytes, random, most = 1) =>
  range(1 + random.below(most)).reduce((result) => mutatedOnce(result, random), bytes);

/** Each case has a seed of its own, which a failure names. */
export async function forSeeds(cases, run) {
  for (let seed = 0; seed < cases * SCALE; seed++) {
    try {
      await run(new Random(seed, "fuzz"));
    } catch (error) {
      throw new Error(`Seed ${seed} failed: ${error}`, { cause: error });
    }
  }
}

/** A case may end in an InputError, but in no other. Some cases must, and some must not. */
export async function fuzz(cases, run) {
  const outcomes = new Set();
  await forSeeds(cases, async (random) => {
    try {
      await run(random);
      outcomes.add("read");
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      outcomes.add("refused");
    }
  });
  expect([...outcomes].sort()).toEqual(["read", "refused"]);
}
