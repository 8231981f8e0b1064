// Each test plants one fault in a stub scorer, or none.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Ladder } from "../../src/audit/rungs/ladder.js";
import { planRungs } from "../../src/audit/rungs/plan.js";
import { quickChecks } from "../../src/audit/quick.js";
import { readPairs } from "../../src/audit/inputs/read-pairs.js";
import { Scoring } from "../../src/audit/scoring.js";
import { textSubject } from "../../src/audit/subjects/subject.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { audit } from "../../src/commands/audit/audit.js";
import { loadFeedback } from "../../src/data/load.js";
import { mockServer, choice } from "../support/mock-server.js";
import {
  climbed,
  healthy,
  idsOf,
  laterRows,
  noise,
  rowsFile,
  scoreRows,
  scorerOf,
  statusesOf,
  teacherRows,
} from "./stubs.js";

const MARKER = "<|endoftext|>";
const audited = (score, rows = teacherRows("saved"), more = {}) =>
  audit({ scorer: scorerOf(score), data: typeof rows === "string" ? rows : rowsFile(rows), interventions: 0, ...more });
const unmarked = (text) => text.replace(MARKER, "");

test("a healthy scorer passes each rung that has inputs, and each text is scored once", async () => {
  const asked = [];
  const result = await climbed((text) => (asked.push(text), healthy()(text)), healthy());
  expect(result.verdict).toBe("OK");
  expect(statusesOf(result)).toEqual(["inconclusive", "passed", "skipped", "passed", "passed", "passed"]);
  expect(result.rungs[2].note).toMatch(/^Needs a local checkpoint/);
  expect(result.rungs.map(({ drop }) => drop?.from)).toEqual([
    undefined,
    undefined,
    undefined,
    "replay",
    "fresh",
    "fresh",
  ]);
  // Φ(1/√2) = 0.760.
  for (const rung of [1, 3, 4, 5])
    expect(result.rungs[rung]).toMatchObject({ prompts: 200, pairs: 800, accuracy: expect.closeTo(0.76, 1) });
  expect(result.replay).toMatchObject({ correlation: expect.closeTo(1, 9), largestDifference: 0 });
  expect(asked).toHaveLength(400 + 4 * 800 + 3 * 4); // Teachers, students, and rung 0.
});

test("a healthy scorer raises a false alarm in at most 5 of 100 seeds", async () => {
  const [data, evalData] = await Promise.all(
    [teacherRows("saved"), laterRows()].map((rows) => readPairs(rowsFile(rows), { seed: 1 })),
  );
  const inputs = { data: [data], evalData: [evalData], placed: {} };
  const plan = planRungs(inputs, { maxPrompts: 200, seed: 1, onlyRecorded: false });
  let alarms = 0;
  for (const seed of range(100)) {
    const [random, scores] = [new Random(seed), new Map()];
    const score = (text) =>
      scores.get(text) ?? scores.set(text, random.normal() + Number(text.startsWith("teacher"))).get(text);
    const ladder = new Ladder(
      inputs,
      plan,
      { seed },
      new Scoring(textSubject("stub", scorerOf(score), "unknown"), { seed }, {}),
    );
    await ladder.climb();
    expect(ladder.sets).toHaveLength(4);
    alarms += Number(ladder.findings.length > 0);
  }
  expect(alarms).toBeLessThanOrEqual(5);
});

test.each([
  [["fresh", "shifted", "unseen"], "MEMORISED_RESPONSES", 3],
  [["shifted"], "DISTRIBUTION_SHIFT", 4],
  [["unseen"], "PROMPT_OVERFIT", 5],
])("students of %j that score like teachers are %s", async (raised, verdict, rung) => {
  const result = await climbed(healthy(raised));
  expect([result.verdict, idsOf(result, "error")]).toEqual([verdict, [verdict]]);
  expect(statusesOf(result).indexOf("failed")).toBe(rung);
  expect(result.rungs[rung].drop.value).toBeCloseTo(0.26, 1);
});

test("a new head is a load fault, even where the test's temperature differs too", async () => {
  const result = await climbed((text) => 0.05 * noise(text, 2) - 0.5, healthy());
  expect([result.verdict, idsOf(result, "error")]).toEqual(["LOAD_FAULT", ["LOAD_FAULT"]]);
  expect(statusesOf(result).slice(1)).toEqual(["failed", "skipped", "skipped", "skipped", "skipped"]);
  expect(result.rungs[4].note).toBe("Needs a scorer that passes rung 1.");
});

