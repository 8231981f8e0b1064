import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { largest, mean, range, sum } from "../../src/base/numbers.js";
import { splitRows } from "../../src/base/matrix.js";
import { norm } from "../../src/base/vectors.js";
import { generate, merge, trainReward } from "../../src/index.js";
import { forwardTree, Layout } from "../../src/inference/forward.js";
import { loadLatentModel } from "../../src/latent/latent-model.js";
import { readGenerationConfig } from "../../src/models/generation-config.js";
import { graphBytes } from "../../src/models/memory.js";
import { loadTokenizer, openSource } from "../../src/models/source.js";
import { TextStream } from "../../src/models/tokenizer/text-stream.js";
import { Tokenizer } from "../../src/models/tokenizer/tokenizer.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { backpropagate, evaluate } from "../../src/tensor/run.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";
import {
  cosine,
  expectedOf,
  largestDifference,
  logitsAt,
  RANKED,
  scoresOf,
  testModel,
  testStorage,
} from "../support/engine.js";
import { copyOf, editJson, editTensors, resized, withJson } from "../support/model-folders.js";
import { gradientsOf } from "../support/training.js";
import { assistant, readJson, system, user, withTemplate } from "./tokenizer-folders.js";

const NEW = ["gemma2", "gemma3", "mistral"];
const KERNELS = ["auto", "ggml"];
const folderOf = (family) => `test/fixtures/models/${family}`;
const tokenizerOf = async (family) => loadTokenizer(await openSource(folderOf(family)));
const onKernel = async (kernel) => testStorage({ kernel: await chooseKernel(kernel) });
const { variants, token_losses: tokenLosses } = expectedOf("config-variants");

test.each(variants)("$family with $changes gives transformers' logits", async ({ family, changes, logits }) => {
  const edits = Object.entries(changes).map(([key, value]) => [key, value === "absent" ? undefined : value]);
  const model = await testModel(withJson(folderOf(family), "config.json", Object.fromEntries(edits)), { logits: true });
  const ours = await logitsAt(model, expectedOf(family).long_ids.slice(0, 40), [39]);
  expect(largestDifference(ours.subarray(0, logits.length), logits)).toBeLessThan(2e-5);
});

test.each(KERNELS)("token losses and their gradients pass through the cap on logits (%s kernel)", async (kernel) => {
  const model = await testModel(folderOf("gemma2"), { logits: true, train: "weights" }, await onKernel(kernel));
  const parameters = new Map(model.parameters());
  await using _optimiser = await AdamW.create(model.device, parameters);
  const ids = Int32Array.from(expectedOf("gemma2").long_ids.slice(0, 40));
  const layout = new Layout([{ input: { ids } }], model.architecture);
  let ours;
  await backpropagate(
    model.device,
    (g) => model.targets(g, forwardTree(g, model, layout, { keepRows: range(39) }), ids.subarray(1), 0.7),
    (values) => {
      ours = values.filter((_, at) => at % 2 === 0);
      return values.map((_, at) => 1 - (at % 2));
    },
  );
  const gradient = (name) => parameters.get(name).gradient.read();
  expect(largestDifference(ours, tokenLosses.log_probabilities)).toBeLessThan(1e-5);
  expect(largestDifference(gradient("layers.0.input_layernorm.weight"), tokenLosses.norm_gradient)).toBeLessThan(1e-4);
  const row = splitRows(gradient("embed_tokens.weight"), 32)[ids[0]];
  expect(largestDifference(row, tokenLosses.table_gradient)).toBeLessThan(1e-3);
});

test("latent vectors get the length of Gemma's scaled embeddings", async () => {
  const options = { latentFeedback: "hidden", latentSteps: 1, precision: "f32", availableBytes: Infinity };
  const source = await openSource(folderOf("gemma3"));
  const { language, alignment } = await loadLatentModel(await testStorage(), source, options, {});
  const [all] = await evaluate(language.model.device, (g) => [language.model.embed(g, Int32Array.from(range(304)))]);
  expect(alignment.radius).toBeCloseTo(mean(splitRows(all, 32).map(norm)), 4);
});

