import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { score } from "../../src/commands/reward/score.js";
import { cachedReceiptPath } from "../../src/reward/scoring/receipt.js";
import { runCli, startCli } from "../support/cli.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { linesOf, manyRows, MODEL, scored } from "./support.js";

/** A run that was stopped once `task` had got as far as `rows`. */
async function stopped(options = {}, task = "Scoring", rows = 256) {
  const given = {
    data: dataFile("rows.jsonl", jsonLines(manyRows(600))),
    model: MODEL,
    out: join(dataFolder(), "out.jsonl"),
    ...options,
  };
  const stop = new AbortController();
  const onProgress = (event) => event.task === task && event.done >= rows && stop.abort();
  await expect(score({ ...given, signal: stop.signal, onProgress })).rejects.toMatchObject({ name: "AbortError" });
  return given;
}

test("a process that is killed and run again leaves the file of an unbroken run, and nothing else", async () => {
  const [data, out] = [dataFile("rows.jsonl", jsonLines(manyRows(2000))), join(dataFolder(), "out.parquet")];
  const args = ["score", "--model", MODEL, "--data", data, "--out", out];
  const { child, finished } = startCli(args);
  await vi.waitUntil(() => statSync(`${out}.partial/scores.journal`, { throwIfNoEntry: false })?.size, {
    timeout: 60_000,
    interval: 2,
  });
  child.kill("SIGKILL");
  expect([(await finished).signal, existsSync(out)]).toEqual(["SIGKILL", false]);

  const { status, stderr, stdout } = await runCli(args);
  expect([status, stdout]).toEqual([0, `Read 2,000 rows and wrote 2,000 to ${out}.\n`]);
  expect(stderr).toMatch(/of 2,000 rows are scored already/);
  expect(readFileSync(out).equals(readFileSync((await scored(data, {}, "out.parquet")).out))).toBe(true);
  expect(readdirSync(dirname(out))).toEqual(["out.parquet"]);
});

test.each(['{"rows":"0a","outco', "\0\0\0\n"])("a journal that ends in %j resumes before it", async (end) => {
  const given = await stopped({ precision: "bf16" });
  appendFileSync(`${given.out}.partial/scores.journal`, end);
  const { text, said } = await scored(given.data, given);
  expect(said).toContain("256 of 600 rows are scored already.");
  expect(text).toBe((await scored(given.data, { precision: "bf16" })).text);
});

test("a run that was stopped while it wrote scores nothing again, and may take other filters", async () => {
  const given = await stopped({ data: dataFile("rows.jsonl", jsonLines(manyRows(1100))) }, "Writing", 1000);
  const { said, written } = await scored(given.data, { ...given, top: 3 });
  expect([said.at(-1), written]).toEqual(["1,100 of 1,100 rows are scored already.", 3]);
});

/** A finished run, and the options that it had. */
async function finished(options = {}) {
  const [data, out] = [dataFile("rows.jsonl", jsonLines(manyRows(20))), join(dataFolder(), "out.csv")];
  const given = { data, model: MODEL, out, ...options };
  return { given, result: await score(given) };
}

test("the same command leaves its finished file alone, and ends well", async () => {
  const { given, result } = await finished({ top: 3 });
  const before = statSync(given.out);
  const tasks = new Set();
  expect(await score({ ...given, onProgress: ({ task }) => tasks.add(task) })).toEqual(result);
  expect(tasks).not.toContain("Scoring");
  expect(statSync(given.out)).toMatchObject({ ino: before.ino, mtimeMs: before.mtimeMs });
  expect(readdirSync(dirname(given.out))).toEqual(["out.csv"]);
});

test("a finished file does not pass for that of other options, another scorer or other columns", async () => {
  const { given } = await finished();
  const text = readFileSync(given.out, "utf8");
  for (const change of [{ top: 3 }, { pairs: true }, { shard: "0/2" }, { maxLength: 12 }])
    expect(await refusal(score({ ...given, ...change }))).toContain("is here already, from other");
  appendFileSync(given.out, "mine");
  expect(await refusal(score(given))).toContain("is here already");
  writeFileSync(given.out, text);
  writeFileSync(given.data, jsonLines(manyRows(20).map((row) => ({ ...row, id: row.id + 1 }))));
  expect(await refusal(score(given))).toContain("is here already, from other");
  expect(readFileSync(given.out, "utf8")).toBe(text);
});

