import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mean, range, sum } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { generate, loadScorer, trainCritic } from "../../src/index.js";
import { compareReplies } from "../../src/policy/grpo-evaluation.js";
import { rollOut } from "../../src/policy/rollouts.js";
import { predict } from "../../src/inference/sequences.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { backpropagate } from "../../src/tensor/run.js";
import { CHUNK_LOGITS, targetLogProbabilities } from "../../src/tensor/targets.js";
import { teacherRows } from "../critic/critic-runs.js";
import { refusal } from "../support/data-files.js";
import { forThisTest, largestDifference, readLines, testStorage } from "../support/engine.js";
import { mockServer } from "../support/mock-server.js";
import { copyOf } from "../support/model-folders.js";
import { loadPolicy, outcome, rowsFile, stepsOf, stoppedAt, tiny, trained } from "./policy-runs.js";

const ADAPTER = "adapter_model.safetensors";
const CRITIC = "test/fixtures/classifiers/llama";
const prompts = (count = 20) => rowsFile(range(count).map((i) => ({ prompt: `Q ${i}` })));
const grpo = (options) => ({
  method: "grpo",
  data: prompts(),
  maxNewTokens: 4,
  steps: 3,
  learningRate: 0.02,
  ...options,
});
const digits = ({ response }) => response.replace(/\D/g, "").length;

test("log-probabilities and gradients over several chunks of logits equal the formula's, even for a hopeless target", async () => {
  const [storage, random] = [await testStorage({ threads: 1 }), new Random(1)];
  const [vocabulary, rows, temperature] = [CHUNK_LOGITS / 32, 70, 0.5];
  // Half of the tokens have the logit x / T and half -x / T.
  const weight = storage.hold(
    "f32",
    [1, vocabulary],
    new Float32Array(vocabulary).map((_, id) => (id % 2 ? -1 : 1)),
  );
  const xs = new Float32Array(rows).map((_, row) => (row === 0 ? -100 : random.normal()));
  const states = storage.hold("f32", [1, rows], xs);
  forThisTest(await AdamW.create(storage.device, new Map([["states", states]])));
  const targets = Int32Array.from(range(rows), (row) => 2 * row);

  const build = (g) => targetLogProbabilities(g, states, weight, targets, temperature);
  await backpropagate(storage.device, build, (values) => {
    xs.forEach((x, row) => {
      const z = x / temperature;
      expect(values[2 * row]).toBeCloseTo(z - Math.log(vocabulary * Math.cosh(z)), 3);
      expect(values[2 * row + 1] === 0).toBe(x > 0);
    });
    return values.map((_, i) => i / rows);
  });
  const slopes = xs.map((x, row) => (((2 * row) / rows) * (1 - Math.tanh(x / temperature))) / temperature);
  expect(largestDifference(states.gradient.read(), slopes)).toBeLessThan(5e-3);
});

test("rollouts are drawn from the distribution that the update assumes, and keep their end token", async () => {
  const { out } = await trained({
    data: rowsFile([{ prompt: "Hi", response: "", score: 1 }]),
    epochs: 6,
    learningRate: 2e-3,
  });
  const policy = await loadPolicy(out);
  const ids = await Promise.all(["Hi", "Hi there"].map((prompt) => policy.language.encodePrompt(prompt, false)));
  const [group] = await rollOut(
    policy.language,
    ids,
    { samples: 600, temperature: 0.8, maxNewTokens: 1, seed: 1, occasion: 0 },
    {},
  );
  const ended = group.filter(({ truncated }) => !truncated);
  expect([...ended[0].sequence.targets]).toEqual([policy.source.endId]);
  const [{ logProbs }] = await predict(policy.at(0.8), [ended[0].sequence], {});
  const p = Math.exp(sum(logProbs));
  expect(p * (1 - p)).toBeGreaterThan(0.05);
  expect(Math.abs(ended.length / 600 - p)).toBeLessThan(3 * Math.sqrt((p * (1 - p)) / 600));
});

test.each(["lora", "full"])(
  "%s: GRPO raises a function's reward on held-out prompts, and KL grows from 0",
  async (tune) => {
    const run = await trained(
      grpo({ reward: digits, steps: 25, tune, learningRate: tune === "lora" ? 0.02 : 0.005, holdOut: 0.3 }),
    );
    expect(run.heldOut.rewardGain.interval[0]).toBeGreaterThan(1);
    const steps = stepsOf(run);
    expect(steps[0].kl).toBeLessThan(1e-9);
    expect(steps.at(-1).kl).toBeGreaterThan(0.1);
    const [{ prompt, after }] = readLines(join(run.out, "held_out_replies.jsonl"));
    const reply = await generate({
      model: run.out,
      prompt,
      temperature: 0,
      maxNewTokens: 4,
      precision: "f32",
      threads: 1,
    });
    expect(reply.text).toBe(after.response);
  },
);