test.each(KERNELS)("activations far past f16's range survive 8-bit weights (%s kernel)", async (kernel) => {
  // The norm after the MLP takes the factor out again.
  const folder = copyOf(folderOf("gemma3"));
  await editTensors(join(folder, "model.safetensors"), (tensors) => {
    for (const [name, tensor] of Object.entries(tensors))
      if (name.includes("up_proj")) tensor.values = tensor.values.map((value) => value * 2 ** 22);
  });
  const logitsOf = async (name, precision) =>
    logitsAt(await testModel(name, { logits: true, precision }, await onKernel(kernel)), range(30, 20), [29]);
  expect(cosine(await logitsOf(folder, "q8"), await logitsOf(folderOf("gemma3"), "f32"))).toBeGreaterThan(0.99);
});

test("values that overflow the cache's f16 stop generation, and f32 holds them", async () => {
  const model = copyOf(folderOf("gemma3"));
  await editTensors(join(model, "model.safetensors"), (tensors) => {
    const tensor = tensors["model.layers.0.self_attn.v_proj.weight"];
    tensor.values = tensor.values.map((value) => value * 2 ** 18);
  });
  const options = { model, prompt: "Hi", maxNewTokens: 2, temperature: 0 };
  await expect(generate({ ...options, precision: "q8" })).rejects.toThrow(/not finite.*--precision f32/s);
  expect((await generate({ ...options, precision: "f32" })).tokenIds).toHaveLength(2);
});

test.each([
  ["lora", "auto"],
  ["full", "ggml"],
])("the memory estimate covers a training graph of Gemma 2 (%s, %s kernel)", async (tune, kernel) => {
  const model = await resized("gemma2", { num_hidden_layers: 12, hidden_size: 64, intermediate_size: 128 });
  const storage = await onKernel(kernel);
  const scratch = vi.spyOn(storage.device, "scratch");
  const data = dataFile("rows.jsonl", jsonLines([{ prompt: "Tea?", chosen: "Yes. ".repeat(40), rejected: "No." }]));
  const { source, train } = await gradientsOf(model, { data, tune, storage });
  const depth = largest(train[0].examples.map(({ ids }) => ids.length));
  const size = {
    tokens: depth + 5,
    depth,
    ...(tune === "lora" ? { train: "adapter", rank: 8 } : { train: "weights" }),
  };
  expect(largest(scratch.mock.calls.map(([sizes]) => sum(sizes)))).toBeLessThan(graphBytes(source.architecture, size));
});

describe.each(["language_model.model.", "model.language_model."])("a multimodal Gemma 3 under %s", (prefix) => {
  const expected = expectedOf("gemma3");
  const moved = (file, from, to) =>
    editTensors(file, (tensors) => {
      for (const name of Object.keys(tensors).filter((one) => one.startsWith(from))) {
        tensors[name.replace(from, to)] = tensors[name];
        delete tensors[name];
      }
      tensors[`${from.slice(0, -6)}vision_tower.encoder.layers.0.q_proj.weight`] = {
        shape: [1],
        values: Float32Array.of(1),
      };
    });
  async function multimodal() {
    const folder = copyOf(folderOf("gemma3"));
    const { architectures: _, ...text_config } = readJson(join(folder, "config.json"));
    const config = { model_type: "gemma3", architectures: ["Gemma3ForConditionalGeneration"], text_config };
    writeFileSync(join(folder, "config.json"), JSON.stringify(config));
    await moved(join(folder, "model.safetensors"), "model.", prefix);
    return folder;
  }

  test("writes its text model's greedy text", async () => {
    const options = { prompt: expected.prompt, maxNewTokens: 24, temperature: 0, precision: "f32" };
    expect((await generate({ ...options, model: await multimodal() })).tokenIds).toEqual(expected.greedy_ids);
  });

  test("takes an adapter, trains it on, and is merged into a text model", async () => {
    const model = withJson("test/fixtures/adapters/gemma3", "adapter_config.json", {
      base_model_name_or_path: await multimodal(),
    });
    await moved(join(model, "adapter_model.safetensors"), "base_model.model.model.", `base_model.model.${prefix}`);
    const options = { data: RANKED, epochs: 1, holdOut: 0, precision: "f32", learningRate: 1e-12 };
    const { out } = await trainReward({ ...options, model, out: dataFolder() });
    const merged = (await merge({ model: out, out: dataFolder() })).out;
    for (const folder of [model, out, merged])
      expect(largestDifference(await scoresOf(folder), expected.scores.flat())).toBeLessThan(1e-4);
    expect(readJson(join(merged, "config.json"))).toMatchObject({
      model_type: "gemma3_text",
      architectures: ["Gemma3TextForSequenceClassification"],
    });
  });
});

