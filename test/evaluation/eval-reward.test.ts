import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { snakeKeys } from "../../src/base/names.js";
import { range } from "../../src/base/numbers.js";
import { evalReward } from "../../src/commands/reward/eval.js";
import { evalRewardSummary } from "../../src/commands/reward/summaries.js";
import { loadScorer } from "../../src/commands/shared/load-scorer.js";
import { runCli } from "../support/cli.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { RANKED } from "../support/engine.js";
import { mockJudge, shown, yes } from "../support/mock-judge.js";
import { choice, mockServer } from "../support/mock-server.js";

// Each response is the score that it gets.
const scorer = ({ response }) => parseFloat(response);
const file = (rows) => dataFile("rows.jsonl", jsonLines(rows.map((row, i) => ({ prompt: `Q${i}`, ...row }))));
const right = { chosen: "2", rejected: "1" };
const wrong = { chosen: "1", rejected: "2" };

test("groups are keyed by their values as written, in --json too, and a blank is a group", async () => {
  const values = ["ToolCalls", "role", "content", "__proto__", "snake_case", 7, true];
  const data = file([
    ...values.map((Category) => ({ ...right, Category })),
    { ...wrong, Category: "ToolCalls" },
    wrong,
  ]);
  const { groups } = JSON.parse(JSON.stringify(snakeKeys(await evalReward({ scorer, data, by: "category" }))));
  expect(Object.keys(groups).sort()).toEqual([...values.map(String), "(none)"].sort());
  // Wilson's interval for 1 of 2.
  const interval = [expect.closeTo(0.0945, 4), expect.closeTo(0.9055, 4)];
  expect(groups.ToolCalls).toMatchObject({ accuracy: 0.5, interval, pairs: 2, length_baseline: 0.5 });
  expect([groups.role.accuracy, groups["(none)"].accuracy]).toEqual([1, 0]);
});

test("rows that share a prompt keep their own groups, which a dot can reach and --column can rename", async () => {
  const rated = (response, feedback, team) => ({ prompt: "Q", response, feedback, meta: { team } });
  const data = file([
    rated("4", "up", "a"),
    rated("3", "down", "a"),
    rated("1", "up", "b"),
    rated("2", "down", "b"),
    rated("9", "up", "c"),
  ]);
  const options = { scorer, data, column: ["label=feedback"] };
  const result = await evalReward({ ...options, by: "meta.team" });
  expect({ ...result.groups }).toMatchObject({
    a: { metric: "auc", accuracy: 1 },
    b: { accuracy: 0 },
    c: { accuracy: null, ratings: 1 },
  });
  expect(evalRewardSummary(result)).toMatch(/\nb +0\.0%.*\na +100\.0%.*\nc +- +nothing to compare/);
  expect(Object.keys((await evalReward({ ...options, by: "feedback" })).groups)).toEqual(["up", "down"]);
});

test("bad input is refused before anything is scored", async () => {
  const scorer = () => expect.unreachable();
  const data = file([{ ...right, topic: "a" }]);
  expect(await refusal(evalReward({ scorer, data, by: "topik" }))).toMatch(/--by topik.*\n.*topic/);
  expect(await refusal(evalReward({ scorer, data: [data, "absent.jsonl"] }))).toContain("no such file");
  expect(await refusal(evalReward({ scorer, data, html: data }))).toContain("left alone");
  expect(await refusal(evalReward({ scorer, data, minAccuracy: 80 }))).toContain("fraction");
  expect(await refusal(evalReward({ scorer, data: file([{ response: "1", label: 1 }]) }))).toContain("good and bad");
  expect(await refusal(evalReward({ scorer }))).toContain("--data is required");
  expect(await refusal(evalReward({ data }))).toContain("--model is required");
});

test("several data sets and scorers give a row each, and paired differences", async () => {
  const data = [file([...Array(30).fill(right), ...Array(10).fill(wrong)]), file([wrong, right])];
  const result = await evalReward({ scorer: [scorer, (row) => -scorer(row)], data, minAccuracy: 0.3 });
  expect(result.results.map((row) => [row.data, row.accuracy])).toEqual([
    [data[0], 0.75],
    [data[0], 0.25],
    [data[1], 0.5],
    [data[1], 0.5],
  ]);
  expect(result).toMatchObject({
    accuracy: 0.75,
    passed: false,
    differences: [{ difference: 0.5 }, { difference: 0 }],
  });
  // The differences are ±1: t(39) · √(0.75 / 39 + 1 / 40²) = 0.2850.
  expect(result.differences[0].interval).toEqual([expect.closeTo(0.215, 3), expect.closeTo(0.785, 3)]);
  expect(result.differences[0].scorer).not.toBe(result.differences[0].against);
  expect(evalRewardSummary(result)).toMatch(/\+50\.0 points \(95% interval \+21\.5 to \+78\.5\), better/);
});

test("best-of-N needs the chosen response on top, and shares a tie", async () => {
  const row = (chosen, ...rejected) => ({ chosen: [chosen], rejected });
  const data = file([
    row("4", "1", "2", "3"),
    row("3", "1", "2", "4"),
    row("3", "3.0", "1", "2"),
    row("3", "3", "3.0", "1"),
    right,
  ]);
  expect(await evalReward({ scorer, data })).toMatchObject({
    bestOfNAccuracy: expect.closeTo((1 + 0 + 1 / 2 + 1 / 3) / 4, 12),
    bestOfNChance: 0.25,
    bestOfNRows: 4,
  });
  expect(await evalReward({ scorer, data: file([right]) })).not.toHaveProperty("bestOfNAccuracy");
});

