import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Owned } from "../../src/base/owned.js";
import { collectSteps, inspect, merge } from "../../src/index.js";
import { startEngine } from "../../src/inference/engine.js";
import { TreeCache } from "../../src/inference/tree-cache.js";
import { labelSteps } from "../../src/steps/attempts.js";
import { splitSteps } from "../../src/steps/split.js";
import { localWriter, NO_PREFIX } from "../../src/steps/writers.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { readLines } from "../support/engine.js";
import { sums } from "../support/latent.js";
import { mockServer } from "../support/mock-server.js";
import { editJson } from "../support/model-folders.js";
import { localSteps, rowsFile, servedSteps, solver, TINY } from "../support/steps.js";

const rowsOf = (folder) => readLines(join(folder, "steps.jsonl"));

test.each([
  [
    "sentence",
    "Mr. Li has 2.5 kg. So 3. then 4!\n1. Add it. 好。对",
    ["Mr. Li has 2.5 kg.", "So 3. then 4!", "1. Add it.", "好。", "对"],
  ],
  ["line", "\n A. B \r\n\nC", ["A. B", "C"]],
  ["paragraph", "A\nB\r\n \r\nC\n\n", ["A\nB", "C"]],
  ["sentence", " \n", []],
])("a text is cut into steps by the %s", (unit, text, expected) => {
  const steps = splitSteps(text, unit);
  expect(steps.map((step) => step.text)).toEqual(expected);
  for (const step of steps) expect(text.slice(0, step.end).endsWith(step.text)).toBe(true);
});

test("a label is the share of right texts among a step's rollouts and the solutions through it", () => {
  const written = (...texts) => texts.map((text) => ({ text, truncated: text.endsWith("5") }));
  const attempts = {
    solutions: written("Add. It is 5.", "Add. It is 6. So 6.", "Add.", ""),
    branches: [
      { prefix: "Add.", rollouts: written(" So 5.", " So 7.", " So 5") },
      { prefix: "Add. It is 6.", rollouts: written(" No, the answer is 5.", "", "") },
    ],
  };
  const labelled = labelSteps(attempts, "5", "sentence");
  expect(labelled.map(({ labels }) => labels)).toEqual([[2 / 5, 1], [2 / 5, 1 / 4, 0], [0], [0]]);
  expect(labelled.map(({ grade }) => grade.extractedAnswer)).toEqual(["5", "6", null, null]);
});

test("rollouts go on from the sampled tokens, and each prefix is read once", async () => {
  await using owned = new Owned();
  const options = { model: TINY, precision: "f32", device: "cpu", threads: 1 };
  const writer = await localWriter(await startEngine(owned, options, {}), options, {});
  const writing = { temperature: 0, topP: 1, maxNewTokens: 16, seed: 1 };
  const session = owned.add(writer.open({ index: 0, question: "1+1?", kind: "number" }, writing, {}));
  const [[whole]] = await session.write([NO_PREFIX], 1);
  expect(new Set(whole.tokenIds).size).toBeGreaterThan(4);

  const extend = vi.spyOn(TreeCache.prototype, "extend");
  const prefixes = [3, 7, 7].map((length) => ({ of: whole, length }));
  const rollouts = (await session.write(prefixes, 2)).flat();
  const read = extend.mock.calls.flatMap(([nodes]) => nodes.flatMap(({ input }) => [...input.ids])).length;
  extend.mockRestore();
  // Greedy decoding from any prefix of a greedy text ends in that text.
  for (const { tokenIds } of rollouts) expect(tokenIds).toEqual(whole.tokenIds);
  const decoded = rollouts.map((rollout) => rollout.decoded);
  expect(decoded[0]).toBeGreaterThan(decoded[2]);
  expect(read).toBe(16 - decoded[2] + decoded.reduce((total, count) => total + count - 1, 0));

  const [[short]] = await session.write([NO_PREFIX], 1, (text) => text.length >= 3);
  expect(short.tokenIds).toEqual(whole.tokenIds.slice(0, 16 - decoded[0]));
});

