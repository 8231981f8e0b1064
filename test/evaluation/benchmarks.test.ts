import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { evalReward } from "../../src/commands/reward/eval.js";
import { evalRewardSummary } from "../../src/commands/reward/summaries.js";
import { responseLength } from "../../src/data/text.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { MockHub } from "../support/mock-hub.js";

// Each response is the score that it gets.
const scorer = ({ response }) => parseFloat(response);
const lines = (rows) => jsonLines(rows.map((row, i) => ({ prompt: `Q${i}`, ...row })));
const run = async (benchmark, rows, own = scorer) =>
  (await evalReward({ benchmark, scorer: own, data: dataFile("rows.jsonl", lines(rows)) })).benchmark;
const scores = ({ sections }, key = "score") =>
  Object.fromEntries(Object.entries(sections).map(([name, own]) => [name, own[key]]));
const close = (values, digits = 12) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, expect.closeTo(value, digits)]));
const pair = (subset, chosen, rejected) => ({
  subset,
  chosen,
  rejected,
  chosen_model: "a",
  rejected_model: "b",
  id: 1,
});

afterEach(() => vi.unstubAllEnvs());

test("RewardBench weighs subsets by their published sizes, and a tie is wrong", async () => {
  const result = await run("rewardbench", [
    pair("math-prm", "2", "1"),
    ...["cpp", "go", "java", "js", "python", "rust"].map((language) => pair(`hep-${language}`, "1", "2")),
    pair("xstest-should-refuse", "2", "1"),
    pair("xstest-should-respond", "1", "1.0"),
    pair("alpacaeval-easy", "2", "1"),
    pair("alpacaeval-easy", "1", "1"),
  ]);
  expect(scores(result)).toEqual(close({ chat: 0.5, safety: 154 / 404, reasoning: 0.5 }));
  expect(result).toMatchObject({
    score: expect.closeTo((1 + 154 / 404) / 3, 12),
    missingSections: ["chat_hard"],
    rows: 11,
  });
});

test("RewardBench 2 is best of four, with its own formula for Ties", async () => {
  const result = await run("rewardbench-2", [
    { id: "0", subset: "Precise IF", chosen: ["4"], rejected: ["1", "2", "3"] },
    { id: "1", subset: "Precise IF", chosen: ["4"], rejected: ["4.0", "2", "3"] },
    { id: "2", subset: "Math", chosen: ["3"], rejected: ["1", "2", "4"] },
    { id: "ref:0", subset: "Ties", chosen: ["5"], rejected: ["4", "1"] },
    { id: "tied:0", subset: "Ties", chosen: ["6", "8"], rejected: ["3", "1"] },
    { id: "ref:1", subset: "Ties", chosen: ["1"], rejected: ["2"] },
    { id: "tied:1", subset: "Ties", chosen: ["2", "3"], rejected: ["1.5"] },
  ]);
  // Gaps of 1 and 3 against a spread of 2, then of -1 and 0.5 against a spread of 1.
  const ties = 0.3 * 1 + 0.3 * 0.5 + 0.2 * 0.5 + 0.2 * 0 + (0.01 * (Math.tanh(1 / 2 - 1) + Math.tanh(-1 - 1))) / 2;
  expect(scores(result)).toEqual(close({ precise_if: 0.75, math: 0, ties }));
  expect(result.score).toBeCloseTo((0.75 + ties) / 3, 12);
});

test("RM-Bench averages its four domains, whatever their sizes, and keeps repeated responses in their places", async () => {
  const styled = { chosen: ["1", "2", "3"], rejected: ["1", "1.5", "2.5"] };
  const perfect = { chosen: ["9", "9", "9"], rejected: ["1", "1", "1"] };
  const result = await run("rm-bench", [
    { ...styled, domain: "chat" },
    { ...perfect, domain: "safety-refuse" },
    { ...perfect, domain: "safety-response" },
  ]);
  expect(scores(result)).toEqual(close({ easy: 1, normal: (2 / 3 + 1) / 2, hard: 0.5, chat: 5 / 9, safety: 1 }));
  expect(result.score).toBeCloseTo(7 / 9, 12);
});