test("a heavy KL term holds the policy near its start", async () => {
  const klOf = async (klWeight) =>
    mean(
      stepsOf(await trained(grpo({ reward: digits, steps: 15, klWeight, learningRate: 0.005 })))
        .slice(-5)
        .map(({ kl }) => kl),
    );
  expect(await klOf(20)).toBeLessThan((await klOf(0)) / 3);
});

test("a reward that pays for length is reported, in the result and on the page", async () => {
  const brief = rowsFile(range(8).map((i) => ({ prompt: `Q ${i}`, response: "a".repeat(i % 3), score: 1 })));
  const { out: model } = await trained({ data: brief, epochs: 10, learningRate: 3e-3 });
  const run = await trained(grpo({ model, reward: ({ response }) => response.length, steps: 20, maxNewTokens: 12 }));
  expect(run.warnings.join()).toMatch(/pay for length/);
  expect(readFileSync(run.report, "utf8")).toMatch(/pay for length/);
});

test("a reward model gives the same run from its folder, as a loaded scorer, and nothing else is resumed with it", async () => {
  await using scorer = await loadScorer({ model: CRITIC, precision: "f32", threads: 1 });
  const options = grpo({});
  const [named, loaded] = [
    await trained({ ...options, rewardModel: CRITIC }),
    await trained({ ...options, reward: scorer }),
  ];
  expect(outcome(named.out, ADAPTER)).toEqual(outcome(loaded.out, ADAPTER));
  const other = { ...options, rewardModel: "test/fixtures/adapters/llama", out: named.out, resume: true };
  expect(await refusal(trained(other))).toMatch(/another --reward-model/);
});

test("a scoring endpoint is sent each conversation in the chat template, and its address is not stored", async () => {
  const server = await mockServer(({ body }) => ({ rewards: body.query.map((text) => text.length) }));
  const run = await trained(
    grpo({ model: tiny("llama"), rewardModelEndpoint: `${server.url}/get_reward`, holdOut: 0 }),
  );
  const texts = server.posts.flatMap(({ body }) => body.query);
  expect(texts).toHaveLength(3 * 4 * 8);
  expect(texts[0]).toMatch(/user\nQ \d+<\|im_end\|>\n<\|im_start\|>assistant\n[^]*<\|im_end\|>$/);
  expect(stepsOf(run)[0].reward).toBeCloseTo(mean(texts.slice(0, 32).map((text) => text.length)), 8);
  expect(readFileSync(join(run.out, "run.json"), "utf8")).not.toContain("127.0.0.1");
});

test("the answer grader rewards rows with a gold, and a task that is never solved is reported", async () => {
  const data = rowsFile(range(20).map((i) => ({ question: `Q ${i}`, gold: "7" })));
  const run = await trained(
    grpo({ data, steps: 40, samples: 32, batchSize: 2, model: await digitWriter(), maxNewTokens: 3 }),
  );
  expect(run.heldOut).toMatchObject({ baseline: 1, before: { accuracy: 0 }, after: { accuracy: 1, noAnswerShare: 0 } });
  const hopeless = await trained(grpo({ data: undefined, task: "arithmetic", evalSamples: 3, steps: 1 }));
  expect(hopeless).toMatchObject({ heldOut: { prompts: 3 }, warnings: [expect.stringMatching(/nothing to learn/)] });
});

/** Answers with one digit and stops, most often 3. */
async function digitWriter() {
  const rows = [..."3337"].flatMap((response) => range(4).map((i) => ({ prompt: `Q ${5 * i}`, response })));
  return (await trained({ data: rowsFile(rows), weighting: "uniform", epochs: 30, batchSize: 16, learningRate: 0.01 }))
    .out;
}

test("a gain that comes only from giving an answer at all does not show where both answered", () => {
  const replies = (answers) =>
    [...answers].map((answer) => ({
      answer: answer === "-" ? null : answer,
      correct: answer === "1",
      reward: 0,
      length: 1,
    }));
  const comparison = compareReplies(
    [..."1111"].map((gold) => ({ gold })),
    replies("12--"),
    replies("1211"),
    1,
  );
  expect(comparison).toMatchObject({
    before: { accuracy: 0.25, noAnswerShare: 0.5 },
    accuracyGain: { value: 0.5 },
    bothAnswered: { prompts: 2, gain: { value: 0 } },
  });
});

