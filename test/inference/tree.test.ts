import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { splitRows } from "../../src/base/matrix.js";
import { range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { planAttention } from "../../src/inference/attention-blocks.js";
import { forwardTree, Layout } from "../../src/inference/forward.js";
import { TreeCache } from "../../src/inference/tree-cache.js";
import { mergeSequences, partition } from "../../src/inference/tree.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { evaluate } from "../../src/tensor/run.js";
import { cosine, FAMILIES, largestDifference, testModel, testStorage } from "../support/engine.js";

/** Forests in any order with parents first. Nodes are mostly short, and some are longer than an attention block. */
const anyForest = fc.array(
  fc.record({
    parent: fc.nat(),
    length: fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 20 }), fc.integer({ min: 55, max: 75 })),
    isVectors: fc.boolean(),
    seed: fc.nat(),
  }),
  { minLength: 1, maxLength: 24, size: "max" },
);

function grow(sketch, { hiddenSize, vocabulary }) {
  const nodes = [];
  for (const { parent: choice, length, isVectors, seed } of sketch) {
    const random = new Random(seed);
    const input = isVectors
      ? { vectors: new Float32Array(length * hiddenSize).map(() => random.normal()) }
      : { ids: new Int32Array(length).map(() => random.below(vocabulary)) };
    const candidate = nodes[choice % (nodes.length + 1)];
    const parent = candidate?.depth < 400 ? candidate : undefined;
    nodes.push({ parent, input, depth: (parent?.depth ?? 0) + length });
  }
  return nodes;
}

const branchOf = (node) => (node ? [...branchOf(node.parent), node] : []);

async function endStates(model, nodes) {
  const layout = new Layout(nodes, model.architecture);
  const keepRows = nodes.map((node) => layout.lastRow(node));
  const [states] = await evaluate(model.device, (g) => [forwardTree(g, model, layout, { keepRows })]);
  return splitRows(states, model.architecture.hiddenSize);
}

const alone = async (model, node) => (await endStates(model, branchOf(node))).at(-1);

// Gemma 2, Gemma 3 and Mistral have windows of 12, 9 and 20 tokens.
const CASES = [...FAMILIES.map((family) => [family, "auto"]), ["gemma2", "ggml"]];

