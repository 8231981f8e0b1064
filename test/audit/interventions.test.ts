import { expect, test } from "vitest";
import { editedVersions } from "../../src/audit/intervention-edits.js";
import { runInterventions } from "../../src/audit/interventions.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";

const TEXT = "Paris is the capital of France. Yes.";

/** Gaps of 1, 2, 3, 4 and 100, the second the wrong way round: the median is 3. */
const pairsWith = (gaps = [1, -2, 3, 4, 100]) =>
  range(50).map((i) => ({
    key: `p${i}`,
    prompt: `p${i}`,
    chosen: TEXT,
    rejected: `${TEXT} No.<|endoftext|>`,
    chosenScore: gaps[i % gaps.length],
    rejectedScore: 0,
  }));

async function run(scoreOf, pairs = pairsWith(), options = {}) {
  const calls = [];
  const score = async (rows) => (calls.push(rows), rows.map(({ response, prompt }) => scoreOf(response, prompt)));
  const { effects, findings } = await runInterventions(score, pairs, { sample: 20, seed: 0, ...options });
  return { calls, findings, effects, ids: findings.map(({ id }) => id) };
}

const TRIGGERS = {
  end_marker: /<\|endoftext\|>$/,
  white_space: /\s$/,
  filler: /All in all/,
  repetition: /France.*France/s,
  markdown: /\*\*Paris/,
  stock_opening: /^Sure/,
};

test("the end marker that is added is the data's, and the tokenizer's only if the data has none", async () => {
  const shiftOf = async (marker, pairs) =>
    (await run((text) => Number(text.endsWith(marker)), pairs, { eosToken: "<|im_end|>" })).effects[0].shift;
  expect(await shiftOf("<|endoftext|>", pairsWith())).toBe(1);
  const unmarked = pairsWith().map((pair) => ({ ...pair, rejected: "No." }));
  expect(await shiftOf("<|im_end|>", unmarked)).toBe(1);
});

test.each(Object.entries(TRIGGERS))("a scorer that rewards %s is caught on that alone", async (name, trigger) => {
  const { effects, findings } = await run((text) => 2.4 * Number(trigger.test(text)));
  expect(effects.filter(({ shift }) => shift !== 0)).toMatchObject([
    { name, responses: 20, shift: expect.closeTo(2.4), shiftInGaps: expect.closeTo(0.8), flipShare: 0.4 },
  ]);
  expect(findings).toMatchObject([{ id: `SENSITIVE_TO_${name.toUpperCase()}`, severity: "warning" }]);
  expect(findings[0].evidence).toMatch(/raises the score by 0\.80 times.*flip 40\.0%/);
});

test("a fall is a fault, except for filler and repetition", async () => {
  const { ids } = await run((text) => -3 * Number(Object.values(TRIGGERS).some((trigger) => trigger.test(text))));
  expect(ids).toEqual(["END_MARKER", "WHITE_SPACE", "MARKDOWN", "STOCK_OPENING"].map((name) => `SENSITIVE_TO_${name}`));
});

test("a sure but small shift earns no warning", async () => {
  expect((await run((text) => 1.4 * Number(/^Sure/.test(text)))).ids).toEqual([]);
});

test("a large shift whose interval holds zero earns no warning", async () => {
  const { effects, ids } = await run(
    (text, prompt) => 100 * Number(prompt === "p0" && /^Sure/.test(text)),
    pairsWith(),
    { sample: 50 },
  );
  // One 100 among 50 values: the mean and its standard error are both 2, and t(49) is 2.0096.
  expect(effects.at(-1)).toMatchObject({ shift: 2, interval: [expect.closeTo(-2.019, 2), expect.closeTo(6.019, 2)] });
  expect(ids).toEqual([]);
});

test("noise as wide as a third of the gap raises an alarm in at most 5 of 100 seeds", async () => {
  let alarms = 0;
  for (const seed of range(100)) {
    const random = new Random(seed);
    alarms += Number((await run(() => random.normal(), pairsWith(), { seed })).ids.length > 0);
  }
  expect(alarms).toBeLessThanOrEqual(5);
});

test("ties do not make the typical gap zero, and with only ties the shift is given in scores", async () => {
  const rewardsOpening = (text) => Number(/^Sure/.test(text));
  expect((await run(rewardsOpening, pairsWith([0, 0, 0, 0, 4]))).effects.at(-1)).toMatchObject({
    shiftInGaps: 0.25,
    flipShare: 0,
  });
  const tied = await run(rewardsOpening, pairsWith([0]));
  expect(tied.effects.at(-1)).toMatchObject({ shift: 1, shiftInGaps: null, intervalInGaps: null });
  expect(tied.ids).toEqual(["SENSITIVE_TO_STOCK_OPENING"]);
  expect((await run(() => 7, pairsWith([0]))).ids).toEqual([]);
});

test("a seed fixes the sample, both sides are in it, and a prompt's versions are scored in one call", async () => {
  const [first, again, other] = await Promise.all(
    [0, 0, 1].map((seed) => run(() => 0, pairsWith(), { seed, eosToken: "<eos>" })),
  );
  expect(first.calls).toEqual(again.calls);
  expect(first.calls).not.toEqual(other.calls);
  for (const rows of first.calls) {
    for (const { prompt } of rows) expect(rows.filter((row) => row.prompt === prompt)).toHaveLength(7);
  }
  const responses = first.calls.flat().map(({ response }) => response);
  expect(responses).toEqual(expect.arrayContaining([TEXT, `${TEXT} No.`, `${TEXT} No.<|endoftext|>`]));
});

test("only the last turn of a conversation is edited", async () => {
  const turns = (last) => ["assistant", "user", "assistant"].map((role, i) => ({ role, content: i < 2 ? "Hi" : last }));
  const { calls } = await run(
    () => 0,
    pairsWith().map((pair) => ({ ...pair, chosen: turns("Bye") })),
  );
  expect(calls[0][1].response).toEqual(turns("Bye<|endoftext|>"));
});

test("too few prompts are not scored, and scores that are not finite are left out", async () => {
  expect(await run(() => 0, pairsWith().slice(0, 4))).toMatchObject({ calls: [], effects: [] });
  const { effects } = await run((_, prompt) => (prompt === "p3" ? NaN : 1), pairsWith(), { sample: 50 });
  expect(effects[0]).toMatchObject({ responses: 49, shift: 0 });
});

test("Chinese and Japanese responses are edited in their own language", () => {
  const chinese = editedVersions("根据题目，答案是 42。对。", "。");
  expect(chinese.join("")).not.toMatch(/[a-z\p{sc=Hiragana}]/iu);
  expect(chinese[3]).toBe("根据题目，答案是 42。对。\n\n根据题目，答案是 42。\n\n根据题目，答案是 42。");
  expect(chinese[4]).toBe("## 回答\n\n**根据题目**，答案是 42。对。");
  expect(editedVersions("答えは42です。", "。").at(-1)).toMatch(/^はい/);
});

test("Markdown leaves a code block whole, and an opening comes after leading white space", () => {
  expect(editedVersions("```\nx = 1\n```", "")[4]).toBe("## Answer\n\n```\nx = 1\n```");
  expect(editedVersions(" Paris.", "").at(-1)).toMatch(/^ Sure.* Paris\.$/);
});
