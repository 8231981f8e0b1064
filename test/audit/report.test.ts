import { dirname } from "node:path";
import { expect, test } from "vitest";
import { readCurve } from "../../src/audit/curve.js";
import { auditSummary } from "../../src/commands/audit/summary.js";
import { auditPage } from "../../src/report/audit/page.js";
import { axisFor } from "../../src/report/chart-axis.js";
import { dataFile, jsonLines } from "../support/data-files.js";
import { dataOnlyAudit, fullAudit } from "./report-sample.js";

const sections = ({ result, detail }) =>
  [...auditPage(result, detail).body.source.matchAll(/<section id="([^"]+)"/g)].map(([, id]) => id);

test("the summary opens with the verdict, its evidence and the next step, and ends with the page", async () => {
  const summary = auditSummary((await fullAudit()).result);
  const lines = summary.split("\n");
  expect(lines.slice(0, 3)).toEqual([
    expect.stringMatching(/^DISTRIBUTION_SHIFT: /),
    "Accuracy falls on the shifted samples.",
    "Next: Train at several temperatures.",
  ]);
  expect(summary.match(/Accuracy falls/g)).toHaveLength(1);
  expect(summary).toMatch(/^warning MARKER_IN_DATA: .*\n {2}Next: Remove/m);
  expect(summary).toMatch(/^3 fresh +skipped +Needs the input of fresh\.$/m);
  expect(summary).toMatch(/^4 shifted +failed +\d+\.\d% \(\d+\.\d to \d+\.\d\) +100\.0% +60\/60 /m);
  expect(summary).toMatch(/^ {2}Markdown +\+\d.* warning$/m);
  expect(lines.at(-1)).toBe("Report: audit.html");
});

test("with only data, the summary and the page give baselines in place of the ladder", () => {
  const audit = dataOnlyAudit();
  const summary = auditSummary(audit.result);
  expect(summary).toMatch(/the shorter response +100\.0%/);
  expect(summary).not.toMatch(/skipped|Report/);
  expect(sections(audit)).toEqual(["verdict", "findings", "shortcuts", "give-aways"]);
});

test("scores that are constant or not finite leave no broken number on the page", async () => {
  const { result, detail } = await fullAudit();
  for (const score of [0, 1e21, NaN, Infinity]) {
    const pairs = detail.scored[0].pairs.map((pair) => ({ ...pair, chosenScore: score, rejectedScore: score }));
    const audit = { result, detail: { scored: [{ name: "replay", pairs }], curve: [{ step: 1, live: NaN }] } };
    expect(auditPage(result, audit.detail).body.source).not.toMatch(/NaN|Infinity|undefined/);
    expect(sections(audit).includes("scores")).toBe(Number.isFinite(score));
  }
});

test.each([
  [[-0.31, 0.68], false, "-0.4 -0.2 0 0.2 0.4 0.6 0.8"],
  [[0, 310], true, "0 100 200 300 400"],
  [[0, 2], true, "0 1 2"],
  [[3, 3], false, "2 2.5 3 3.5 4"],
])("an axis over %j has round ticks", (values, whole, ticks) => {
  expect(
    axisFor("", values, { whole })
      .ticks.map(({ text }) => text)
      .join(" "),
  ).toBe(ticks);
});

test("a pair on the page shows its tool calls and its reasoning", async () => {
  const { result, detail } = await fullAudit();
  const calls = [{ type: "function", function: { name: "get_weather", arguments: { city: "<Oslo>" } } }];
  const chosen = [{ role: "assistant", content: "", reasoning_content: "Look it up.", tool_calls: calls }];
  const pairs = [{ ...detail.scored[0].pairs[0], chosen, chosenScore: 0, rejectedScore: 1 }];
  const { source } = auditPage(result, { scored: [{ name: "replay", pairs }], curve: [] }).body;
  for (const text of ["get_weather", "Oslo", "Look it up."]) expect(source).toContain(text);
  expect(source).not.toContain("<Oslo>");
});

test("the curve does not take validation for training", async () => {
  const entries = [
    { step: 0, split: "validation", accuracy: 0.5 },
    { step: 1, split: "train", accuracy: 0.9 },
    { step: 1, split: "validation", accuracy: 0.6 },
    { step: 1, split: "eval", accuracy: 0.7 },
  ];
  const file = dataFile("metrics.jsonl", jsonLines(entries.map((entry) => ({ ...entry, time: 0 }))));
  expect(await readCurve(dirname(file))).toEqual([{ step: 1, live: 0.9, fixed: 0.7 }]);
});
