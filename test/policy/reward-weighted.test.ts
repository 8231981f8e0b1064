import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range, sum } from "../../src/base/numbers.js";
import { policySummary } from "../../src/commands/policy/methods.js";
import { generate, loadGenerator, merge } from "../../src/index.js";
import { encodeReply } from "../../src/inference/reply-format.js";
import { readScoredRows } from "../../src/policy/scored-rows.js";
import { predict } from "../../src/inference/sequences.js";
import { runCli } from "../support/cli.js";
import { dataFile, dataFolder, refusal } from "../support/data-files.js";
import { expectedOf } from "../support/engine.js";
import { editJson, resized } from "../support/model-folders.js";
import { loadPolicy, outcome, rowsFile, stepsOf, stoppedAt, tiny, trained } from "./policy-runs.js";

// Each answer is one token of the small vocabulary.
const ROWS = [
  { User: "Colour of grass?", AI: "G", score: 5 },
  { User: "Colour of grass?", AI: "R", score: 1 },
  { User: "Legs on a cat?", AI: "4", score: 4 },
  { User: "Legs on a cat?", AI: "6", score: 2 },
];
const TO_THE_END = { epochs: 150, batchSize: 4, learningRate: 3e-3 };
const GREEDY = { temperature: 0, precision: "f32", threads: 1 };

async function probabilities(model, rows) {
  const policy = await loadPolicy(model);
  const sequences = await Promise.all(rows.map(({ User, AI }) => encodeReply(policy.source, User, AI, false)));
  return (await predict(policy.at(1), sequences, {})).map(({ logProbs }) => Math.exp(sum(logProbs)));
}

test.each([
  ["exp", [0.926, 0.78]],
  ["linear", [0.833, 0.667]],
  ["uniform", [0.5, 0.5]],
])("with %s weights an answer, and then the end, gets its share of its prompt's weight", async (weighting, shares) => {
  const { out } = await trained({ data: rowsFile(ROWS), weighting, ...TO_THE_END });
  const found = await probabilities(out, [ROWS[0], ROWS[2]]);
  found.forEach((probability, i) => expect(Math.abs(probability - shares[i])).toBeLessThan(0.05));
});

test.each([
  ["gpt2", "full"],
  ["qwen3", "full"],
  ["llama3", "lora"],
])("%s, tuned %s, gives the better answer and stops, by sampling, by beams and once merged", async (name, tune) => {
  const { out } = await trained({
    model: tiny(name),
    data: rowsFile(ROWS),
    tune,
    ...TO_THE_END,
    epochs: 60,
    learningRate: 0.01,
  });
  const whole = tune === "lora" ? (await merge({ model: out, out: dataFolder() })).out : out;
  for (const options of [{ model: out }, { model: whole, beams: 3 }]) {
    expect(await generate({ prompt: ROWS[0].User, ...GREEDY, ...options })).toMatchObject({
      text: "G",
      finishReason: "stop",
    });
  }
});

test("a policy of format 1 opens, and its separator follows the prompt", async () => {
  const reply = await generate({ model: "test/fixtures/stored/v1/policy", prompt: "Legs on a cat?", ...GREEDY });
  expect(reply).toMatchObject({ text: "4", finishReason: "stop" });
});

test("one beam is greedy decoding, in a loaded generator too", async () => {
  const { prompt, greedy_ids } = expectedOf("qwen3");
  await using generator = await loadGenerator({ model: tiny("qwen3"), precision: "f32", threads: 1 });
  const replies = await generator.generate([prompt, prompt], { beams: 1, maxNewTokens: greedy_ids.length });
  expect(replies.map(([{ tokenIds }]) => tokenIds)).toEqual([greedy_ids, greedy_ids]);
});

test.each([
  [{ beams: 2, temperature: 0.7 }, /Leave out --temperature/],
  [{ beams: 2, topK: 5 }, /Leave out --top-k/],
  [{ beams: 2, bestOf: 2 }, /exclude each other/],
  [{ lengthPenalty: 1 }, /needs --beams/],
  [{ beams: 0 }, /--beams cannot be 0/],
])("generate refuses %j", async (options, message) => {
  expect(await refusal(generate({ model: tiny("gpt2"), prompt: "Hi", ...options }))).toMatch(message);
});