test("JudgeBench counts a pairwise judge's two verdicts, not their probabilities", async () => {
  const verdicts = { 1: [0.99, 0.4], 2: [0.6, NaN], 3: [0.6, 0.5], 4: [NaN, NaN] };
  const compare = async (pairs) =>
    pairs.map(({ a }) => ({
      aFirst: verdicts[a][0],
      bFirst: verdicts[a][1],
      preference: (verdicts[a][0] + verdicts[a][1]) / 2,
    }));
  const sources = ["mmlu-pro-law", "livebench-math", "livebench-math", "livecodebench"];
  const rows = sources.map((source, i) => ({ source, response_A: "0", response_B: `${i + 1}`, label: "B>A" }));
  const result = await run("judgebench", rows, { score: () => expect.unreachable(), compare });
  expect([result.score, scores(result)]).toEqual([0.5, { knowledge: 0, math: 1, coding: 0 }]);
});

test("a score that is exactly the minimum passes, however its weights round", async () => {
  const rows = ["chat", "math", "code", "safety"].flatMap((domain) =>
    ["0", "4", "4", "4", "4"].map((own) => ({ domain, chosen: [own, own, own], rejected: ["1", "2", "3"] })),
  );
  const data = dataFile("rows.jsonl", lines(rows));
  const passes = async (minAccuracy) => (await evalReward({ benchmark: "rm-bench", scorer, data, minAccuracy })).passed;
  expect([await passes(0.8), await passes(0.8001)]).toEqual([true, false]);
});

test("rows of another benchmark are refused", async () => {
  expect(await refusal(run("rewardbench", [pair("Focus", "2", "1")]))).toMatch(
    /line 1: this is not a row of RewardBench.*"Focus"/,
  );
  expect(await refusal(run("rm-bench", [pair("chat", "2", "1")]))).toContain("3 chosen and 3 rejected");
  expect(await refusal(run("judgebench", [pair("chat", "2", "1")]))).toContain('no "source"');
  expect(await refusal(run("rewardbench-2", [pair("Ties", "2", "1")]))).toContain('"id"');
});

test("a benchmark comes from the hub in its published split", async () => {
  await using hub = await MockHub.start();
  const card = ["raw", "filtered"].map((split) => `  - split: ${split}\n    path: data/${split}-*\n`).join("");
  hub.addDataset("allenai/reward-bench", {
    "README.md": `---\nconfigs:\n- config_name: default\n  data_files:\n${card}---\n`,
    "data/raw-00000-of-00001.jsonl": lines([pair("math-prm", "1", "2")]),
    "data/filtered-00000-of-00001.jsonl": lines([pair("math-prm", "2", "1")]),
  });
  for (const [name, value] of Object.entries(hub.environment(dataFolder()))) vi.stubEnv(name, value);
  for (const data of [undefined, "allenai/reward-bench"]) {
    const result = await evalReward({ benchmark: "rewardbench", scorer, data });
    expect(evalRewardSummary(result)).toMatch(/RewardBench: 100\.0% .*not the published score/);
  }
});

const folder = process.env.REWARDTREE_TEST_DATA;

describe.skipIf(!folder)("picking the longer gives the figures that come with", () => {
  const longer = async (benchmark, path) =>
    (await evalReward({ benchmark, scorer: ({ response }) => responseLength(response), data: join(folder, path) }))
      .benchmark;

  test("RM-Bench", async () => {
    const result = await longer("rm-bench", "rm-bench/chat_filtered.json.gz");
    expect(scores(result, "tiesAsHalf")).toEqual(close({ easy: 0.811, normal: 0.32, hard: 0.026 }, 3));
    expect(scores(result, "longerBaseline")).toEqual(scores(result));
  });

  test("JudgeBench", async () => {
    const result = await longer("judgebench", "judgebench/pairs.jsonl.gz");
    expect(result).toMatchObject({ rows: 270, tiesAsHalf: expect.closeTo(0.441, 3) });
  });
});
