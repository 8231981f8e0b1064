import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Batcher } from "../../src/serve/batcher.js";
import { nextTree } from "../../src/serve/next-tree.js";

const example = (...ids) => ({ ids: Int32Array.from(ids), read: [0, 1], truncated: false });
const connected = () => new AbortController().signal;

/** An example's score is its last id, and 13 fails its tree. */
function stubbed(maxTokens, duringPass = () => {}) {
  const trees = [];
  const batcher = new Batcher(async (examples) => {
    trees.push(examples.map(({ ids }) => ids.at(-1)));
    duringPass();
    if (trees.at(-1).includes(13)) throw new Error("NaN");
    return trees.at(-1);
  }, maxTokens);
  return { batcher, trees };
}

test("a tree holds the oldest input, is as large as its distinct prefixes, and stays in bounds", () => {
  const sequences = fc.array(fc.array(fc.nat(2), { minLength: 1, maxLength: 6 }), { minLength: 1, maxLength: 12 });
  const property = fc.property(sequences, fc.integer({ min: 1, max: 30 }), (lists, maxTokens) => {
    const { members, tokens } = nextTree(
      lists.map((ids) => Int32Array.from(ids)),
      maxTokens,
    );
    const prefixes = members.flatMap((i) => lists[i].map((_, end) => lists[i].slice(0, end + 1).join()));
    expect([members[0], new Set(members).size, tokens]).toEqual([0, members.length, new Set(prefixes).size]);
    expect(tokens).toBeLessThanOrEqual(Math.max(maxTokens, lists[0].length));
  });
  fc.assert(property, { seed: 1 });
});

test("interleaved requests are grouped by prompt, and each gets its own score", async () => {
  const { batcher, trees } = stubbed(2048);
  const asked = [100, 200, 101, 201, 102, 202].map((last) => example(...range(600, last - (last % 100)), last));
  const scores = await Promise.all(asked.map((one) => batcher.score([one], connected())));
  expect(scores.flat()).toEqual([100, 200, 101, 201, 102, 202]);
  expect(trees).toEqual([
    [100, 101, 102],
    [200, 201, 202],
  ]);
  expect(batcher.totals).toMatchObject({ inputTokens: 6 * 601, treeTokens: 2 * 603 });
});

test("a request that is spread over trees keeps its order", async () => {
  const { batcher, trees } = stubbed(2);
  expect(
    await batcher.score(
      [5, 1, 4, 2, 3].map((id) => example(id)),
      connected(),
    ),
  ).toEqual([5, 1, 4, 2, 3]);
  expect(trees).toHaveLength(3);
});

test("an input that fails its tree fails only its own request", async () => {
  const { batcher, trees } = stubbed(100);
  const asked = [[1], [2, 13], [3]].map((ids) =>
    batcher.score(
      ids.map((id) => example(id)),
      connected(),
    ),
  );
  const outcomes = await Promise.allSettled(asked);
  expect(trees[0]).toHaveLength(4);
  expect(outcomes.map(({ value, reason }) => value ?? reason.message)).toEqual([[1], "NaN", [3]]);
});

test("the waiting inputs of a client that left are never scored", async () => {
  const left = new AbortController();
  const { batcher, trees } = stubbed(1, () => left.abort());
  const dropped = batcher.score([example(1), example(2), example(3)], left.signal);
  const kept = batcher.score([example(4)], connected());
  await expect(dropped).rejects.toThrow(/aborted/);
  expect([await kept, trees]).toEqual([[4], [[1], [4]]]);
});