test("ratings give the worked thresholds and calibration", async () => {
  const rows = [
    ["0.951", 1],
    ["0.9501", 1],
    ["0.95", 0],
    ["0.25", 1],
    ["0.250", 0],
    ["0.05", 0],
  ];
  const data = file(rows.map(([response, label]) => ({ response, label })));
  const own = { score: async (all) => all.map((row) => ({ score: scorer(row), probability: scorer(row) })) };
  const { thresholds, calibration } = await evalReward({ scorer: own, data });
  expect(thresholds.map(({ precision, recall }) => [precision, recall])).toEqual([
    [3 / 6, 1],
    [3 / 5, 1],
    [2 / 3, 2 / 3],
    [1, 2 / 3],
    [1, 1 / 3],
  ]);
  for (const { threshold, keptShare } of thresholds)
    expect(rows.filter(([score]) => Number(score) >= threshold).length / 6).toBe(keptShare);
  expect(calibration).toMatchObject({
    source: "scorer",
    expectedCalibrationError: expect.closeTo((0.8511 + 0.5 + 0.05) / 6, 12),
    brierScore: expect.closeTo((0.049 ** 2 + 0.0499 ** 2 + 0.95 ** 2 + 0.75 ** 2 + 0.25 ** 2 + 0.05 ** 2) / 6, 12),
    bins: [{ count: 1 }, { count: 2, rating: 0.5 }, { count: 3 }],
  });
  expect((await evalReward({ scorer, data })).calibration.source).toBe("fitted");
});

async function judgeThat(reply) {
  const server = await mockServer(({ body }) => ({
    choices: [choice(reply(body.messages.at(-1).content))],
    usage: { prompt_tokens: 50, completion_tokens: 1 },
  }));
  return { judge: "tiny", judgeEndpoint: server.url, judgeCache: "none" };
}

test("a judge's unparsed reply is counted, is no low score, and cannot pass a minimum", async () => {
  const judge = await judgeThat((text) => (text.includes("zzgood") ? "Yes" : text.includes("zzbad") ? "No" : "Hmm."));
  const data = file(
    [
      ["zzgood", "zzbad"],
      ["zzgood", "odd"],
      ["odd", "zzgood"],
    ].map(([chosen, rejected]) => ({ chosen, rejected })),
  );
  const result = await evalReward({ ...judge, data, minAccuracy: 0.5 });
  expect(result).toMatchObject({ accuracy: 1, pairs: 1, unparsed: 2, passed: false, costPerRow: { inputTokens: 100 } });
  const { differences } = await evalReward({ ...judge, scorer: ({ response }) => response.length, data });
  expect(differences[0].difference).toBe(0);
});

test("a pairwise judge gives verdicts, and one that goes by position ties", async () => {
  const data = file(
    range(4).map((i) => ({ chosen: i < 3 ? "zzgood" : "odd", rejected: "zzbad", topic: i < 3 ? "a" : "b" })),
  );
  const judge = await judgeThat((text) => (text.indexOf("zzgood") > text.indexOf("zzbad") ? "B" : "A"));
  const html = join(dataFolder(), "page.html");
  const result = await evalReward({ ...judge, pairwise: true, data, by: "topic", html });
  expect(result).toMatchObject({
    accuracy: 3.5 / 4,
    ties: 1,
    loss: NaN,
    groups: { a: { accuracy: 1 }, b: { accuracy: 0.5 } },
  });
  expect(readFileSync(html, "utf8")).toContain("odd");
  const ratings = file([0, 1].map((label) => ({ response: "1", label })));
  expect(await refusal(evalReward({ ...judge, pairwise: true, data: ratings }))).toContain("only ratings");
});

test("--min-accuracy sets the exit status, and the result is still printed", async () => {
  const run = (least) =>
    runCli([
      "eval",
      "reward",
      "--model",
      "test/fixtures/adapters/llama",
      "--data",
      RANKED,
      "--min-accuracy",
      least,
      "--json",
    ]);
  const failed = await run(1);
  expect([failed.status, JSON.parse(failed.stdout).passed]).toEqual([3, false]);
  expect((await run(JSON.parse(failed.stdout).accuracy)).status).toBe(0);
});

test("--unseen gives the figures of the rows whose prompts are not in the training data", async () => {
  const rows = ["aaa", "a", "aaaa", "a", "aaa"].map((chosen, i) => ({
    prompt: `Q${i}`,
    chosen: [chosen],
    rejected: ["bb", "cc"],
    team: `t${i % 2}`,
  }));
  const [data, trainData, rest] = [rows, rows.slice(0, 2), rows.slice(2)].map((own) =>
    dataFile("rows.jsonl", jsonLines(own)),
  );
  const options = { scorer: ({ response }) => response.length, by: "team" };
  const result = await evalReward({ ...options, data, trainData, unseen: true });
  expect(result).toMatchObject({ prompts: 3, accuracy: 2 / 3, bestOfNAccuracy: 2 / 3 });
  expect(result).toEqual(await evalReward({ ...options, data: rest, trainData }));
  expect(await refusal(evalReward({ ...options, data, unseen: true }))).toContain("Give --train-data");
  expect(await refusal(evalReward({ ...options, data, trainData: data, unseen: true }))).toContain(
    "nothing to compare",
  );
});

test("a judge's calibration is that of its own chances, and it keeps its cost when it was loaded first", async () => {
  const { named } = await mockJudge((body) => [yes(Number(shown(body)))]);
  const data = file([
    { response: "0.75", label: 1 },
    { response: "0.5", label: 0 },
  ]);
  const calibration = { source: "scorer", brierScore: expect.closeTo((0.25 ** 2 + 0.5 ** 2) / 2, 12) };
  const own = { calibration, costPerRow: { inputTokens: 100, outputTokens: 1 } };
  await using loaded = await loadScorer(named);
  expect((await evalReward({ ...named, scorer: loaded, data })).results).toMatchObject([own, own]);
});