test("a server continues each distinct prefix, and the rows are TRL's", async () => {
  const { server, result } = await servedSteps();
  expect(result).toMatchObject({ questions: 3, mixedQuestions: 3, solutions: 18, steps: 36, rollouts: 12 });
  expect(server.posts).toHaveLength(2 + 18 + 12);
  const rows = rowsOf(result.out);
  expect(rows.filter(({ labels }) => labels[1])).toHaveLength(result.rightSolutions);
  for (const { completions, labels, soft_labels } of rows) {
    const isRight = completions[0] === "Add.";
    expect([labels, soft_labels]).toEqual([
      [isRight, isRight],
      [+isRight, +isRight],
    ]);
  }
});

test.each([
  ["starts a new turn", ({ body }) => solver({ body: { messages: body.messages } }), /added 6 tokens/],
  ["drops the open turn", ({ body }) => solver({ body: { messages: body.messages.slice(0, 1) } }), /added 0 tokens/],
  ["counts no tokens", (post) => ({ choices: solver(post).choices }), /no usage.prompt_tokens/],
])("a server that %s is refused before any work, unless there are no rollouts", async (_, handle, cause) => {
  const server = await mockServer(handle);
  const task = { endpoint: server.url, data: rowsFile(sums(1)), samples: 2, out: join(dataFolder(), "steps") };
  expect(await refusal(collectSteps(task))).toMatch(cause);
  expect([server.posts.length, existsSync(task.out)]).toEqual([2, false]);
  expect(await collectSteps({ ...task, rollouts: 0 })).toMatchObject({ solutions: 2 });
});

test("a local run that was broken off, and its merged shards, equal an unbroken one", async () => {
  const task = localSteps(3);
  const whole = await collectSteps({ ...task, out: dataFolder() });
  expect(whole.rollouts).toBeGreaterThan(0);
  const [out, shards, stop] = [dataFolder(), dataFolder(), new AbortController()];
  const onProgress = ({ task, done }) => task === "Collecting" && done === 1 && stop.abort();
  await expect(collectSteps({ ...task, out, signal: stop.signal, onProgress })).rejects.toThrow();
  expect(await collectSteps({ ...task, out })).toMatchObject({ skipped: 1, questions: 3 });
  for (const shard of [0, 1]) await collectSteps({ ...task, shard: `${shard}/2`, out: join(shards, `${shard}`) });
  const merged = await merge({ shards: [shards], out: join(shards, "all") });
  const stored = (folder) => [0, 1, 2].map((i) => readFileSync(join(folder, `steps_00000${i}.json`), "utf8"));
  for (const folder of [out, merged.out])
    expect([stored(folder), rowsOf(folder)]).toEqual([stored(whole.out), rowsOf(whole.out)]);
  expect(await inspect({ path: shards })).toMatchObject({ kind: "step_collection", questions: 3, steps: whole.steps });
});

test("a rerun refuses other settings, other questions and a damaged file, and keeps edited rows", async () => {
  const { task, result } = await servedSteps();
  const again = (changes) => collectSteps({ ...task, out: result.out, ...changes });
  expect(await refusal(again({ rollouts: 3 }))).toMatch(/--rollouts/);
  expect(await refusal(again({ data: rowsFile(sums(3).reverse()) }))).toMatch(/question 0 was another one/);
  const file = join(result.out, "steps_000001.json");
  editJson(file, { solutions: [] });
  expect(await refusal(again())).toMatch(/steps_000001.json.*damaged/);
  rmSync(file);
  expect(await again()).toMatchObject({ skipped: 2, steps: result.steps });

  const edited = `${JSON.stringify(rowsOf(result.out)[0])}\n`;
  writeFileSync(join(result.out, "steps.jsonl"), edited);
  expect(await again({ overwrite: true, rollouts: 0 })).toMatchObject({ skipped: 0, rollouts: 0 });
  expect(readFileSync(join(result.out, "steps.jsonl.kept"), "utf8")).toBe(edited);
});

test("the page shows each step's label, and text as text", async () => {
  const { result } = await servedSteps({ data: rowsFile([{ question: "<b>1+1?", gold: "2" }]) });
  const html = join(dataFolder(), "steps.html");
  await inspect({ path: result.out, html });
  const page = readFileSync(html, "utf8");
  expect(page).toMatch(/>1\.00<.*?Add\..*?So 2\./s);
  expect(page).not.toContain("<b>");
});