describe.each(CASES)("%s at f32 (%s kernel)", (family, kernel) => {
  test("any tree gives each branch the result that it has alone, in one pass or grown in a cache", async () => {
    const storage = await testStorage({ kernel: await chooseKernel(kernel) });
    const model = await testModel(`test/fixtures/models/${family}`, {}, storage);
    await using cache = new TreeCache(model);
    const property = fc.asyncProperty(anyForest, fc.integer({ min: 1, max: 8 }), async (sketch, atOnce) => {
      const nodes = grow(sketch, model.architecture);
      const together = await endStates(model, nodes);
      const cached = [];
      for (let first = 0; first < nodes.length; first += atOnce) {
        cached.push(...(await cache.extend(nodes.slice(first, first + atOnce))));
        // Releasing as early as allowed makes later nodes reuse slots.
        const waiting = nodes.slice(first + atOnce);
        for (const node of nodes.slice(0, cached.length))
          if (!waiting.some(({ parent }) => parent === node)) cache.release(node);
      }
      for (const [i, node] of nodes.entries()) {
        const expected = await alone(model, node);
        expect(largestDifference(together[i], expected)).toBeLessThan(1e-4);
        expect(largestDifference(cached[i].hidden, expected)).toBeLessThan(1e-4);
      }
      expect(cache.blocksInUse).toBe(0);
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  });

  test("a token's embedding, given as a vector, acts as the token", async () => {
    const model = await testModel(`test/fixtures/models/${family}`);
    const [vectors] = await evaluate(model.device, (g) => [model.embed(g, Int32Array.of(7, 8))]);
    const parent = { input: { ids: Int32Array.of(5, 6) } };
    const expected = await alone(model, { input: { ids: Int32Array.of(5, 6, 7, 8) } });
    expect(largestDifference(await alone(model, { parent, input: { vectors } }), expected)).toBeLessThan(1e-5);
  });
});

test.each([
  ["f32", "auto", 1e-9],
  ["f32", "ggml", 1e-9],
  ["bf16", "auto", 1e-3],
  ["bf16", "ggml", 1e-3],
])(
  "at %s (%s kernel), 80 branches that decode together each get their own result",
  async (precision, kernel, tolerance) => {
    const storage = await testStorage({ kernel: await chooseKernel(kernel) });
    const model = await testModel("test/fixtures/models/qwen3", { precision }, storage);
    await using cache = new TreeCache(model);
    const root = { input: { ids: Int32Array.of(1, 2, 3) } };
    await cache.extend([root]);
    let [leaves, states] = [Array(80).fill(root), []];
    for (const step of range(40)) {
      leaves = leaves.map((parent, branch) => ({ parent, input: { ids: Int32Array.of((branch * (step + 1)) % 299) } }));
      states = await cache.extend(leaves);
    }
    for (const branch of [0, 1, 40, 79]) {
      expect(1 - cosine(states[branch].hidden, await alone(model, leaves[branch]))).toBeLessThan(tolerance);
    }
  },
);

test("decoding goes on rightly past a larger graph, a growing store and its first depth, but not on freed weights", async () => {
  const storage = await testStorage();
  const model = await testModel("test/fixtures/models/gpt2", {}, storage);
  await using cache = new TreeCache(model);
  let node;
  const step = async (id) => (await cache.extend([(node = { parent: node, input: { ids: Int32Array.of(id) } })]))[0];
  for (const id of range(270)) {
    const { hidden } = await step(id);
    // Each of these passes is larger than any before it, so the device replaces its scratch memory.
    if (id % 67 === 0) expect(largestDifference(hidden, await alone(model, node))).toBeLessThan(1e-4);
  }
  await storage[Symbol.asyncDispose]();
  await expect(step(1)).rejects.toThrow(/freed/);
});

test("a bad node is refused, and the cache is left as it was", async () => {
  const model = await testModel("test/fixtures/models/gpt2");
  await using cache = new TreeCache(model);
  const good = { input: { ids: Int32Array.of(1) } };
  const refused = (node) => expect(cache.extend([good, node])).rejects;
  await refused({ input: { ids: Int32Array.of(304) } }).toThrow(/outside the vocabulary/);
  await refused({ parent: good, input: { ids: new Int32Array(512) } }).toThrow(/513 tokens is over/);
  await refused({ input: { vectors: new Float32Array(33) } }).toThrow(/whole vectors/);
  await refused({ parent: { ...good }, input: good.input }).toThrow(/before its parent/);
  expect(cache.blocksInUse).toBe(0);
});

const anySequences = fc.array(fc.int32Array({ min: 0, max: 2, minLength: 1, maxLength: 8 }), {
  minLength: 1,
  maxLength: 12,
});
const distinctPrefixes = (sequences) =>
  new Set(sequences.flatMap((ids) => range(ids.length, 1).map((n) => ids.slice(0, n).join()))).size;

test("merging keeps every sequence's tokens, and holds each distinct prefix once", () => {
  const property = fc.property(anySequences, (sequences) => {
    const { nodes, ends } = mergeSequences(sequences.map((ids) => [{ ids }]));
    expect(ends.map((end) => branchOf(end).flatMap(({ input }) => [...input.ids]))).toEqual(
      sequences.map((ids) => [...ids]),
    );
    expect(sum(nodes.map(({ input }) => input.ids.length))).toBe(distinctPrefixes(sequences));
  });
  fc.assert(property, { seed: 1 });
});

test("vectors merge by their key alone", () => {
  const image = (key) => [{ vectors: new Float32Array(4), key }];
  expect(mergeSequences([image("cat"), image("cat"), image("dog"), image(), image()]).nodes).toHaveLength(4);
});

test("a partition holds every sequence once, in trees within the limit", () => {
  const property = fc.property(anySequences, fc.integer({ min: 8, max: 30 }), (sequences, limit) => {
    const parts = partition(sequences, limit);
    expect(parts.flatMap(({ members }) => members).sort((a, b) => a - b)).toEqual(range(sequences.length));
    for (const { members, tokens } of parts) {
      expect(tokens).toBe(distinctPrefixes(members.map((i) => sequences[i])));
      expect(tokens).toBeLessThanOrEqual(limit);
    }
  });
  fc.assert(property, { seed: 1 });
});

test("in any tree a query sees its window of ancestors in order, and a block holds no other key", () => {
  const anyParents = fc.array(fc.option(fc.nat(), { freq: 2 }), { minLength: 1, maxLength: 150, size: "max" });
  const property = fc.property(anyParents, fc.nat(12), (choices, window) => {
    const parentOf = Int32Array.from(choices, (choice, slot) => slot - 1 - ((choice ?? 0) % Math.min(slot + 1, 6)));
    const pathTo = (slot) => (slot < 0 ? [] : [...pathTo(parentOf[slot]), slot]);
    const slots = Int32Array.from(parentOf.keys());
    const positions = slots.map((slot) => pathTo(slot).length - 1);
    const seen = [...planAttention(slots, positions, parentOf, window)].flatMap(({ count, keys, visible }) => {
      const own = range(count).map((query) => [...keys].filter((_, key) => visible[query * keys.length + key]));
      expect(new Set(own.flat()).size).toBe(keys.length);
      return own;
    });
    expect(seen).toEqual([...slots].map((slot) => pathTo(slot).slice(-window - 1)));
  });
  fc.assert(property, { seed: 1 });
});

test("ten times the branches cost about ten times the attention, in a tree and in decoding", () => {
  const work = (branches, queriesPerBranch) => {
    const parentOf = Int32Array.from(range(100 + 50 * branches), (slot) =>
      slot >= 100 && slot % 50 === 0 ? 99 : slot - 1,
    );
    const slots = Int32Array.from(parentOf.keys()).filter((slot) => slot >= 100 && slot % 50 >= 50 - queriesPerBranch);
    const blocks = planAttention(
      slots,
      slots.map((slot) => 100 + (slot % 50)),
      parentOf,
    );
    return sum([...blocks].map(({ count, keys }) => count * keys.length));
  };
  for (const queries of [50, 1]) expect(work(1000, queries) / work(100, queries)).toBeLessThan(11);
});