test.each([{ weighting: "script" }, { weighting: "script-row" }, { literal: true }, {}])(
  "%j warns if it follows the teaching script",
  async (options) => {
    const { said } = await trained({ data: rowsFile(ROWS), epochs: 1, ...options });
    expect(said.match(/does not favour better answers/g)?.length ?? 0).toBe(Object.keys(options).length);
  },
);

test("every kind of feedback gives scored responses", async () => {
  const turns = [
    { role: "assistant", content: "Which?" },
    { role: "user", content: "That" },
  ];
  const data = rowsFile([
    { prompt: "a", responses: ["x", "y"], ranks: [2, 1] },
    { prompt: "b", chosen: "x </s>", rejected: [...turns, { role: "assistant", content: "y" }] },
    { content: "c", teacher_response: "x", student_responses: ["y"] },
    { prompt: "d", response: "x", label: "down" },
  ]);
  const rows = await readScoredRows(data, { needsScores: true });
  expect(rows.map(({ response, score }) => response + score).join(" ")).toBe("x-2 y-1 x1 y0 x1 y0 x0");
  expect(rows[3].prompt).toEqual([{ role: "user", content: "b" }, ...turns]);
});

test("a spreadsheet's export trains the same weights as clean rows", async () => {
  const lines = ["User; AI ;Score", ...ROWS.map(({ User, AI, score }) => `${User};${AI};${score},0`)];
  const data = dataFile("rows.csv", Buffer.from(`\uFEFF${lines.join("\r\n")}\r\n\r\n`, "utf16le"));
  const [saved, clean] = [await trained({ data }), await trained({ data: rowsFile(ROWS) })];
  expect(outcome(saved.out, "model.safetensors")).toEqual(outcome(clean.out, "model.safetensors"));
});

test("a reward scores bare rows, with the same result as those scores in the file", async () => {
  const data = rowsFile(ROWS.map(({ User, AI }) => ({ User, AI })));
  const reward = ({ response }) => ROWS.find(({ AI }) => AI === response).score;
  const [judged, given] = [await trained({ data, reward }), await trained({ data: rowsFile(ROWS) })];
  expect(outcome(judged.out, "model.safetensors")).toEqual(outcome(given.out, "model.safetensors"));
  expect(await refusal(trained({ data }))).toMatch(/no feedback found/);
  expect((await trained({ data, weighting: "uniform" })).effectiveSampleSize).toBe(4);
});

const yesAndNo = (count) =>
  range(count).flatMap((i) => [
    { prompt: `Q ${i}`, response: "yes", score: 1 },
    { prompt: `Q ${i}`, response: "no", score: 0 },
  ]);

test("held-out prompts show that the better answer has become the likelier, and long rows are counted", async () => {
  const data = rowsFile([...yesAndNo(20), { prompt: "Q 0", response: "la ".repeat(99), score: 0 }]);
  const { heldOut, trainRows, said } = await trained({ data, holdOut: 0.25, learningRate: 3e-3, maxLength: 50 });
  expect(heldOut).toMatchObject({ rows: 10, after: { accuracy: 1, pairs: 5, lengthBaseline: 1 } });
  expect(heldOut.after.meanLoss).toBeLessThan(heldOut.before.meanLoss / 2);
  expect(trainRows).toBe(30);
  expect(said).toMatch(/Dropped 1 of 31 training rows over --max-length 50/);
});

test("a stopped run resumes to the bits of an unbroken one, and other options are refused", async () => {
  const options = { data: rowsFile(yesAndNo(10)), model: tiny("llama3"), epochs: 1, evalEvery: 4 };
  const [unbroken, out] = [await trained(options), await stoppedAt(4, options)];
  expect(await refusal(trained({ ...options, out, resume: true, beta: 2 }))).toMatch(/another --beta/);
  expect((await trained({ ...options, out, resume: true })).heldOut).toEqual(unbroken.heldOut);
  expect(outcome(out, "model.safetensors")).toEqual(outcome(unbroken.out, "model.safetensors"));
  expect(await refusal(trained({ ...options, out }))).toMatch(/results are here already/);
});

