import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { generate, trainReward } from "../../src/index.js";
import { useMockHub } from "../formats/setup.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { expectedOf, largestDifference, RANKED, scoresOf } from "../support/engine.js";
import { copyOf, editJson, editTensors, resized, withJson } from "../support/model-folders.js";

const CLASSIFIER = "test/fixtures/classifiers/llama";
const ADAPTER = "test/fixtures/adapters/llama";

test.each([
  ["llama", { model_type: "mamba" }, 'model_type = "mamba" is not supported'],
  ["llama", { model_type: null }, "model_type is missing"],
  ["llama", { hidden_act: "relu" }, 'hidden_act = "relu" is not supported'],
  ["llama", { rope_parameters: { rope_type: "yarn" } }, 'rope_parameters.rope_type = "yarn" is not supported'],
  ["llama", { rope_scaling: { type: "dynamic", factor: 2 } }, 'rope_scaling.type = "dynamic" is not supported'],
  ["llama", { partial_rotary_factor: 0.5 }, "partial_rotary_factor = 0.5 is not supported"],
  ["llama", { quantization_config: { bits: 4 } }, "quantization_config"],
  ["llama", { rms_norm_eps: -1 }, "rms_norm_eps = -1 is not valid"],
  ["llama", { hidden_size: "32" }, 'hidden_size = "32" is not valid'],
  ["llama", { num_hidden_layers: 1 }, "model.layers.1."],
  ["llama", { num_hidden_layers: 3 }, "model.layers.2.input_layernorm.weight is missing"],
  ["llama", { intermediate_size: 40 }, "mlp.gate_proj.weight has the shape"],
  ["llama", { tie_word_embeddings: false }, "lm_head.weight is missing"],
  ["llama", { vocab_size: 100 }, "vocab_size is 100"],
  ["qwen2", { layer_types: ["sliding_attention", "full_attention"] }, "is not supported"],
  ["mistral", { sliding_window: 0 }, "sliding_window = 0 is not valid"],
  ["gemma2", { sliding_window: null }, "sliding_window is missing"],
  ["gemma2", { layer_types: ["sliding_attention"] }, "for each layer"],
  ["gemma2", { attn_logit_softcapping: 0 }, "attn_logit_softcapping = 0 is not valid"],
  ["gemma3", { use_bidirectional_attention: true }, "use_bidirectional_attention = true is not supported"],
  ["gemma3", { rope_scaling: { rope_type: "yarn" } }, 'rope_scaling.rope_type = "yarn" is not supported'],
  ["qwen3", { num_key_value_heads: 3 }, "num_key_value_heads = 3 does not divide"],
  ["qwen3", { head_dim: 15 }, "head_dim = 15 is odd"],
  ["gpt2", { activation_function: "gelu" }, 'activation_function = "gelu" is not supported'],
  ["gpt2", { scale_attn_by_inverse_layer_idx: true }, "scale_attn_by_inverse_layer_idx"],
])("%s with %j is refused by name", async (family, changes, message) => {
  const model = withJson(`test/fixtures/models/${family}`, "config.json", changes);
  expect(await refusal(generate({ model, prompt: "Hi" }))).toContain(message);
});

test.each([
  [{ use_dora: true }, "use_dora"],
  [{ rank_pattern: { q_proj: 2 } }, "rank_pattern"],
  [{ alpha_pattern: { q_proj: 2 } }, "alpha_pattern"],
  [{ init_lora_weights: "pissa" }, "init_lora_weights"],
  [{ peft_type: "IA3" }, "peft_type"],
  [{ r: 5 }, "lora_A.weight has the shape"],
  [{ base_model_name_or_path: "./moved" }, "base_model_name_or_path"],
])("an adapter with %j is refused by name", async (changes, message) => {
  expect(await refusal(scoresOf(withJson(ADAPTER, "adapter_config.json", changes)))).toContain(message);
});

test("rsLoRA's scale is alpha over the root of the rank", async () => {
  // The fixture has 8 / 4, and 4 / √4 is the same.
  const model = withJson(ADAPTER, "adapter_config.json", { use_rslora: true, lora_alpha: 4 });
  expect(largestDifference(await scoresOf(model), expectedOf("llama").scores.flat())).toBeLessThan(1e-4);
});

test("GPT-2 opens without its prefix, and with its old mask buffers", async () => {
  const model = copyOf("test/fixtures/models/gpt2");
  await editTensors(join(model, "model.safetensors"), (tensors) => {
    for (const name of Object.keys(tensors)) {
      tensors[name.replace("transformer.", "")] = tensors[name];
      delete tensors[name];
    }
    tensors["h.0.attn.bias"] = tensors["h.0.attn.masked_bias"] = { shape: [1], values: Float32Array.of(1) };
  });
  const { prompt, greedy_ids: ids } = expectedOf("gpt2");
  expect((await generate({ model, prompt, temperature: 0, maxNewTokens: 24, precision: "f32" })).tokenIds).toEqual(ids);
});

