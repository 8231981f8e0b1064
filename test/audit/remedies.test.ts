// Each remedy is read by a real shell and by the command line's own parser, and most are run.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FINDING_IDS } from "../../src/audit/finding-ids.js";
import { commandLine } from "../../src/audit/remedies/command-line.js";
import { withCommands } from "../../src/audit/remedies/remedies.js";
import { range } from "../../src/base/numbers.js";
import { auditSummary } from "../../src/commands/audit/summary.js";
import { audit, trainReward } from "../../src/index.js";
import { auditPage } from "../../src/report/audit/page.js";
import { dataFolder, jsonLines } from "../support/data-files.js";
import { mockServer } from "../support/mock-server.js";
import { pasted } from "../support/pasted.js";
import { biased, noise, rowsFile, scorerOf } from "./stubs.js";

const AWKWARD = `it's "$(touch ran)" \`touch ran\`; * ~ 数据`;
const TINY = { model: "test/fixtures/models/llama", precision: "f32", threads: 1 };
const findingOf = ({ findings }, wanted) => findings.find(({ id }) => id === wanted);

test("any name stays one word of text in a shell", async () => {
  const names = fc.string({ unit: fc.constantFrom(..."ab '\"\\$`!*?~#&;|<>(){}[]=-\n\té"), minLength: 1 });
  const kept = fc.asyncProperty(names, async (name) => {
    expect((await pasted(commandLine("audit", { data: [name, "b"] }))).options).toEqual({ data: [name, "b"] });
  });
  await fc.assert(kept, { seed: 1, numRuns: 40, examples: [[AWKWARD], ["--model"]] });
});

test.each([
  ["data alone", { training: {} }],
  ["our model", { scorer: { model: "m" }, checkpoint: "m", training: { keepMarkers: true, epochs: 2 }, epochs: 2 }],
  ["a repaired model", { scorer: { model: "m" }, checkpoint: "m", training: { debias: ["edits", "length"] } }],
  ["a critic", { scorer: { model: "m" }, checkpoint: "m", student: { student: "s" }, kind: "critic" }],
  ["another tool's model", { scorer: { model: "org/m", pooling: "mean" }, checkpoint: "org/m" }],
  ["a server", { scorer: { endpoint: "http://user:secret@host/get_reward" } }],
  ["a judge", { scorer: { judge: "j", rubric: AWKWARD, pairwise: true }, kind: "judge" }],
])("for %s, every finding ends in a valid command", async (_, situation) => {
  const files = { data: [AWKWARD], evalData: ["test.jsonl"], column: ["prompt=my question"] };
  for (const more of [{}, { rows: () => [], raises: true, retry: { maxPrompts: null } }]) {
    const found = FINDING_IDS.map((id) => ({ id, severity: "warning", evidence: "", remedy: "Advice.", ...more }));
    const findings = await withCommands(found, { files, checks: { testTemperature: 0.9 }, stem: "m", ...situation });
    for (const { remedy, command } of findings) expect(remedy.split("\n")).toEqual([expect.any(String), command]);
    for (const command of new Set(findings.map(({ command }) => command)))
      await pasted(command, { ENDPOINT: "http://x" });
    expect(JSON.stringify(findings)).not.toContain("secret");
  }
});

test("training's remedy repeats its options into a new folder, and the audit finds the same ones in the checkpoint", async () => {
  const folder = join(dataFolder(), AWKWARD);
  mkdirSync(join(folder, "model-debiased"), { recursive: true });
  const [data, out] = [join(folder, "pairs.jsonl"), join(folder, "model")];
  const rows = range(40).map((i) => ({ q: `Q ${i}`, chosen: `Yes, ${i} it is`, rejected: `${i}` }));
  writeFileSync(data, jsonLines(rows));
  const options = { ...TINY, data, column: ["prompt=q"], epochs: 1, loraRank: 2, holdOut: 0 };
  const trained = await trainReward({ ...options, out, overwrite: true });

  const repair = await pasted(findingOf(trained, "LENGTH_IN_DATA").command);
  const expected = { ...options, debias: ["length"], out: `${out}-debiased-2` };
  expect([repair.name, repair.options]).toEqual(["train reward", expected]);
  const audited = await audit({ ...TINY, model: out, data, column: options.column, interventions: 0 });
  expect((await pasted(findingOf(audited, "LENGTH_IN_DATA").command)).options).toMatchObject(expected);

  const repaired = await repair.run();
  expect(findingOf(repaired, "LENGTH_IN_DATA")).toMatchObject({
    severity: "info",
    command: expect.stringContaining("--show"),
  });
  const compared = await audit({
    ...TINY,
    model: repaired.out,
    before: out,
    data,
    column: options.column,
    interventions: 0,
  });
  expect(compared.before).toMatchObject({ scorer: out, verdict: audited.verdict });
  expect(existsSync("ran")).toBe(false);
});

test("a model that went on from another adapter is not trained again from the bare base", async () => {
  const options = { ...TINY, data: rowsFile(biased(12, 1)), epochs: 1, loraRank: 1, holdOut: 0 };
  const first = await trainReward({ ...options, out: dataFolder() });
  const second = await trainReward({ ...options, model: first.out, out: dataFolder() });
  const audited = await audit({ ...TINY, model: second.out, data: rowsFile(biased(30, 1)), interventions: 0 });
  expect((await pasted(findingOf(audited, "LENGTH_IN_DATA").command)).options.model).toBe(second.out);
});