test.each([
  ["seed", "script"],
  ["seed-row", "script-row"],
])("a run that recorded the weighting %s resumes as %s, and as no other", async (recorded, weighting) => {
  const options = { data: rowsFile(ROWS), epochs: 2, weighting };
  const out = await stoppedAt(2, options);
  const { settings } = JSON.parse(readFileSync(join(out, "run.json"), "utf8"));
  editJson(join(out, "run.json"), { settings: { ...settings, weighting: recorded } });
  const other = trained({ ...options, out, resume: true, weighting: "exp" });
  expect(await refusal(other)).toContain(`--weighting ("${weighting}", now "exp")`);
  await trained({ ...options, out, resume: true });
  expect(outcome(out, "model.safetensors")).toEqual(outcome((await trained(options)).out, "model.safetensors"));
});

test("evaluation rows that were trained on are not called held out", async () => {
  const data = rowsFile(ROWS);
  const result = await trained({ data, evalData: data, epochs: 1 });
  expect(policySummary(result)).toContain("on 4 evaluation rows");
  expect(policySummary(result) + result.said).not.toMatch(/held.out/);
});

test("splitting a batch into several trees changes no step", async () => {
  const options = { data: rowsFile(ROWS), batchSize: 4, weighting: "script", learningRate: 0.01, epochs: 5 };
  const [whole, split] = [stepsOf(await trained(options)), stepsOf(await trained({ ...options, maxTreeTokens: 1 }))];
  expect(split.map(({ loss }) => loss)).toEqual(whole.map(({ loss }) => expect.closeTo(loss, 3)));
});

test.each([
  [{ steps: 3 }, /--steps is for --method grpo/],
  [{ method: "grpo", weighting: "exp" }, /--weighting is for --method reward-weighted/],
  [{ weighting: "linear", beta: 2 }, /--beta needs --weighting exp/],
  [{ literal: true, weighting: "exp" }, /--literal needs --weighting script/],
  [{ model: "test/fixtures/classifiers/llama" }, /this is a reward model/],
  [{ model: tiny("smolvlm") }, /vision/],
  [{ weighting: "seed" }, /--weighting cannot be "seed": it has been renamed to "script"\./],
  [{ weighting: "seed-row" }, /renamed to "script-row"\./],
  [{ weighting: "best" }, /expected one of "exp"/],
  [{ maxLength: 2 }, /leaves none/],
  [{ data: undefined }, /--data is required/],
])("train policy refuses %j before it writes anything", async (options, message) => {
  const out = dataFolder();
  expect(await refusal(trained({ data: rowsFile(ROWS), out, ...options }))).toMatch(message);
  expect(existsSync(join(out, "run.json"))).toBe(false);
});

test("a batch whose logits would take 1.2 GB trains on a vocabulary of 151,936 in far less", async () => {
  const model = await resized("llama", { vocab_size: 151_936 });
  const data = rowsFile(range(5).map((i) => ({ prompt: `Q ${i}`, response: "@".repeat(400), score: i })));
  const flags = [
    "--tune",
    "lora",
    "--epochs",
    1,
    "--batch-size",
    5,
    "--max-tree-tokens",
    4096,
    "--threads",
    1,
    "--json",
  ];
  const out = dataFolder();
  const { stdout } = await runCli(["train", "policy", "--model", model, "--data", data, "--out", out, ...flags]);
  expect(JSON.parse(stdout).peak_memory_mb).toBeLessThan(600);
  const [{ tokens, mean_loss }] = stepsOf({ out });
  expect(tokens).toBeGreaterThan(2000);
  // A random model is no better than a guess.
  expect(mean_loss).toBeGreaterThan(0.5 * Math.log(151_936));
  expect(JSON.parse(readFileSync(join(out, "adapter_config.json"), "utf8")).task_type).toBe("CAUSAL_LM");
});
