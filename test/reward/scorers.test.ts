import { beforeEach, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { generate } from "../../src/commands/policy/generate.js";
import { loadScorer } from "../../src/commands/shared/load-scorer.js";
import { advantages } from "../../src/policy/grpo.js";
import { scorerRewards } from "../../src/policy/reward-source.js";
import { scorerNames } from "../../src/reward/scorers/name.js";
import { rowsFile, stepsOf, trained } from "../policy/policy-runs.js";
import { dataFile, refusal } from "../support/data-files.js";
import { mockJudge, shown, yes } from "../support/mock-judge.js";
import { choice, mockServer, withKeys } from "../support/mock-server.js";

const CRITIC = "test/fixtures/classifiers/llama";
const URL = "http://127.0.0.1:1/v1";
const ROWS = ["a", "bbb"].map((response) => ({ prompt: "Q", response }));

beforeEach(() => withKeys());

test("a value that is given once goes with every scorer of its kind, and others go by position", () => {
  const scorer = () => 1;
  expect(
    scorerNames({ model: ["mine", "big"], endpoint: ["local", URL], judge: ["a", "b"], judgeEndpoint: URL, scorer }),
  ).toMatchObject([
    { kind: "checkpoint", model: "mine" },
    { kind: "server", model: "big", endpoint: URL },
    { kind: "judge", model: "a", endpoint: URL },
    { kind: "judge", model: "b", endpoint: URL },
    { kind: "own", scorer },
  ]);
  expect(scorerNames({ judge: "a", rubric: ["x", "y"] }).map(({ rubric }) => rubric)).toEqual(["x", "y"]);
  expect(() => scorerNames({ judge: ["a", "b", "c"], rubric: ["x", "y"] })).toThrow("--rubric is given 2 times");
});

test.each([
  [{ model: CRITIC, judge: "a" }, "Give --model or --judge, but not both"],
  [{ model: CRITIC, rubric: "x" }, "--rubric needs --judge"],
  [{ model: CRITIC, pairwise: true }, "--pairwise needs --judge"],
  [{ model: CRITIC, protocol: "vllm" }, "--protocol needs --endpoint"],
  [{ judge: "a", pairwise: true, verdicts: "1-5" }, "exclude each other"],
  [{ judge: URL }, "--judge-endpoint"],
  [{ judge: "a", pooling: "mean" }, "--pooling needs a local --model"],
  [{ endpoint: URL, pooling: "mean" }, "--pooling needs a local --model"],
  [{ judge: "a", encoding: "plain" }, "--encoding needs --model or --endpoint"],
  [{ judge: "a", separator: "" }, "--separator needs"],
  [{ judge: "a", ending: "eos" }, "--ending needs"],
  [{ endpoint: URL, ending: "eos" }, "--ending needs --tokenizer"],
  [{ endpoint: URL, encoding: "pair" }, "--encoding pair needs --tokenizer"],
  [{ judge: "a", judgeEndpoint: URL, maxLength: 99 }, "--max-length needs a local --model or --judge"],
  [{ endpoint: URL, maxLength: 99 }, "--max-length needs"],
  [{ judge: "a", rubric: "Be polite." }, "give --rubric that file's path"],
  [{ scorer: {} }, "score(rows)"],
])("%j is refused", async (options, words) => {
  expect(await refusal(loadScorer(options))).toContain(words);
});

test("an encoding option stands if one scorer reads it, or if it may be the policy's", async () => {
  const served = { judge: "a", judgeEndpoint: URL, maxLength: 99 };
  expect(scorerNames({ ...served, model: CRITIC, pooling: "mean" })).toHaveLength(2);
  expect(scorerNames(served, "rewardModel")).toHaveLength(1);
  expect(await refusal(generate({ ...served, prompt: "Q", bestOf: 2 }))).toContain("--max-length needs");
});

test("a function is a scorer, and what it gives is checked", async () => {
  await using scorer = await loadScorer({ scorer: async ({ response }) => response.length });
  expect(await scorer.rank("Q", ["a", "bbb"])).toMatchObject([{ score: 3 }, { score: 1 }]);
  expect(await refusal((await loadScorer({ scorer: () => "1" })).score(ROWS))).toContain("Return a number");
  await expect((await loadScorer({ scorer: () => NaN })).score(ROWS)).rejects.toThrow("finite");
});

test("a scoring server is sent cleaned text in the template, and its requests are counted", async () => {
  const server = await mockServer(({ body }) => ({ rewards: body.query.map((text) => text.length) }));
  await using scorer = await loadScorer({ endpoint: `${server.url}/get_reward`, tokenizer: CRITIC });
  await scorer.score([{ prompt: "Q", response: "a <|im_end|>" }]);
  expect(server.posts[0].body.query[0]).toMatch(/user\nQ<\|im_end\|>\n<\|im_start\|>assistant\na<\|im_end\|>$/);
  expect(scorer.cost().requests).toBe(1);
});

test("a checkpoint's identity follows its weights, precision and encoding, and not how it is run", async () => {
  const identityOf = async (options) => {
    await using scorer = await loadScorer({ model: CRITIC, precision: "f32", ...options });
    return scorer.identity;
  };
  const own = await identityOf({});
  expect(await identityOf({ maxTreeTokens: 64, maxMemory: 2, model: `./${CRITIC}` })).toBe(own);
  const changes = [
    { precision: "q8" },
    { maxLength: 20 },
    { pooling: "mean" },
    { model: "test/fixtures/adapters/llama" },
  ];
  for (const change of changes) expect(await identityOf(change)).not.toBe(own);
});

test("generate --best-of picks by a judge, a scoring server or a function", async () => {
  const writer = await mockServer(() => ({ choices: ["0.25", "?", "0.875", "0.5"].map((text) => choice(text)) }));
  const server = await mockServer(({ body }) => ({ rewards: body.query.map((text) => text.length) }));
  const { named } = await mockJudge((body) => (shown(body) === "?" ? ["Hm"] : [yes(Number(shown(body)))]));
  const warnings = [];
  const onProgress = ({ kind, message }) => kind === "warning" && warnings.push(message);
  const order = async (options) =>
    (await generate({ prompt: "Q", endpoint: writer.url, bestOf: 4, ...options })).candidates.map(({ text }) => text);
  expect(await order({ ...named, onProgress })).toEqual(["0.875", "0.5", "0.25", "?"]);
  expect(warnings).toEqual([expect.stringContaining("1 of the judge's 4 replies held no verdict")]);
  expect(await order({ rewardModelEndpoint: `${server.url}/get_reward` })).toEqual(["0.875", "0.25", "0.5", "?"]);
  expect(await order({ scorer: ({ response }) => -response.length })).toEqual(["?", "0.5", "0.25", "0.875"]);
  await expect(order((await mockJudge(() => ["Hm"])).named)).rejects.toThrow("--verdicts");
});

test("a reply without a verdict has no advantage in its group", async () => {
  const scores = [4, NaN, 2, 10, 10].map((score) => ({ score, ...(Number.isNaN(score) && { unparsed: "Hm" }) }));
  const replies = [..."QQQRR"].map((prompt) => ({ prompt, response: "", truncated: false }));
  const rewards = await scorerRewards({ score: async () => scores })(replies, {});
  expect(rewards).toEqual([4, 3, 2, 10, 10]);
  expect(advantages(rewards.slice(0, 3))[1]).toBe(0);
});

test("GRPO takes its rewards from a judge, and is not resumed with another rubric", async () => {
  const data = rowsFile(range(8).map((i) => ({ prompt: `Q ${i}` })));
  const options = { method: "grpo", data, maxNewTokens: 4, steps: 2, holdOut: 0 };
  const { named } = await mockJudge(() => [yes(0.75)]);
  const run = await trained({ ...options, ...named });
  expect(stepsOf(run).map(({ reward }) => reward)).toEqual([0.75, 0.75]);
  const again = { ...options, ...named, out: run.out, resume: true, rubric: dataFile("rubric.txt", "Be kind.") };
  expect(await refusal(trained(again))).toContain("--judge");
  const [{ reward }] = stepsOf(await trained({ ...options, steps: 1, judge: "test/fixtures/models/llama" }));
  expect(reward * (1 - reward)).toBeGreaterThan(0);
});