test("a stopped run resumes to the bits of an unbroken one", async () => {
  const options = grpo({ reward: digits, steps: 6 });
  const [unbroken, out] = [await trained(options), await stoppedAt(3, options)];
  await trained({ ...options, out, resume: true });
  const files = [ADAPTER, "held_out_replies.jsonl", "report.html"];
  expect(outcome(out, ...files)).toEqual(outcome(unbroken.out, ...files));
});

test.each([
  [{ reward: () => NaN }, /A reward is the number NaN/],
  [{ reward: "high" }, /must be a function or a scorer/],
  [{ reward: digits, rewardModel: CRITIC }, /exclude each other/],
  [{ reward: digits, samples: 1 }, /--samples cannot be 1/],
  [{ reward: digits, temperature: 0 }, /--temperature cannot be 0/],
  [{}, /name a --reward-model/],
])("GRPO refuses %j", async (options, message) => {
  expect(await refusal(trained(grpo(options)))).toMatch(message);
});

const joint = (options) => ({
  ...{ model: tiny("llama"), student: tiny("qwen3"), data: rowsFile(teacherRows(20)), joint: true, encoding: "plain" },
  ...{
    batchSize: 2,
    samples: 4,
    maxNewTokens: 5,
    learningRate: 5e-3,
    studentLearningRate: 0.02,
    evalEvery: 2,
    jointSteps: 3,
  },
  ...options,
});

test.each([{ warmupSteps: 0 }, { warmupSteps: 3, studentWarmup: true }])(
  "a joint run with %j resumes to the bits of an unbroken one",
  async (warmup) => {
    const options = joint(warmup);
    const unbroken = await trained(options, trainCritic);
    const steps = stepsOf(unbroken);
    expect(steps.map((step) => "reward" in step)).toEqual([...Array(warmup.warmupSteps).fill(false), true, true, true]);
    // The reference is the student as the warm-up left it.
    expect(steps.at(-3).kl).toBeLessThan(1e-9);
    expect(steps.at(-2).kl).toBeGreaterThan(1e-4);

    const plots = readFileSync(unbroken.joint.report, "utf8")
      .split("<section>")
      .filter((part) => /points="[\d.]+,[\d.]+ /.test(part));
    expect(plots.map((part) => /<h2>(.*?)</.exec(part)[1]).join()).toBe(
      "d_acc,Fixed test accuracy,Reward,KL,Length in tokens,Repetition",
    );

    const files = [ADAPTER, `student/${ADAPTER}`, "samples.jsonl", "report.html"];
    for (const step of [1, steps.length - 1]) {
      const out = await stoppedAt(step, options, trainCritic);
      await trained({ ...options, out, resume: true }, trainCritic);
      expect(outcome(out, ...files)).toEqual(outcome(unbroken.out, ...files));
    }
  },
);

test("the student is frozen in a plain warm-up, and then learns what the critic rewards", async () => {
  const run = await trained(
    joint({
      model: CRITIC,
      learningRate: 1e-9,
      warmupSteps: 2,
      jointSteps: 20,
      samples: 16,
      maxNewTokens: 2,
      holdOut: 0,
    }),
    trainCritic,
  );
  const steps = stepsOf(run);
  expect(steps.slice(0, 3).map((step) => "student_loss" in step)).toEqual([false, false, true]);
  const rewards = steps.slice(2).map(({ reward }) => reward);
  expect(mean(rewards.slice(-5))).toBeGreaterThan(Math.max(...rewards.slice(0, 3)));
  expect(run.joint).toMatchObject({ warmupSteps: 2, reward: rewards.at(-1), student: join(run.out, "student") });
});

test.each([
  [{ student: undefined }, /needs a local --student/],
  [{ temperatures: [0.3, 0.6] }, /whole distribution/],
  [{ topP: 0.9 }, /whole distribution/],
  [{ joint: false }, /--joint-steps needs --joint/],
  [{ studentWarmup: true, warmupSteps: 0 }, /--warmup-steps is 0/],
])("joint training refuses %j", async (options, message) => {
  expect(await refusal(trained(joint(options), trainCritic))).toMatch(message);
});

test("a reply gets the tag of a thought that the template opened", async () => {
  const model = copyOf(tiny("qwen3"));
  writeFileSync(
    join(model, "chat_template.jinja"),
    "{{ messages[0].content }}{% if add_generation_prompt %}<think>\n{% endif %}",
  );
  const replies = [];
  const reward = ({ response }) => replies.push(response) % 2;
  await trained({
    method: "grpo",
    model,
    data: rowsFile([{ prompt: "Q" }]),
    reward,
    steps: 1,
    samples: 2,
    maxNewTokens: 2,
  });
  expect(replies).toEqual(Array(2).fill(expect.stringMatching(/^<think>/)));
});
