import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readPairs } from "../../src/audit/inputs/read-pairs.js";
import { inspect, inspectionSummary } from "../../src/commands/tools/inspect.js";
import { loadFeedback, loadResponses } from "../../src/data/load.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";

const file = (...rows) => dataFile("rows.jsonl", jsonLines(rows));
const turn = (role) => (content, more) => ({ role, content, ...more });
const [system, user, assistant, tool] = ["system", "user", "assistant", "tool"].map(turn);
const CALL = { type: "function", function: { name: "cancel", arguments: { id: 1 } } };

test.each([
  [{ response: assistant(null, { toolCalls: [CALL] }) }, { content: "", tool_calls: [CALL] }],
  [
    { response: assistant(null, { function_calls: "cancel(id=1)" }) },
    { content: "<function_calls>cancel(id=1)</function_calls>" },
  ],
  [
    { response: assistant("A", { reasoning_details: [{ type: "reasoning.text", text: "T" }] }) },
    { content: "A", reasoning_content: "T" },
  ],
  [
    { response: "A", tool_calls: [CALL], reasoning_content: "T" },
    { content: "A", reasoning_content: "T", tool_calls: [CALL] },
  ],
  [
    { response: null, tool_calls: JSON.stringify([CALL]) },
    { content: "", tool_calls: [CALL] },
  ],
])("%j loses nothing", async (row, expected) => {
  expect(await loadResponses(file({ prompt: "Q", ...row }))).toEqual([
    { prompt: "Q", response: [{ role: "assistant", ...expected }] },
  ]);
});

test("an empty turn with a call under an unknown key is refused", async () => {
  const row = { prompt: "Q", response: assistant("", { id: "m1", tool_invocations: [CALL] }) };
  expect(await refusal(loadResponses(file(row)))).toContain('has "tool_invocations"');
});

test("a prompt that repeats the last question of the messages stands for the conversation", async () => {
  const asked = [system("S"), user("Q1"), assistant("A1"), user("Q2")];
  const used = [assistant("", { tool_calls: [CALL] }), tool("R")];
  const row = { prompt: "Q2", messages: [...asked, ...used, assistant("A2")] };
  expect(await loadResponses(file({ ...row, response: "A2" }))).toEqual([
    { prompt: [...asked, ...used], response: "A2" },
  ]);
  const promptOf = async (more) =>
    (await loadFeedback(file({ ...row, chosen: "A2", rejected: "B", ...more }))).groups[0].prompt;
  expect(await promptOf({})).toEqual(asked);
  expect(await promptOf({ prompt: "Another" })).toBe("Another");
});

test("scored responses are compared even if their prompts differ in the white space around them", async () => {
  const rows = [
    { prompt: "Q", response: "A", score: 2 },
    { prompt: "Q\n", response: "B", score: 1 },
  ];
  expect((await loadFeedback(file(...rows))).counts).toMatchObject({ prompts: 1, pairs: 1, ratings: 0 });
});

test("a table whose first answers look like lists, and whose later ones do not, is refused", async () => {
  const csv = 'prompt,chosen,rejected\nFruit as JSON,"[""fig"",""pear""]","[""car"",""bus""]"\nHi,Hello,No\n';
  expect(await refusal(loadFeedback(dataFile("pairs.csv", csv)))).toMatch(/line 3.*lists in the first row/);
});

test("inspect says how to name a log's column of thumbs, and finds a misspelling of it", async () => {
  const path = "examples/data/feedback-log.jsonl";
  expect(inspectionSummary(await inspect({ path }))).toMatch(
    /^Responses without feedback: 90 rows, 90 prompts\nColumns not used: .*feedback\n.*--column label=NAME/,
  );
  expect(await refusal(inspect({ path, column: ["label=feedbak"] }))).toContain('no row has a field "feedbak"');
});

test("replies that nobody rated are skipped and counted, wherever they stand", async () => {
  const reply = (text, feedback) => ({ messages: [user(`About ${text}`), assistant(text)], feedback });
  const path = file(reply("a", null), reply("b", "up"), reply("c"), reply("d", "down"), reply("e", null));
  const said = [];
  const options = { columns: { label: "feedback" }, onProgress: ({ message }) => said.push(message) };

  const { groups } = await loadFeedback(path, options);
  expect(groups.map(({ responses, ratings }) => [responses[0], ratings[0].target])).toEqual([
    ["b", 1],
    ["d", 0],
  ]);
  expect((await readPairs(path, { ...options, seed: 0 })).pairs).toMatchObject([{ chosen: "b", rejected: "d" }]);
  expect(said.filter((line) => /^Skipped 3 rows without feedback.*line 1/.test(line))).toHaveLength(2);
  expect(await inspect({ path, column: ["label=feedback"] })).toMatchObject({ kind: "preferences", ratings: 2 });
  const stars = dataFile("stars.csv", "prompt,response,score\nP,a,\nQ,b,5\nR,c,1\n");
  expect((await loadFeedback(stars)).counts.ratings).toBe(2);
});

test("a row without feedback is refused where no row is rated", async () => {
  const bare = { prompt: "Q", response: "A" };
  expect(await refusal(loadFeedback(file(bare, bare)))).toContain("line 1: no feedback found");
  const pair = { prompt: "Q", chosen: "A", rejected: "B" };
  expect(await refusal(loadFeedback(file(pair, bare)))).toContain("line 2: no feedback found");
});

test("inspect counts the rows of a pipe", async () => {
  const path = join(dataFolder(), "pipe");
  execFileSync("mkfifo", [path]);
  const rows = jsonLines(["P", "Q"].map((prompt) => ({ prompt, chosen: "A", rejected: "B" })));
  const [result] = await Promise.all([inspect({ path }), writeFile(path, rows)]);
  expect(result).toMatchObject({ kind: "preferences", pairs: 2 });
});
