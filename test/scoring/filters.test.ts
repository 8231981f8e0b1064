import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { score } from "../../src/commands/reward/score.js";
import { loadFeedback } from "../../src/data/load.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { linesOf, manyRows, MODEL, scored } from "./support.js";

const ROWS = [
  ["P", 1, 0.6],
  ["Q", 5, 0.9],
  [" P ", 3, 0.8],
  ["R", 2, 0.7],
  ["Q", -1, 0.3],
  ["P", 3, 0.8],
  ["S", 0, 0.5],
  ["S", 0, 0.5],
].map(([prompt, score, probability], id) => ({ id, prompt, response: `r${id}`, score, probability }));
const UNSCORED = { id: 8, prompt: "R", response: "r8", score: null, score_error: "no verdict" };

const filtered = async (options, rows = [...ROWS, UNSCORED]) =>
  linesOf((await scored(rows, { model: undefined, ...options })).out);

test.each([
  [{ minScore: 2 }, [1, 2, 3, 5]],
  [{ minScore: -9 }, [0, 1, 2, 3, 4, 5, 6, 7]],
  [{ minScore: 9 }, []],
  [{ minProbability: 0.8 }, [1, 2, 5]],
  [{ top: 2 }, [1, 2]],
  [{ top: 0.5 }, [1, 2, 3, 5]],
  [{ bestPerPrompt: true }, [1, 2, 3, 6]],
  [{ bestPerPrompt: true, minScore: 1, top: 3 }, [1, 2, 3]],
])("with no scorer, %o keeps these rows by their own scores", async (options, ids) => {
  expect(await filtered(options)).toEqual(ids.map((id) => ROWS[id]));
});

test("a pair is a prompt's best and worst row, with the other columns of both", async () => {
  const side = (name, id) => ({
    [name]: `r${id}`,
    [`${name}_id`]: id,
    [`${name}_score`]: ROWS[id].score,
    [`${name}_probability`]: ROWS[id].probability,
  });
  const pairs = [
    { prompt: "Q", ...side("chosen", 1), ...side("rejected", 4) },
    { prompt: " P ", ...side("chosen", 2), ...side("rejected", 0) },
  ];
  expect(await filtered({ pairs: true })).toEqual(pairs);
  expect(await filtered({ pairs: true, minScore: 4 })).toEqual(pairs.slice(0, 1));
});

test("a file in which no prompt has two responses gives no pair, and a warning that says why", async () => {
  const warnings = async (rows) =>
    (await scored(rows, { model: undefined, pairs: true })).said.filter((line) => line.startsWith("No pair was made"));
  expect(await warnings(ROWS.slice(0, 2))).toHaveLength(1);
  expect(await warnings(ROWS)).toEqual([]);
});

test.each(["jsonl", "csv", "parquet"])("pairs of conversations in %s train with their tools", async (format) => {
  const tools = [{ type: "function", function: { name: "track" } }];
  const call = {
    role: "assistant",
    content: "",
    tool_calls: [{ type: "function", function: { name: "track", arguments: { id: 1 } } }],
  };
  const rows = [
    { system: "Be brief.", prompt: "Where?", tools, response: "Here.", score: 0 },
    { prompt: "Q", response: "good", score: 1 },
    { system: "Be brief.", prompt: "Where?", tools, response: [call], score: 1 },
    { prompt: "Q", response: "bad", score: 0 },
  ];
  const { out } = await scored(rows, { model: undefined, pairs: true }, `pairs.${format}`);
  const byRank = ({ groups }) =>
    groups.map(({ prompt, responses, pairs: [pair] }) => [prompt, responses[pair.chosen], responses[pair.rejected]]);
  const direct = byRank(await loadFeedback(dataFile("rows.jsonl", jsonLines(rows))));
  expect(byRank(await loadFeedback(out))).toEqual(direct.toReversed());
  if (format === "jsonl") expect(linesOf(out)[0].chosen).toEqual([{ role: "assistant", content: "good" }]);
});

test("a filter of a scored table gives numbers as scores", async () => {
  const data = dataFile("a.csv", "prompt;response;score\nQ;A;1,5\nQ;B;0,5\n");
  expect(await filtered({ minScore: 1 }, data)).toEqual([{ prompt: "Q", response: "A", score: 1.5 }]);
});

test.each(["csv", "parquet"])("a filter that keeps nothing leaves %s that reads as no rows", async (format) => {
  const { out, written } = await scored(ROWS, { model: undefined, minScore: 9 }, `out.${format}`);
  expect([written, (await loadFeedback(out)).counts.rows]).toEqual([0, 0]);
  expect(readFileSync(out, "latin1")).toContain("probability");
});

test("shards cover every row once, and keep a prompt whole where a filter needs it", async () => {
  const rows = manyRows(22);
  for (const options of [{}, { bestPerPrompt: true }]) {
    const parts = [];
    for (const shard of ["1/3", "2/3", "3/3"]) parts.push(linesOf((await scored(rows, { ...options, shard })).out));
    expect(parts.flat().sort((a, b) => a.id - b.id)).toEqual(linesOf((await scored(rows, options)).out));
    if (!options.bestPerPrompt) expect(parts[0].map(({ id }) => id)).toEqual([1, 4, 7, 10, 13, 16, 19]);
  }
});

test.each([
  [{ top: 1, shard: "0/2" }, "--top needs every row's score"],
  [{ minProbability: 0.5 }, "these scores come with none"],
  [{ model: undefined, minScore: 0 }, 'line 1: no "score"'],
  [{ model: undefined }, "--model"],
  [{ top: 1.5 }, "a whole number"],
  [{ out: undefined, minScore: 0 }, "--min-score needs --out"],
  [{ out: "scores.txt" }, "End it in .jsonl, .csv or .parquet"],
])("%o is refused", async (options, message) => {
  const given = { data: dataFile("a.jsonl", jsonLines(manyRows(2))), model: MODEL, out: join(dataFolder(), "a.csv") };
  expect(await refusal(score({ ...given, ...options }))).toContain(message);
});