test("a finished file does not pass for that of a function or a server that has changed unseen", async () => {
  let factor = 1;
  const own = await finished({ model: undefined, scorer: ({ response }) => factor * response.length });
  const server = createServer(async (request, response) => {
    const rewards = JSON.parse(Buffer.concat(await request.toArray())).query.map((text) => factor * text.length);
    response.setHeader("content-type", "application/json").end(JSON.stringify({ rewards, scores: rewards }));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  const served = await finished({ model: "reward", endpoint: `http://127.0.0.1:${server.address().port}/get_reward` });
  expect(await score(served.given)).toEqual(served.result);
  factor = 2;
  for (const { given } of [own, served]) expect(await refusal(score(given))).toContain("is here already");
});

test("a run that died between placing its two files ends well", async () => {
  const { given } = await finished({ data: dataFile("rows.jsonl", BAD), badRows: join(dataFolder(), "bad.jsonl") });
  const text = readFileSync(given.out, "utf8");
  rmSync(given.out);
  await score(given);
  expect(readFileSync(given.out, "utf8")).toBe(text);
});

test("a run that died before it had cleared up ends well, even on a machine with another cache", async () => {
  const given = await stopped({}, "Scoring", 512);
  const saved = join(dataFolder(), "saved");
  cpSync(`${given.out}.partial`, saved, { recursive: true });
  const result = await score(given);
  cpSync(saved, `${given.out}.partial`, { recursive: true });
  renameSync(cachedReceiptPath(given.out), `${given.out}.partial/out.receipt`);
  expect(await refusal(score({ ...given, top: 1 }))).toContain("is here already");
  expect(await score(given)).toEqual(result);
  expect(readdirSync(dirname(given.out))).toEqual(["out.jsonl"]);
});

test("a log that has grown keeps the scores of its first rows", async () => {
  const given = await stopped();
  writeFileSync(given.data, jsonLines(manyRows(700)));
  const { said, text } = await scored(given.data, given);
  expect(said).toContain("256 of 700 rows are scored already.");
  expect(text).toBe((await scored(given.data)).text);
});

test("scores of other rows or settings are never mixed in, and are dropped only with --overwrite", async () => {
  const given = await stopped();
  expect(await refusal(score({ ...given, precision: "f32" }))).toContain("from another scorer");
  expect(await refusal(score({ ...given, maxLength: 12 }))).toContain("from another scorer");
  expect(await refusal(score({ ...given, shard: "0/2" }))).toContain("the scores here are of other rows");
  writeFileSync(given.data, jsonLines(manyRows(600).with(3, { prompt: "Q", response: "new" })));
  expect(await refusal(score(given))).toContain("the scores here are of other rows");
  expect((await scored(given.data, { ...given, overwrite: true })).text).toBe((await scored(given.data)).text);
});

test("a model is known by its weights, and not by its folder", async () => {
  const model = join(dataFolder(), "model");
  cpSync(MODEL, model, { recursive: true });
  const given = await stopped({ model });
  const weights = readFileSync(join(model, "model.safetensors"));
  const header = JSON.parse(weights.toString("utf8", 8, 8 + weights.readUInt32LE(0)));
  weights[8 + weights.readUInt32LE(0) + header["score.weight"].data_offsets[0] + 1] ^= 0x10;
  writeFileSync(join(model, "model.safetensors"), weights);
  expect(await refusal(score(given))).toContain("from another scorer");
  expect((await scored(given.data, { ...given, model: MODEL })).said).toContain("256 of 600 rows are scored already.");
});

test("rows that change under a run stop it", async () => {
  const data = dataFile("rows.jsonl", jsonLines(manyRows(3)));
  const onProgress = ({ task, done }) =>
    task === "Scoring" && done === 3 && writeFileSync(data, jsonLines(manyRows(3).reverse()));
  expect(await refusal(scored(data, { onProgress }))).toContain("its rows changed");
});

test("neither the input nor a finished file is replaced unasked", async () => {
  const data = dataFile("rows.jsonl", jsonLines(manyRows(2)));
  const [link, out] = ["link.jsonl", "out.jsonl"].map((name) => join(dirname(data), name));
  symlinkSync(data, link);
  writeFileSync(out, "mine");
  const given = { data, model: MODEL, out };
  for (const target of [{ out: data }, { out: link }, { badRows: data }])
    expect(await refusal(score({ ...given, ...target, overwrite: true }))).toContain("would replace this file");
  expect(await refusal(score({ ...given, badRows: out, overwrite: true }))).toContain("a file of its own");
  expect(await refusal(score(given))).toContain("is here already");
  expect(await refusal(score({ ...given, out: `${out}.csv`, badRows: out }))).toContain("is here already");
  expect(await refusal(score({ ...given, model: dataFolder(), overwrite: true }))).toContain("config.json");
  expect([readFileSync(out, "utf8"), readdirSync(dirname(data)).length]).toEqual(["mine", 3]);
  await score({ ...given, overwrite: true });
  expect([linesOf(out).length, linesOf(data)]).toEqual([2, manyRows(2)]);
});

test("a pipe is scored like a file", async () => {
  const pipe = join(dataFolder(), "pipe");
  execFileSync("mkfifo", [pipe]);
  const [{ text }] = await Promise.all([scored(pipe), writeFile(pipe, jsonLines(manyRows(5)))]);
  expect(text).toBe((await scored(manyRows(5))).text);
});

const BAD = `{"prompt":"Q","response":"A"}\n{"prompt": broken\n{"prompt":"Q","id":12345678901234567890}\n{"prompt":"Q","response":"B"}\n`;

test("a bad row stops the run before the model is opened", async () => {
  const message = await refusal(scored(dataFile("rows.jsonl", BAD), { model: "no/such" }));
  expect(message).toMatch(/rows.jsonl, line 2: not valid JSON[^]*--bad-rows FILE/);
});

test("bad rows are set aside whole, with their lines and reasons", async () => {
  const badRows = join(dataFolder(), "bad.jsonl");
  const { out, ...result } = await scored(dataFile("rows.jsonl", BAD), { badRows });
  expect(result).toMatchObject({ rows: 4, written: 2, setAside: 2 });
  expect(linesOf(out).map(({ response }) => response)).toEqual(["A", "B"]);
  expect(linesOf(badRows)).toMatchObject([
    { line: 2, error: expect.stringContaining("not valid JSON"), text: '{"prompt": broken' },
    { line: 3, error: expect.stringContaining('no "response"'), record: { prompt: "Q" } },
  ]);
  expect(readFileSync(badRows, "utf8")).toContain("12345678901234567890}");

  await scored(dataFile("rows.csv", "prompt,response\nQ,A\nQ,B,C\nQ,D\nQ,E\n"), { badRows, overwrite: true });
  expect(linesOf(badRows)).toMatchObject([{ line: 3, record: { prompt: "Q", response: "B", "": "C" } }]);
});

test("a file with no good row is refused, even with --bad-rows", async () => {
  const badRows = join(dataFolder(), "bad.jsonl");
  expect(await refusal(scored([{ query: "Q", response: "A" }], { badRows }))).toContain("--column prompt=NAME");
});

test("a row that the model's template refuses is named, or set aside", async () => {
  const model = join(dataFolder(), "model");
  cpSync(MODEL, model, { recursive: true });
  const template = join(model, "chat_template.jinja");
  const check = "{% if 'odd' in messages[-1].content %}{{ raise_exception('No odd rows') }}{% endif %}";
  writeFileSync(template, check + readFileSync(template, "utf8"));
  const rows = manyRows(9).with(6, { prompt: "Q", response: "odd" });
  expect(await refusal(scored(rows, { model }))).toMatch(/line 7: .*No odd rows/);
  const badRows = join(dataFolder(), "bad.jsonl");
  expect(await scored(rows, { model, badRows })).toMatchObject({ written: 8, setAside: 1 });
  expect(linesOf(badRows)).toMatchObject([{ line: 7, record: rows[6] }]);
});

test.each([undefined, "out.jsonl"])("progress counts up over all rows from the start, with --out %s", async (name) => {
  const counts = [];
  const onProgress = ({ task, done, total }) => task === "Scoring" && counts.push([done, total]);
  const data = dataFile("rows.jsonl", jsonLines(manyRows(600)));
  await score({ data, model: MODEL, out: name && join(dataFolder(), name), onProgress });
  expect(counts).toEqual(counts.toSorted(([a], [b]) => a - b));
  expect(counts).toEqual(expect.arrayContaining([0, 256, 512, 600].map((done) => [done, 600])));
});