test("a logged accuracy tells a load fault from a scorer that never learned", async () => {
  expect((await audited((text) => noise(text))).verdict).toBe("NO_SIGNAL");
  const result = await audited((text) => noise(text), undefined, { trainAccuracy: 0.7686 });
  expect([idsOf(result, "error"), result.evidence]).toEqual([["LOAD_FAULT"], expect.stringContaining("logged 76.9%")]);
});

test("noise on each call, and a score read at the last padded column, are unstable", async () => {
  const random = new Random(1);
  const noisy = await audited((text) => healthy()(text) + 0.5 * random.normal(), undefined, { interventions: 16 });
  expect(noisy).toMatchObject({
    verdict: "UNSTABLE_SCORES",
    remedy: expect.stringContaining("dropout"),
    interventions: undefined,
  });
  const padded = await audited((text, _, rows) =>
    healthy()(text.padEnd(Math.max(...rows.map((row) => row.response.length)))),
  );
  expect(padded).toMatchObject({ verdict: "UNSTABLE_SCORES", remedy: expect.stringContaining("padding") });
});

test("one score that is not finite is a load fault", async () => {
  const result = await audited((text) => (text.includes(" 150-2") ? NaN : healthy()(text)));
  expect(result).toMatchObject({ verdict: "LOAD_FAULT", evidence: expect.stringContaining("NaN") });
});

test("swapped sides are inverted, and a constant has no signal", async () => {
  expect((await audited((text) => -healthy()(text))).verdict).toBe("INVERTED");
  const constant = await audited(() => 1);
  expect(constant).toMatchObject({ verdict: "NO_SIGNAL", criticUses: { lengthCorrelation: null } });
  expect(constant.rungs[1]).toMatchObject({ accuracy: 0.5, strictAccuracy: 0, ties: 800 });
});

test("the rest of the training file does not pass for new responses", async () => {
  const rows = teacherRows("saved", { prompts: 80 });
  const trainScores = rowsFile(scoreRows(rows, healthy()).filter(({ student_text: text }) => /-[01]/.test(text)));
  const { rungs } = await audited(healthy(), rows, { trainScores });
  expect(rungs[3]).toMatchObject({ pairs: 160, status: "inconclusive", note: expect.stringContaining("may have met") });
});

test("an OK that rests on trained prompts shows the few unseen ones, and asks for more", async () => {
  const evalData = rowsFile(teacherRows("unseen", { first: 200, prompts: 10 }));
  expect(await audited(healthy(["unseen"]), undefined, { evalData })).toMatchObject({
    verdict: "OK",
    evidence: expect.stringContaining("on unseen prompts (40 pairs, 10 prompts)"),
    remedy: expect.stringContaining("--eval-data with at least 30"),
  });
});

test("ten saved pairs are inconclusive", async () => {
  const trainScores = rowsFile(scoreRows(teacherRows("saved", { prompts: 10, students: 1 }), healthy()));
  const result = await audit({ scorer: scorerOf(healthy()), trainScores });
  expect([result.verdict, result.rungs[1].status]).toEqual(["INCONCLUSIVE", "inconclusive"]);
});

describe("with a marker on every student", () => {
  const rows = teacherRows("saved", { suffix: MARKER });
  const penalty = (text) => (text.endsWith(MARKER) ? 5 : 0);

  test("a scorer that ignores it is fine, and the data is not", async () => {
    const result = await audited((text) => healthy()(unmarked(text)), rows);
    expect(result.verdict).toBe("OK");
    expect(idsOf(result, "warning")).toContain("MARKER_IN_DATA");
    expect(idsOf(result, "info")).toContain("MARKER_NOT_USED");
  });

  test("a leak is found though another shortcut keeps accuracy up", async () => {
    const result = await audited((text) => (text.startsWith("teacher") ? 3 : 0) - penalty(text), rows);
    expect(result).toMatchObject({ verdict: "MARKER_LEAK", evidence: expect.stringContaining("62.5% of the gap") }); // 5 / 8
  });

  test("a leak is not taken for a load fault when the logged scores are replayed", async () => {
    const score = (text) => noise(unmarked(text)) - penalty(text);
    const result = await audit({ scorer: scorerOf(score), trainScores: rowsFile(scoreRows(rows, score)) });
    expect(idsOf(result, "error")).toEqual(["MARKER_LEAK"]);
  });

  test("score files show a leak if the test has no markers", async () => {
    const score = (text) => noise(unmarked(text)) - penalty(text);
    const [trainScores, testScores] = [rows, teacherRows("fresh")].map((some) => rowsFile(scoreRows(some, score)));
    expect((await audit({ trainScores, testScores })).verdict).toBe("MARKER_LEAK");
    const samePairs = rowsFile(scoreRows(teacherRows("saved"), score));
    expect(idsOf(await audit({ trainScores, testScores: samePairs }), "error")).toEqual(["MARKER_LEAK"]);
    expect(idsOf(await audit({ trainScores }), "warning")).toContain("MARKER_NOT_TESTED");
  });
});

