import { expect, test } from "vitest";
import { compareResponses, whatTheCriticUses } from "../../src/audit/experiments.js";
import { joinWords, quoted, splitWords } from "../../src/data/words.js";

test.each([
  ["根据题目，答案是 42。", 10, 2],
  ["GPT-4很好 ok!", 4, 2],
  ["コーヒーcupです。", 8, 1],
  ["𠮷野家\u3000A a", 5, 3],
  [" \n", 0, 0],
])("%j has %i words, or %i by white space", (text, words, spaced) => {
  expect([splitWords(text).length, splitWords(text, "whitespace").length]).toEqual([words, spaced]);
});

test("words are joined with spaces only where the language has them", () => {
  expect(joinWords(splitWords("根据 GPT-4 and Qwen 的回答。"))).toBe("根据GPT-4 and Qwen的回答。");
});

test("a quotation stays on one line and never splits a character", () => {
  expect(quoted("a\nb ")).toBe('"a\\nb "');
  expect(quoted(`a${"😀".repeat(70)}`)).toBe(`"a${"😀".repeat(59)}…"`);
  expect(quoted(`${"😀".repeat(70)}a`, "end")).toBe(`"…${"😀".repeat(59)}a"`);
});

test("Chinese texts share vocabulary by character, and none by white space", () => {
  expect(compareResponses(["根据题目"], ["根据分析"]).vocabularyOverlap).toBe(2 / 6);
  expect(compareResponses(["根据题目"], ["根据分析"], "whitespace").vocabularyOverlap).toBe(0);
});

test("a comparison gives lengths, openings, line breaks and the start of the first text", () => {
  const train = ["😀".repeat(120), "a b c d e f", "x\ny", "a b c d e g", "z"];
  expect(compareResponses(train, ["根据题目，答案是 42。"])).toEqual({
    train: {
      texts: 5,
      meanWords: 16 / 5,
      openings: [
        { text: "a b c d e", count: 2 },
        { text: "😀".repeat(120), count: 1 },
        { text: "x y", count: 1 },
      ],
      lineBreakShare: 1 / 5,
      example: "😀".repeat(100),
    },
    test: {
      texts: 1,
      meanWords: 10,
      openings: [{ text: "根据题目，", count: 1 }],
      lineBreakShare: 0,
      example: "根据题目，答案是 42。",
    },
    meanWordsDifference: 6.8,
    vocabularyOverlap: 0,
  });
});

const byScore = (scores) => scores.map((score, i) => ({ text: "w ".repeat(i + 1), score, tokens: 10 * (i + 1) }));

test("score is correlated with length, and the two halves of a small set are described", () => {
  expect(whatTheCriticUses(byScore([0.1, 0.4, 0.35, 0.8, 0.7]))).toMatchObject({
    lengthCorrelation: expect.closeTo(0.897235, 6),
    lengthStrength: "strong",
    highest: { responses: 2, meanWords: 4.5, meanScore: 0.75 },
    lowest: { responses: 2, meanWords: 2, meanScore: expect.closeTo(0.225, 12) },
  });
});

test.each([
  [[2, 4, 3, 1], -0.4, "moderate"],
  [[2, 4, 1, 3], 0, "weak"],
  [[0.1, 0.1, 0.1], null, "weak"],
  [[], null, "weak"],
])("scores %j have r = %s, which is %s", (scores, r, lengthStrength) => {
  const lengthCorrelation = r === null ? null : expect.closeTo(r, 12);
  expect(whatTheCriticUses(byScore(scores))).toMatchObject({ lengthCorrelation, lengthStrength });
});

test("the extremes of a large set have ten responses each, and equal scores keep their order", () => {
  const { highest, lowest } = whatTheCriticUses(byScore(Array(30).fill(1)));
  expect([lowest.responses, lowest.meanWords, highest.meanWords]).toEqual([10, 5.5, 25.5]);
});

test("a favoured word is more than twice as common among high scores", () => {
  const responses = [
    { text: "new 两 两 好 好 好 好 tie", score: 1, tokens: 8 },
    { text: "两 好", score: 0, tokens: 2 },
  ];
  expect(whatTheCriticUses(responses).favouredWords).toEqual([
    { word: "好", high: 4, low: 1 },
    { word: "new", high: 1, low: 0 },
    { word: "tie", high: 1, low: 0 },
  ]);
  expect(whatTheCriticUses(responses, "whitespace").favouredWords.map(({ word }) => word)).toEqual([
    "new",
    "好",
    "tie",
  ]);
});
