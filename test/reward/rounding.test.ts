// What q8 may and may not do to a score.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { forwardTree, Layout } from "../../src/inference/forward.js";
import { scoreExamples } from "../../src/reward/model.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { evaluate } from "../../src/tensor/run.js";
import { largestDifference, testModel, testStorage } from "../support/engine.js";
import { copyOf, editTensors, resized } from "../support/model-folders.js";
import { GGML_KERNEL } from "../support/products.js";

const chosen = await chooseKernel();
const SIZES = { hidden_size: 64, intermediate_size: 128, num_hidden_layers: 4 };

const random = new Random(1);
const tokens = (count) => range(count).map(() => random.below(200));
const example = (ids) => ({ ids: Int32Array.from(ids), read: [ids.length - 1, ids.length] });

test.each([
  ...(chosen.tuned ? [["our", chosen, 0]] : []),
  // ggml's attention sums in another order when its block changes.
  ["ggml's", GGML_KERNEL, 1e-4],
])("on %s kernel, a score does not depend on the rest of its batch", async (_name, kernel, tolerance) => {
  const storage = await testStorage({ kernel });
  // A last bit seldom tips a rounding, so it takes wide heads for some to do so.
  const folder = await resized("llama", { ...SIZES, num_attention_heads: 8, head_dim: 64 });
  const model = await testModel(folder, { precision: "q8" }, storage);
  const head = storage.hold(
    "f32",
    [64],
    new Float32Array(64).map(() => random.normal()),
  );
  const reward = { model, head, bias: 0, encoding: { pooling: "last" }, maxTreeTokens: 2048 };
  const [prompt, reply] = [tokens(90), tokens(30)];
  // Some texts run through the token at which others are read.
  const texts = [[], reply.slice(0, 1), reply.slice(0, 12), reply, ...range(12).map((count) => tokens(5 + count))];
  const examples = texts.map((text) => example([...prompt, ...text]));
  const alone = [];
  for (const one of examples) alone.push(...(await scoreExamples(reward, [one])));
  expect(largestDifference(await scoreExamples(reward, examples), alone)).toBeLessThanOrEqual(tolerance);
});

describe.runIf(chosen.tuned)("on our kernel", () => {
  test("a fine row loses only what the weights lose", async () => {
    const model = await testModel(await resized("llama", SIZES), { precision: "q8" });
    // Two inputs that differ by less than a step of 8 bits must still differ as they do in f32.
    const first = new Float32Array(64).map(() => random.normal());
    const nodes = [first, first.map((value) => value + 1e-3 * random.normal())].map((vectors) => ({
      input: { vectors },
    }));
    const change = async (source, fine) => {
      const layout = new Layout(nodes, source.architecture);
      const [states] = await evaluate(source.device, (g) => [
        forwardTree(g, source, layout, { keepRows: [0, 1], fine: () => fine }),
      ]);
      return states.subarray(64).map((value, i) => value - states[i]);
    };
    const exact = await change(await testModel(await resized("llama", SIZES)), false);
    expect(largestDifference(await change(model, true), exact)).toBeLessThan(
      largestDifference(await change(model, false), exact) / 20,
    );
  });

  const LLAMA = "test/fixtures/models/llama";
  const embeddingsOf = async (folder, options) => {
    const model = await testModel(folder, { logits: true, ...options });
    return (await evaluate(model.device, (g) => [model.embed(g, Int32Array.of(0, 47, 48, 199))]))[0];
  };
  const storedTwice = async (edit) => {
    const folder = copyOf(LLAMA);
    await editTensors(join(folder, "model.safetensors"), (tensors) => {
      const { shape, values } = tensors["model.embed_tokens.weight"];
      tensors["lm_head.weight"] = { shape, values: values.map(edit) };
    });
    return folder;
  };

  test("a tied table is read out of the output matrix, also where it is stored twice", async () => {
    const [exact, rounded] = [await embeddingsOf(LLAMA), await embeddingsOf(LLAMA, { precision: "q8" })];
    expect(largestDifference(rounded, exact)).toBeGreaterThan(0);
    expect(largestDifference(rounded, exact)).toBeLessThan(Math.max(...exact) / 100);
    expect(await embeddingsOf(await storedTwice((value) => value), { precision: "q8" })).toEqual(rounded);
  });

  test("a table is kept where the output matrix differs from it, whatever the config says", async () => {
    const folder = await storedTwice((value) => -value);
    expect(await embeddingsOf(folder, { precision: "q8" })).toEqual(await embeddingsOf(LLAMA));
  });
});