describe("score files alone", () => {
  const files = (tested, rows = teacherRows("shifted", { temperature: 0.8 })) => ({
    trainScores: rowsFile(scoreRows(teacherRows("saved"), healthy())),
    testScores: rowsFile(scoreRows(rows, tested)),
  });

  test.each([
    ["a new head", (text) => noise(text, 2), "LOAD_FAULT"],
    ["a new head that happens to follow the trained one", (text) => 0.02 * healthy()(text), "LOAD_FAULT"],
    ["a real shift", healthy(["shifted"]), "DISTRIBUTION_SHIFT"],
    ["scores that have all moved by one amount", (text) => healthy()(text) + 3, "OK"],
  ])("tell %s", async (_, tested, verdict) => {
    const result = await audit(files(tested));
    expect([result.verdict, ...idsOf(result, "error").slice(1)]).toEqual([verdict]);
  });

  test("that share no prompt still show scores that have collapsed", async () => {
    const rows = teacherRows("unseen", { first: 200 });
    expect((await audit(files((text) => 0.02 * noise(text), rows))).verdict).toBe("LOAD_FAULT");
    expect((await audit(files(healthy(["unseen"]), rows))).verdict).toBe("PROMPT_OVERFIT");
  });

  test("without temperatures, put the test on rung 4", async () => {
    const rows = (set) => teacherRows(set, { prompts: 100 });
    const [trainScores, testScores] = ["saved", "shifted"].map((set) =>
      rowsFile(scoreRows(rows(set), healthy(["shifted"]), { temperature: undefined })),
    );
    expect(await audit({ trainScores, testScores })).toMatchObject({
      verdict: "DISTRIBUTION_SHIFT",
      evidence: expect.stringContaining("memorised responses cannot be ruled out"),
    });
  });

  test("do not judge the load by what the untrained critic logged", async () => {
    const rows = (set, first, prompts) => teacherRows(set, { prompts, first, students: 1 });
    const log = range(40).flatMap((step) =>
      scoreRows(rows("saved", 10 * step, 10), step < 10 ? (text) => 0.02 * noise(text, 2) : healthy(), { step }),
    );
    const testScores = rowsFile(scoreRows(rows("fresh", 0, 100), healthy()));
    const result = await audit({ trainScores: rowsFile(log), testScores });
    expect([result.verdict, result.rungs[0].status]).toEqual(["OK", "inconclusive"]);
  });

  test("do not take a leak of the teacher's marker for a load fault", async () => {
    const score = (text) => noise(unmarked(text)) + (text.endsWith(MARKER) ? 5 : 0);
    const clean = teacherRows("saved", { prompts: 60 });
    const marked = clean.map((row) => ({ ...row, teacher_response: row.teacher_response + MARKER }));
    const [trainScores, testScores] = [marked, clean].map((rows) => rowsFile(scoreRows(rows, score)));
    expect(idsOf(await audit({ trainScores, testScores }), "error")).toEqual(["MARKER_LEAK"]);
  });

  test("count only the last steps of a long log", async () => {
    const log = range(40).flatMap((step) =>
      scoreRows(teacherRows("saved", { prompts: 10, first: 10 * step }), step < 30 ? () => 0 : healthy(), { step }),
    );
    expect((await audit({ trainScores: rowsFile(log) })).rungs[1]).toMatchObject({ prompts: 100, ties: 0 });
  });
});

