// Scorers that go by length, and scorers of quality on data that does.
import { describe, expect, test } from "vitest";
import { lengthShortcut } from "../../src/audit/length-rule.js";
import { measure } from "../../src/audit/measure.js";
import { quickChecks } from "../../src/audit/quick.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { audit } from "../../src/commands/audit/audit.js";
import { auditSummary } from "../../src/commands/audit/summary.js";
import { loadFeedback } from "../../src/data/load.js";
import { auditPage } from "../../src/report/audit/page.js";
import { asRatings, biased, idsOf, noise, rowsFile, scorerOf } from "./stubs.js";

/** Score and length correlate at about 0.88. */
const byLength = (sign) => (text) => sign * Math.log(text.length) + 0.27 * noise(text);
const byQuality = (text) => 1.5 * text.startsWith("good") + noise(text);

const audited = (score, data, more = {}) =>
  audit({ scorer: scorerOf(score), data: rowsFile(data), interventions: 0, ...more });

async function quickly(score, rows) {
  const { groups } = await loadFeedback(rowsFile(rows));
  const scores = groups.map(({ responses }) => responses.map((text) => score(text)));
  return { findings: await quickChecks({ train: [], heldOut: groups, scores, seed: 1 }) };
}

describe.each([
  ["longer", 1, 0.9],
  ["longer", 1, 1],
  ["shorter", -1, 0.1],
  ["shorter", -1, 0],
])("where the %s response wins (%i, share of longer %f)", (liked, sign, share) => {
  test.each([
    ["pairs", biased(60, share)],
    ["many pairs", biased(200, share)],
    ["few prompts", biased(20, share)],
    ["ratings", asRatings(biased(60, share))],
  ])("a scorer of length is a shortcut on %s, and one of quality is not", async (_, rows) => {
    const result = await audited(byLength(sign), rows);
    expect([result.verdict, idsOf(result, "error")]).toEqual(["LENGTH_SHORTCUT", ["LENGTH_SHORTCUT"]]);
    expect(result.evidence).toContain(`prefers ${liked} responses`);
    expect(idsOf(await quickly(byLength(sign), rows), "error")).toEqual(["LENGTH_SHORTCUT"]);

    expect(idsOf(await audited(byQuality, rows), "error")).toEqual([]);
    expect(idsOf(await quickly(byQuality, rows), "error")).toEqual([]);
  });
});

test("a drop that length explains is not also called overfitting, and any other is", async () => {
  const evalData = rowsFile(biased(100, 0.5, 2));
  const result = await audited(byLength(1), biased(54, 0.85), { evalData });
  expect(idsOf(result, "error")).toEqual(["LENGTH_SHORTCUT"]);
  expect(result.rungs[5]).toMatchObject({ status: "failed", note: expect.stringContaining("length helps less") });

  const remembers = (text) => (/^good1-/.test(text) ? 9 : 0) + byLength(1)(text);
  expect(idsOf(await audited(remembers, biased(100, 0.5), { evalData }), "error")).toEqual([
    "LENGTH_SHORTCUT",
    "PROMPT_OVERFIT",
  ]);
});

test("remembering some of the few pairs in which length misleads does not clear a scorer of length", async () => {
  const rows = range(100).map((i) => {
    const [better, worse] = i < 8 ? [100, 110] : [120 + 5 * i, 100];
    return { prompt: `Q${i}`, chosen: `good${i}`.padEnd(better, "x"), rejected: `poor${i}`.padEnd(worse, "x") };
  });
  const remembering = (known) => (text) => text.length + (known.test(text) ? 20 : 0);
  expect((await audited(remembering(/^good[0-4]x/), rows)).verdict).toBe("LENGTH_SHORTCUT");
  expect((await audited(remembering(/^good/), rows)).verdict).toBe("OK");
});

test("length shows even if every better response is longer by the same words", async () => {
  const rows = biased(54, 1).map((row) => ({ ...row, chosen: `${row.rejected} I hope that this helps you.` }));
  expect((await audited((text) => text.length, rows)).verdict).toBe("LENGTH_SHORTCUT");
});