test.each([
  ["verl's token classifier", "score", 0.5, { architectures: ["LlamaForTokenClassification"] }, (r) => r + 0.5],
  ["TRL's value head", "v_head.summary", -1, {}, (r) => r - 1],
  ["OpenRLHF's head", "value_head", undefined, { value_head_prefix: "value_head" }, (r) => r],
  [
    "OpenRLHF's normalised head",
    "score",
    undefined,
    { value_head_prefix: "score", normalize_reward: true, mean: 1, std: 2 },
    (r) => (r - 1) / 2,
  ],
])("%s is read at the last token", async (_what, module, bias, config, expected) => {
  const model = withJson(CLASSIFIER, "config.json", config);
  await editTensors(join(model, "model.safetensors"), (tensors) => {
    const weight = tensors["score.weight"];
    delete tensors["score.weight"];
    tensors[`${module}.weight`] = weight;
    if (bias !== undefined) tensors[`${module}.bias`] = { shape: [1], values: Float32Array.of(bias) };
  });
  // The plain encoding ends in EOS, which is the pad token here, so the two poolings differ.
  const ending = config.value_head_prefix ? "eos" : "template";
  const plain = await scoresOf(CLASSIFIER, { encoding: "plain", pooling: "last", ending });
  expect(largestDifference(await scoresOf(model, { encoding: "plain" }), plain.map(expected))).toBeLessThan(1e-5);
  expect(largestDifference(await scoresOf(CLASSIFIER, { encoding: "plain" }), plain)).toBeGreaterThan(0.01);

  // None of these tools trains at the line feed that the template writes after the last turn.
  const template = readFileSync(join(CLASSIFIER, "chat_template.jinja"), "utf8");
  const stripped = copyOf(CLASSIFIER);
  const withoutLineFeed = `{% set text %}${template}{% endset %}{{ text.rstrip("\\n") }}`;
  writeFileSync(join(stripped, "chat_template.jinja"), withoutLineFeed);
  const atEndOfTurn = await scoresOf(stripped, { pooling: "last" });
  expect(largestDifference(await scoresOf(model), atEndOfTurn.map(expected))).toBeLessThan(1e-5);
  expect(largestDifference(await scoresOf(CLASSIFIER, { pooling: "last" }), atEndOfTurn)).toBeGreaterThan(0.01);
});

test("a head with two rows is refused", async () => {
  const model = copyOf(CLASSIFIER);
  await editTensors(join(model, "model.safetensors"), (tensors) => {
    const width = tensors["score.weight"].shape[1];
    tensors["score.weight"] = { shape: [2, width], values: new Float32Array(2 * width) };
  });
  expect(await refusal(scoresOf(model))).toContain("score.weight has 2 rows");
});

test("a language model does not score, and a reward model does not write", async () => {
  expect(await refusal(scoresOf("test/fixtures/models/llama"))).toContain("score.weight is missing");
  expect(await refusal(generate({ model: CLASSIFIER, prompt: "Hi" }))).toContain("this is a reward model");
});

test("an adapter on the hub finds its base there, and an unsupported model's weights are not downloaded", async () => {
  const { hub } = await useMockHub();
  hub.addModel("org/base", "test/fixtures/models/llama3");
  const adapter = copyOf("test/fixtures/adapters/llama3");
  editJson(join(adapter, "adapter_config.json"), { base_model_name_or_path: "org/base" });
  hub.addModel("org/adapter", adapter);
  expect(largestDifference(await scoresOf("org/adapter"), expectedOf("llama3").scores.flat())).toBeLessThan(1e-4);

  hub.addModel("org/other", withJson(CLASSIFIER, "config.json", { model_type: "mamba" }));
  hub.requests.length = 0;
  expect(await refusal(scoresOf("org/other"))).toContain("mamba");
  expect(JSON.stringify(hub.requests)).toContain("config.json");
  expect(JSON.stringify(hub.requests)).not.toContain("model.safetensors");
});

test("a model of any odd size trains, scores and writes at every precision", async () => {
  const size = (max) => fc.integer({ min: 1, max });
  const settings = fc.record({
    family: fc.constantFrom("gpt2", "llama", "qwen2", "qwen3", "gemma2", "gemma3"),
    tune: fc.constantFrom("lora", "lora", "full", "head"),
    precision: fc.constantFrom("q8", "bf16", "f32"),
    pooling: fc.constantFrom("last-non-pad", "mean"),
    loraRank: size(5),
    maxLength: size(90),
    maxTreeTokens: size(200),
    threads: size(2),
  });
  const property = fc.asyncProperty(
    settings,
    size(2),
    size(3),
    size(5),
    size(40),
    size(70),
    async ({ family, ...options }, kv, group, half, hidden, inner) => {
      const [heads, headSize] = [kv * group, 2 * half];
      const model = await resized(
        family,
        family === "gpt2"
          ? { n_head: heads, n_embd: heads * half, n_inner: inner }
          : {
              num_attention_heads: heads,
              num_key_value_heads: kv,
              head_dim: headSize,
              hidden_size: hidden,
              intermediate_size: inner,
              tie_word_embeddings: true,
            },
      );
      const out = dataFolder();
      await trainReward({ ...options, maxLength: options.maxLength + 8, model, data: RANKED, out, truncate: true });
      expect(
        (await scoresOf(out, { precision: options.precision, maxLength: options.maxLength })).every(Number.isFinite),
      ).toBe(true);
      const { tokenIds } = await generate({ model, prompt: "Hi", maxNewTokens: 3, precision: options.precision });
      expect(tokenIds.length).toBeLessThanOrEqual(3);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40, endOnFailure: true });
  // Two threads wait long for each other while another file has a core.
}, 400_000);