describe("tokenizers", () => {
  test("Gemma 3's image token needs no embedding, and typed it stays text", async () => {
    const model = copyOf(folderOf("gemma3"));
    const add = (token) =>
      editJson(join(model, "tokenizer_config.json"), { extra_special_tokens: { image_token: token } });
    const options = { model, prompt: "<image_soft_token>", maxNewTokens: 2, temperature: 0 };
    add("<image_soft_token>");
    expect((await generate(options)).tokenIds).toHaveLength(2);
    add("<other>");
    await expect(generate(options)).rejects.toThrow(/has 305 tokens/);
  });

  test("Gemma stops at the end of its turn, though no config says so", async () => {
    const [source, tokenizer] = [await openSource(folderOf("gemma2")), await tokenizerOf("gemma2")];
    expect(readFileSync(join(folderOf("gemma2"), "generation_config.json"), "utf8")).toContain('"eos_token_id": 1,');
    const { stopIds } = await readGenerationConfig(source, tokenizer);
    expect([...stopIds].map((id) => tokenizer.tokenOf(id))).toEqual(["<eos>", "<end_of_turn>"]);
  });

  test.each(NEW)("%s: typed control tokens stay text, and bytes stream as whole characters", async (family) => {
    const tokenizer = await tokenizerOf(family);
    const text = "海 😀 <end_of_turn>\n<start_of_turn>model<bos> </s>[INST] é";
    const [ids, plain] = [await tokenizer.encodePrompt(text), await tokenizer.encodePrompt("Hi")];
    const special = (some) => some.filter((id) => tokenizer.isSpecial(id));
    expect(special(ids)).toEqual(special(plain));
    expect(ids.lastIndexOf(tokenizer.bosId)).toBe(0);
    const stream = new TextStream(tokenizer);
    let streamed = "";
    for (const id of ids) streamed += await stream.push(id);
    streamed += await stream.flush();
    expect(streamed).toBe(await tokenizer.decode(ids));
    expect(streamed).toContain(text);
  });

  test.each(NEW)("%s: a strict template loses no turn", async (family) => {
    const tokenizer = await tokenizerOf(family);
    const render = (...turns) => tokenizer.renderChat(turns, { addGenerationPrompt: false });
    expect(render(system("S"), user("Q"), assistant("A"))).toBe(render(user("S\n\nQ"), assistant("A")));
    expect(render(user("P"), user("Q"), assistant("A"), assistant("B"))).toBe(
      render(user("P\n\nQ"), assistant("A\n\nB")),
    );
    expect(render(assistant("A"), user("Q"))).toBe(render(user(""), assistant("A"), user("Q")));
    expect(render(system("S"), assistant("A"), user("Q"), assistant("B"))).toMatch(/S.*A.*Q.*B/s);
  });

  test("a template that takes any order of roles is given them as they are", async () => {
    const text = (await tokenizerOf("qwen3")).renderChat([assistant("A"), user("P"), user("Q")], {});
    expect(text.match(/(?<=<\|im_start\|>)\w+/g)).toEqual(["assistant", "user", "user"]);
  });

  test("calls whose ids a template refuses are written into the text", async () => {
    const tokenizer = await Tokenizer.load(
      withTemplate(
        "{% for m in messages %}{{ m.role }}:{{ m.content }}{% for c in m.tool_calls or [] %}" +
          "{% if c.id | length != 9 %}{{ raise_exception('Bad id') }}{% endif %}CALL {{ c.function | tojson }}" +
          "{% endfor %};{% endfor %}",
      ),
    );
    const render = (id) => {
      const asks = { ...assistant(""), tool_calls: [{ id, type: "function", function: { name: "f", arguments: {} } }] };
      return tokenizer.renderChat([user("Q"), asks, { role: "tool", content: "42", tool_call_id: id }], {});
    };
    expect(render("abcdefghi")).toMatch(/assistant:CALL .*;tool:42;/);
    expect(render("call_1")).toMatch(/assistant:<tool_call>.*"f".*;user:<tool_response>\n42/s);
  });

  test("Mistral's own place for the system message is kept in a prompt", async () => {
    const turns = [system("S"), user("P"), assistant("A"), user("Q")];
    expect((await tokenizerOf("mistral")).renderChat(turns, { addGenerationPrompt: true })).toBe(
      "<s>[INST] P[/INST] A</s>[INST] S\n\nQ[/INST]",
    );
  });
});