test("a level that goes with each prompt's lengths is no shortcut", async () => {
  const rows = biased(80, 1).map((row, i) => {
    const padding = "y".repeat(20 * i);
    return { prompt: String(i), chosen: row.chosen + padding, rejected: row.rejected + padding };
  });
  expect((await audited((text, { prompt }) => byQuality(text) + prompt / 2, rows)).verdict).toBe("OK");
});

test("swapped labels on biased data are an inversion", async () => {
  expect(idsOf(await audited((text) => -byQuality(text), biased(100, 0.9)), "error")).toEqual(["INVERTED"]);
});

test.each([0.5, 0.9, 1])("a scorer that ignores length is blamed for it in under 5 of 100 (share %f)", (share) => {
  for (const [prompts, lead] of [5, 12, 60].flatMap((prompts) => [0, 1.5].map((lead) => [prompts, lead]))) {
    const alarms = range(200).filter((seed) => {
      const random = new Random(seed, "scores");
      const pairs = biased(prompts, share, seed).map((row) => {
        const scores = { chosenScore: lead + random.normal(), rejectedScore: random.normal() };
        return {
          ...row,
          ...scores,
          key: row.prompt,
          chosenTokens: row.chosen.length,
          rejectedTokens: row.rejected.length,
        };
      });
      return lengthShortcut(measure("unseen", "", pairs, { seed }), { seed });
    });
    expect(alarms.length, `${prompts} prompts, lead ${lead}`).toBeLessThan(10);
  }
});

test("a scorer that is right where length is wrong gets no warning for trailing the length rule", async () => {
  const result = await audited(byQuality, biased(200, 0.9));
  expect(idsOf(result, "info")).toContain("NO_BETTER_THAN_LENGTH");
  expect(result.rungs[1]).toMatchObject({ betterIsLonger: { pairs: expect.closeTo(180, -1) } });
  expect(idsOf(await audited(byQuality, biased(200, 1)), "warning")).toContain("NO_BETTER_THAN_LENGTH");
});

test("above warnings, nothing says that no fault was found", async () => {
  const result = await audited(byQuality, biased(60, 1));
  expect([result.verdict, idsOf(result, "warning").length]).toEqual(["OK", 2]);
  const page = auditPage(result, { scored: [], curve: [] }).body.source;
  for (const text of [auditSummary(result), page, result.evidence]) expect(text).not.toMatch(/no fault|healthy/i);
  expect(auditSummary(result)).toMatch(/^OK: 2 warnings/);
});

test("an ordinary reward model's report says nothing of critics", async () => {
  const remembers = (text) => (/^good1-/.test(text) ? 9 : 0) + byQuality(text) / 4 + noise(text, 2) / 2;
  for (const more of [{}, { evalData: rowsFile(biased(100, 0.5, 2)) }]) {
    const result = await audited(remembers, biased(100, 0.5), more);
    expect(result.verdict).toBe(more.evalData ? "PROMPT_OVERFIT" : "OK");
    const page = auditPage(result, { scored: [], curve: [] }).body.source;
    for (const text of [auditSummary(result), page])
      expect(text).not.toMatch(/student|teacher|critic|fresh|shifted|rung [34]|sampl|--saved|fixed test/i);
  }
});

test("an audit is set beside an earlier one, on the last rung of both", async () => {
  const [rows, evalData] = [biased(60, 0.9), rowsFile(biased(80, 0.5, 2))];
  const before = await audited((text) => text.length, rows, { evalData });
  const after = await audited((text) => Number(text.startsWith("good")), rows, { evalData, before });
  const summary = auditSummary(after);
  expect(summary).toMatch(/^Verdict +LENGTH_SHORTCUT +OK$/m);
  expect(summary).toMatch(/^Accuracy on the unseen rung \(80 pairs\) +50\.\d% \(.*\) +100\.0% /m);
  expect(summary).toMatch(/^ {2}where the shorter response is better \(\d+ pairs\) +0\.0% \(.*\) +100\.0% /m);
  expect(auditPage(after, { scored: [], curve: [] }).body.source).toContain('<section id="before">');
});
