import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { score } from "../../src/commands/reward/score.js";
import { trainReward } from "../../src/commands/reward/train.js";
import { loadFeedback } from "../../src/data/load.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";
import { choice, mockServer } from "../support/mock-server.js";
import { linesOf, manyRows, scored } from "./support.js";

const REPLIES = { kind: "Yes", rude: "No", odd: "I would rather not say." };
const ROWS = Array.from({ length: 30 }, (_, id) => ({
  prompt: `Q${Math.floor(id / 3)}`,
  response: `A ${Object.keys(REPLIES)[id % 3]} reply`,
  label: true,
}));

async function judgeAt(reply = (text) => REPLIES[/A (\w+) reply/.exec(text)[1]]) {
  const server = await mockServer(({ body }) => ({ choices: [choice(reply(JSON.stringify(body.messages)))] }));
  return [{ model: undefined, judge: "tiny", judgeEndpoint: server.url, judgeCache: "none" }, server];
}

test("a reply with no verdict is counted, and its row has no score", async () => {
  const [judge] = await judgeAt();
  const { out, unparsed, said } = await scored(ROWS, judge);
  expect([unparsed, said.at(-1)]).toEqual([10, expect.stringContaining("10 of the judge's replies held no verdict")]);
  expect(linesOf(out).slice(0, 3)).toEqual([
    { ...ROWS[0], score: 1, score_error: null },
    { ...ROWS[1], score: 0, score_error: null },
    { ...ROWS[2], score: null, score_error: `No verdict in the reply: ${REPLIES.odd}` },
  ]);
  expect((await scored(ROWS, { ...judge, minScore: 0 })).written).toBe(20);
  const printed = await score({ ...judge, data: dataFile("rows.jsonl", jsonLines(ROWS.slice(0, 3))) });
  expect(printed).toMatchObject({ scores: [1, 0, NaN], unparsed: 1 });
});

test.each(["jsonl", "csv", "parquet"])(
  "a judge's %s trains on the rows with a verdict, and no others",
  async (format) => {
    const [judge] = await judgeAt();
    const { out } = await scored(ROWS, judge, `judged.${format}`);
    const { groups, counts } = await loadFeedback(out);
    expect(counts).toMatchObject({ rows: 20, pairs: 10, ratings: 0 });
    expect(groups[0]).toMatchObject({
      responses: ["A kind reply", "A rude reply"],
      pairs: [{ chosen: 0, rejected: 1 }],
    });
    if (format !== "jsonl") return;
    const model = join(dataFolder(), "distilled");
    await trainReward({ model: "test/fixtures/models/llama", data: out, out: model, learningRate: 1e-2, epochs: 4 });
    const [kind, rude] = linesOf((await scored(ROWS, { model })).out);
    expect(kind.probability).toBeGreaterThan(0.5);
    expect(rude.probability).toBeLessThan(0.5);
  },
);

test("a judge that never gives a verdict stops the run after its first batch", async () => {
  const [judge, server] = await judgeAt(() => "Perhaps.");
  const out = join(dataFolder(), "out.jsonl");
  await expect(scored(manyRows(600), { ...judge, out })).rejects.toThrow("None of the judge's 256 replies");
  expect([server.posts.length < 600, existsSync(out), existsSync(`${out}.partial`)]).toEqual([true, false, false]);
});

test("a function scores a file too", async () => {
  const { out } = await scored(ROWS.slice(1, 3), { model: undefined, scorer: ({ response }) => response.length });
  expect(linesOf(out).map((row) => row.score)).toEqual([12, 11]);
});
