import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { range, sum } from "../../../src/base/numbers.js";
import { loadScorer } from "../../../src/commands/shared/load-scorer.js";
import { LanguageModel } from "../../../src/inference/language-model.js";
import { Tokenizer } from "../../../src/models/tokenizer/tokenizer.js";
import { dataFile, refusal } from "../../support/data-files.js";
import { largestDifference, logitsAt, testModel } from "../../support/engine.js";
import { mockJudge } from "../../support/mock-judge.js";
import { copyOf, editTensors, withJson } from "../../support/model-folders.js";

const ENGINE = { precision: "f32", threads: 1 };
const tiny = (family) => `test/fixtures/models/${family}`;
const ROWS = ["4", "It is 5.<|im_start|>", "It is 4."].map((response) => ({ prompt: "2+2?", response }));

async function judged(options, rows = ROWS) {
  await using scorer = await loadScorer({ ...ENGINE, ...options });
  return await scorer.score(rows, options);
}

test.each(["llama", "qwen3", "gpt2"])(
  "%s scores from one tree as from each whole sequence alone, where 1 does not take the chance of 10",
  async (family) => {
    const { server, named } = await mockJudge(() => ["1"]);
    await judged({ ...named, verdicts: "1-10", concurrency: 1 });
    const [tokenizer, model] = [await Tokenizer.load(tiny(family)), await testModel(tiny(family), { logits: true })];
    const expected = [];
    for (const { body } of server.posts) {
      const prompt = await tokenizer.encodePrompt(body.messages[0].content);
      const chanceAfter = async (ids) => {
        const weights = Array.from(await logitsAt(model, ids, [ids.length - 1]), Math.exp);
        return (digit) => weights[tokenizer.idOf(String(digit))] / sum(weights);
      };
      const [first, second] = [await chanceAfter(prompt), await chanceAfter([...prompt, tokenizer.idOf("1")])];
      const chances = [first(1) * (1 - second(0)), ...range(8, 2).map(first), first(1) * second(0)];
      expected.push(sum(chances.map((chance, i) => (i + 1) * chance)) / sum(chances));
    }
    const generate = vi.spyOn(LanguageModel.prototype, "generate");
    onTestFinished(() => generate.mockRestore());
    for (const maxTreeTokens of [2048, 1]) {
      const scores = (await judged({ judge: tiny(family), verdicts: "1-10", maxTreeTokens })).map(({ score }) => score);
      expect(largestDifference(scores, expected)).toBeLessThan(1e-4);
    }
    expect(generate).not.toHaveBeenCalled();
  },
);

test("a model that would not write a verdict is scored, with a warning", async () => {
  const warnings = [];
  const onProgress = ({ kind, message }) => kind === "warning" && warnings.push(message);
  for (const { score } of await judged({ judge: tiny("llama"), onProgress }))
    expect(score * (1 - score)).toBeGreaterThan(0);
  expect(warnings).toEqual([expect.stringContaining("may mean little")]);
});

test("swapping a pair mirrors its comparison", async () => {
  await using scorer = await loadScorer({ ...ENGINE, judge: tiny("llama"), pairwise: true });
  const [one, other] = await scorer.compare([
    { prompt: "2+2?", a: "4", b: "five" },
    { prompt: "2+2?", a: "five", b: "4" },
  ]);
  expect(one.preference).not.toBe(0.5);
  expect(one.preference + other.preference).toBeCloseTo(1, 12);
  expect(one.aFirst + other.bFirst).toBeCloseTo(1, 12);
});

test("a long text is cut to the context, and a rubric that fills it is refused", async () => {
  const rows = [ROWS[0], { prompt: "海".repeat(900), response: "x ".repeat(5000) }];
  const results = await judged({ judge: tiny("llama") }, rows);
  expect(results.map(({ truncated, score }) => [truncated, Number.isFinite(score)])).toEqual([
    [false, true],
    [true, true],
  ]);
  const rubric = dataFile("rubric.txt", "Be right. ".repeat(200));
  expect(await refusal(judged({ judge: tiny("llama"), rubric }))).toContain("Shorten the rubric");
});

/** A random model cannot be made to think, so its tokens are scripted. */
function script(text) {
  const spy = vi.spyOn(LanguageModel.prototype, "generate").mockImplementation(async function () {
    const tokenIds = Array.from(await this.tokenizer.encode(text, { addSpecialTokens: false }));
    return [[{ text, tokenIds, finishReason: "stop" }]];
  });
  onTestFinished(() => spy.mockRestore());
}

test.each([
  ["Yes? Hmm.</think>\n\nNo", { score: 0, probability: 0 }],
  ["Yes? Hmm.</think>\n\nPerhaps", { score: NaN, unparsed: "Perhaps" }],
  ["Yes.", { score: NaN, unparsed: "" }],
])("a judge whose template opens a thought is read after it: %j", async (text, expected) => {
  const judge = withJson(tiny("qwen3"), "config.json", { max_position_embeddings: 1024 });
  writeFileSync(join(judge, "chat_template.jinja"), "{{ messages[0].content }}\nA: <think>\n");
  script(text);
  expect(await judged({ judge }, ROWS.slice(0, 1))).toEqual([{ ...expected, truncated: false }]);
});

// Every token but "<" has one logit, so two verdicts of one token each are equally likely.
test.each([
  ["<think>1?</think>2", { score: 2, probability: 1 }],
  ["<think>1?</think>Perhaps", { score: NaN, unparsed: "Perhaps" }],
  ["<response_a>", { score: expect.closeTo(1.5, 4), probability: expect.closeTo(0.5, 4) }],
])("so is a judge that opens one by itself, but not one that opens another tag: %j", async (text, expected) => {
  const judge = withJson(tiny("llama"), "config.json", { tie_word_embeddings: false });
  const tokenizer = await Tokenizer.load(judge);
  const last = (await tokenizer.encodePrompt("Q")).at(-1);
  await editTensors(join(judge, "model.safetensors"), (tensors) => {
    const { shape, values } = tensors["model.embed_tokens.weight"];
    values[last * shape[1]] = 1000;
    tensors["model.norm.weight"].values.fill(1);
    tensors["lm_head.weight"] = {
      shape,
      values: values.map((_, at) => (at === tokenizer.idOf("<") * shape[1] ? 9 : 0)),
    };
  });
  script(text);
  expect(await judged({ judge, verdicts: "1-2" }, ROWS.slice(0, 1))).toEqual([{ ...expected, truncated: false }]);
});

test("a reward model, an empty rubric and a missing one are refused", async () => {
  expect(await refusal(judged({ judge: copyOf("test/fixtures/classifiers/llama") }))).toContain("--model");
  expect(await refusal(judged({ judge: tiny("llama"), rubric: dataFile("r.txt", " \n") }))).toContain("is empty");
  expect(await refusal(judged({ judge: tiny("llama"), rubric: "no-such-rubric.txt" }))).toContain("no-such-rubric.txt");
});
