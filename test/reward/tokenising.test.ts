import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { encodeGroupsWith } from "../../src/reward/encoded-groups.js";

const groups = range(12).map((i) => ({
  prompt: `${i}`,
  responses: ["a", "b", "c"],
  joined: false,
  pairs: [],
  ratings: [],
}));

test.each([1, 4])("%i threads have as many texts under way, and the prompts keep their order", async (threads) => {
  let [running, most] = [0, 0];
  const progress = [];
  const encode = async ({ prompt, response }) => {
    most = Math.max(most, ++running);
    // Earlier prompts take longer, so they end out of order.
    for (let turn = Number(prompt); turn < groups.length; turn++) await nextTurn();
    running--;
    return prompt + response;
  };
  const encoded = await encodeGroupsWith(encode, groups, { onProgress: ({ done }) => progress.push(done) }, threads);
  expect(most).toBe(threads);
  expect(encoded.map(({ examples }) => examples)).toEqual(range(12).map((i) => [`${i}a`, `${i}b`, `${i}c`]));
  expect(progress).toEqual(range(12, 1));
});
