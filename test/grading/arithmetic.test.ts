import { expect, test } from "vitest";
import { arithmeticProblems } from "../../src/grading/arithmetic.js";

const make = (count, settings = {}) =>
  arithmeticProblems(count, { seed: 1, split: "test", difficulty: 1, ...settings });
const questions = (count, settings) => make(count, settings).map(({ question }) => question);
const numbersIn = (text) => (text.match(/\d+/g) ?? []).map(Number);

/** Solves a problem from its words alone. */
function solve(question) {
  let held = 0;
  for (const sentence of question.split(". ").slice(0, -1)) {
    const [n, each] = numbersIn(sentence);
    if (sentence.includes("each")) held = n * each;
    else if (sentence.includes("equal piles")) held /= n;
    else if (/loses|sells|gives away|gives \d+ to/.test(sentence)) held -= n;
    else held += n;
    expect(Number.isInteger(held) && held >= 0, question).toBe(true);
  }
  return held;
}

test.each([
  [1, 1],
  [2, 1],
  [3, 2],
  [4, 3],
  [5, 4],
])("level %i has %i operations, and its gold is what the text says", (difficulty, operations) => {
  for (const { question, gold } of make(300, { difficulty })) {
    expect(gold, question).toBe(String(solve(question)));
    expect(numbersIn(question)).toHaveLength(operations + 1);
    expect(question).toMatch(/^[A-Z][\w .]+\?$/);
    expect(question).not.toMatch(/undefined|\b[01]\b/);
  }
});

test("level 1 keeps to numbers up to 20", () => {
  expect(Math.max(...questions(300).flatMap(numbersIn))).toBe(20);
});

test("a problem follows from the seed and its place, not from how many are asked for", () => {
  expect(make(50).slice(0, 10)).toEqual(make(10));
  expect(make(10, { seed: 2 })).not.toEqual(make(10));
});

test("no question repeats within a split, or is in two splits under any seeds", () => {
  const all = [
    ["train", 1],
    ["validation", 2],
    ["test", 3],
  ].flatMap(([split, seed]) => questions(5000, { split, seed }));
  expect(new Set(all).size).toBe(15_000);
});