test("the two repairs of one audit write to folders of their own", async () => {
  const found = ["LENGTH_SHORTCUT", "SENSITIVE_TO_FILLER"].map((id) => ({ id, severity: "warning" }));
  const findings = await withCommands(found, { files: { data: ["d.jsonl"], evalData: [] }, training: {}, stem: "m" });
  expect(findings.map(({ command }) => command.split(" ").at(-1))).toEqual(["m-debiased", "m-robust"]);
});

test.each(["saved", "trainScores", "testScores"])("an earlier model is not held to the scores of %s", async (key) => {
  const options = { ...TINY, before: "earlier", [key]: "scores.jsonl" };
  await expect(audit(options)).rejects.toThrow(/^--before cannot be combined with --/);
});

test("showing a finding that the audit did not make says so", async () => {
  const events = [];
  const onProgress = (event) => events.push(event);
  const { rows } = await audit({ data: rowsFile(biased(40, 0.5)), show: "REPEATED_PAIRS", onProgress });
  expect(rows).toEqual([]);
  expect(JSON.stringify(events)).toContain("did not find REPEATED_PAIRS");
});

test("edits are mended by training on them, whoever trained the checkpoint", async () => {
  const found = ["FILLER", "REPETITION", "MARKDOWN", "STOCK_OPENING"].map((name) => ({
    id: `SENSITIVE_TO_${name}`,
    severity: "warning",
  }));
  const situation = { files: { data: ["d.jsonl"], evalData: [] }, scorer: { model: "m" }, checkpoint: "m", stem: "m" };
  const commands = async (more) =>
    new Set((await withCommands(found, { ...situation, ...more })).map(({ command }) => command));
  expect(await commands({ training: { debias: ["length"] } })).toEqual(
    new Set(["rewardtree train reward --data d.jsonl --debias length --debias edits --out m-robust"]),
  );
  expect(await commands({})).toEqual(
    new Set(["rewardtree train reward --model m --data d.jsonl --debias edits --out m-robust"]),
  );
});

test("a server that goes by length gets a correction, which passes the next audit", async () => {
  const scoreOf = (text) => Math.log(text.length) * 4 + 1.5 * text.includes("good") + noise(text) / 2;
  const server = await mockServer(({ body }) => ({ rewards: body.query.map(scoreOf) }));
  const [endpoint, data] = [`${server.url}/get_reward`, rowsFile(biased(120, 0.7))];
  const before = await audit({ endpoint, data, encoding: "plain", interventions: 0 });
  expect([before.verdict, before.remedy]).toEqual(["LENGTH_SHORTCUT", expect.stringContaining("Set ENDPOINT")]);
  const { command } = before.findings[0];
  expect(auditSummary(before)).toContain(`\n  ${command}\n`);
  expect(auditPage(before, { scored: [], curve: [] }).body.source).toContain('<pre class="command">rewardtree debias');

  const repair = await pasted(command, { ENDPOINT: endpoint });
  expect(repair.options).toEqual({ endpoint, encoding: "plain", data: [data], out: "runs/reward-corrected" });
  const { out } = await repair.run({ out: dataFolder() });
  const after = await audit({ endpoint, correction: out, data: rowsFile(biased(120, 0.7, 2)), interventions: 0 });
  expect(after.verdict).toBe("OK");
  expect(findingOf(after, "LENGTH_IN_DATA").severity).toBe("info");
});

test("where nothing can mend the data, the command lists the rows with their lines", async () => {
  const rows = biased(40, 0.5);
  const swapped = { ...rows[1], chosen: rows[1].rejected, rejected: rows[1].chosen };
  const data = rowsFile([...rows, rows[0], swapped, { ...rows[2], rejected: rows[2].chosen }]);
  const result = await audit({ data, evalData: rowsFile([...biased(3, 0.5, 2), rows[5]]) });
  const lines = async (id) => {
    const shown = auditSummary(await (await pasted(findingOf(result, id).command)).run());
    return shown.split("\n").map((line) => JSON.parse(line).line);
  };
  expect(await lines("REPEATED_PAIRS")).toEqual([41]);
  expect(await lines("CONTRADICTORY_PAIRS")).toEqual([2, 42]);
  expect(await lines("IDENTICAL_SIDES")).toEqual([43]);
  expect(await lines("PROMPT_OVERLAP")).toEqual([4]);
});

test("the rows of a scorer's fault are its mistakes, the worst first", async () => {
  const rows = range(40).map((i) => ({ prompt: `Q${i}`, chosen: `a ${10 + i}`, rejected: `b ${10 + i}` }));
  const scorer = scorerOf((text) => (text[0] === "b" ? text.slice(2) - 12.5 : 0));
  const result = await audit({ scorer, data: rowsFile(rows), interventions: 0, show: "INVERTED" });
  expect(result.rows.map(({ line }) => line)).toEqual(range(37).map((i) => 40 - i));
  expect(result.rows[0]).toMatchObject({ prompt: "Q39", chosenScore: 0, rejectedScore: 36.5 });
});