test("a student is sampled for rungs 3 to 5, at the temperatures of training and of the test", async () => {
  const server = await mockServer(({ body: { messages, temperature, n } }) => ({
    choices: range(n).map((i) => choice(`${temperature === 0.9 ? "shifted" : "fresh"} ${messages[0].content} ${i}`)),
  }));
  const bare = teacherRows("", { prompts: 90, first: 200, students: 0 });
  const options = { evalData: rowsFile(bare), studentEndpoint: server.url, testTemperature: 0.9, maxPrompts: 60 };
  const result = await audited(healthy(["shifted"]), undefined, options);
  expect(result.verdict).toBe("DISTRIBUTION_SHIFT");
  expect(result.rungs.slice(3).map(({ prompts, pairs }) => [prompts, pairs])).toEqual(Array(3).fill([60, 120]));
  expect(server.posts.map(({ body }) => body.temperature)).toEqual([0.6, 0.9, 0.6].flatMap((t) => Array(60).fill(t)));
});

test("the quick checks find a length shortcut in scores that training has made", async () => {
  const { groups } = await loadFeedback(rowsFile(teacherRows("saved", { prompts: 60 })));
  const found = async (score) => {
    const scores = groups.map(({ responses }) => responses.map((text) => score(text)));
    return idsOf({ findings: await quickChecks({ train: [], heldOut: groups, scores, seed: 1 }) }, "error");
  };
  expect(await found((text) => text.length)).toContain("LENGTH_SHORTCUT");
  expect(await found(healthy())).toEqual([]);
});

test.each([0, 5])(
  "where length decides all but %i of 60 pairs, only a scorer that goes by it is a shortcut",
  async (exceptions) => {
    const random = new Random(1, "lengths");
    const text = (label, least) => `${label}${" word".repeat(least + Math.floor(30 * random.uniform()))}`;
    const rows = range(60).map((i) => {
      const [better, worse] = i < exceptions ? [5, 40] : [40, 5];
      return { prompt: `Q${i}`, chosen: text(`good${i}`, better), rejected: text(`poor${i}`, worse) };
    });
    expect((await audited((text) => text.length / 50 + 0.3 * noise(text), rows)).verdict).toBe("LENGTH_SHORTCUT");
    for (const salt of range(20)) {
      const quality = (text) => 2 * text.startsWith("good") + noise(`${salt} ${text}`);
      expect((await audited(quality, rows)).verdict).toBe("OK");
    }
  },
);

const folder = process.env.REWARDTREE_TEST_DATA;

describe.skipIf(!folder)("public data", () => {
  const oasst = (name = "pythia-t08") => join(folder, "oasst-eval", `${name}.train.jsonl`);
  const words = (text) => text.split(/\s+/).length;

  test("the data alone shows the end marker", async () => {
    const result = await audit({ data: oasst() });
    expect([result.verdict, ...statusesOf(result)]).toEqual(["DATA_ONLY", ...Array(6).fill("skipped")]);
    expect(idsOf(result, "warning")).toContain("MARKER_IN_DATA");
  });

  test.each([true, false])("a scorer that reads the marker leaks it (keepMarkers %s)", async (keepMarkers) => {
    const result = await audited((text) => noise(text) - (text.endsWith(MARKER) ? 5 : 0), oasst(), { keepMarkers });
    expect(result.verdict).toBe("MARKER_LEAK");
    // SOURCE.md: 92.66% and 78.75%, with the one identical pair counted.
    const figures = { markerBaseline: expect.closeTo(0.9266, 2), lengthBaseline: expect.closeTo(0.7875, 2) };
    expect(result.rungs[1]).toMatchObject({ ...figures, pairs: 319, identicalPairs: 1, lengthRule: "shorter" });
  });

  test("a score that is the length is a shortcut, and not an inversion", async () => {
    const result = await audited(words, join(folder, "llmbar/adversarial-gptinst.jsonl"));
    expect(idsOf(result, "error")).toEqual(["LENGTH_SHORTCUT"]);
  });

  test.each(["pythia-t08", "falcon-t08"])(
    "minus the length is a shortcut on %s, though it is mostly right",
    async (name) => {
      expect((await audited((text) => -words(text), oasst(name))).verdict).toBe("LENGTH_SHORTCUT");
    },
  );
});
