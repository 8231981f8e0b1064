// Rows in ProcessBench's form, made from a collection of `arithmetic` at difficulty 1: the model's own sound solutions of
// two steps or more, each as it is and with one wrong number. The steps after that number build on it without a fault.
// Usage: npx tsx bench/planted-steps.ts COLLECTION [DRAWS] [SEED] > rows.jsonl
// With DRAWS, it draws that many solutions for training: each gets the numbers of a new training question, and three errors.
import { range } from "../src/base/numbers.js";
import { Random } from "../src/base/random.js";
import { splitOf } from "../src/grading/arithmetic.js";
import { readQuestions, solutionsOf } from "../src/steps/files.js";

/** The question's two numbers, and the answer. */
type Values = [first: number, second: number, result: number];

interface Sound {
  question: string;
  steps: string[];
  values: Values;
  sign: number;
  /** For each number in the steps, its step and its place in `values`. */
  mentions: { step: number; slot: number }[];
}

const NUMBER = /\d+/g;
const EQUATION = /(\d+)[a-z ]*([-+])\s*(\d+)[a-z ]*=\s*(\d+)/g;
const RESULT = 2;
const numbersIn = (text: string): number[] => Array.from(text.matchAll(NUMBER), Number);

/** It has no other numbers than the three, and gives the result first in a true equation of the other two. */
function soundSolution(question: string, gold: number, steps: string[]): Sound | undefined {
  const values = [...numbersIn(question), gold] as Values;
  const sign = Math.sign(gold - values[0]);
  const text = steps.join("\n");
  const mentions = steps.flatMap((own, step) => numbersIn(own).map((n) => ({ step, slot: values.indexOf(n) })));
  const [equation, ...others] = text.matchAll(EQUATION);
  if (steps.length < 2 || new Set(values).size !== 3 || mentions.some(({ slot }) => slot < 0)) return undefined;
  if (!equation || others.length > 0 || numbersIn(text.slice(0, equation.index)).includes(gold)) return undefined;
  const [x, y, z] = numbersIn(equation[0]) as Values;
  const isTrue = z === gold && x !== y && equation[2] === (sign > 0 ? "+" : "-") && x + sign * y === z;
  return isTrue ? { question, steps, values, sign, mentions } : undefined;
}

function rewritten(steps: readonly string[], numbers: readonly number[]): string[] {
  let at = 0;
  return steps.map((step) => step.replace(NUMBER, () => String(numbers[at++])));
}

/** Draws a step that has a number, then one of its numbers, and moves that by 1 to 3. */
function planted(sound: Sound, random: Random): { steps: string[]; label: number; error: string } {
  const { steps, values, sign, mentions } = sound;
  const pick = <T>(items: readonly T[]): T => items[random.below(items.length)]!;
  const label = pick([...new Set(mentions.map(({ step }) => step))]);
  const at = pick([...mentions.keys()].filter((i) => mentions[i]!.step === label));
  const [{ slot }, calculated] = [mentions[at]!, mentions.findIndex((mention) => mention.slot === RESULT)];
  const wrong = values.with(slot, values[slot]! + pick([-3, -2, -1, 1, 2, 3]));
  // An operand is read before the result, so a wrong one leads to another result.
  if (at < calculated) wrong[RESULT] = wrong[0]! + sign * wrong[1]!;
  if (wrong.some((value) => value < 1)) return planted(sound, random);
  const numbers = mentions.map((mention, i) => (i < at ? values : wrong)[mention.slot]!);
  const error = at === calculated ? "miscalculated" : slot === RESULT ? "miscopied result" : "misread operand";
  return { steps: rewritten(steps, numbers), label, error };
}

function renumbered(sound: Sound, random: Random): Sound {
  const [first, second] = [2 + random.below(19), 2 + random.below(19)];
  const values: Values = [first, second, first + sound.sign * second];
  const question = rewritten([sound.question], values)[0]!;
  if (values[RESULT] < 1 || new Set(values).size < 3 || splitOf(question) !== "train") return renumbered(sound, random);
  const numbers = sound.mentions.map(({ slot }) => values[slot]!);
  return { ...sound, question, values, steps: rewritten(sound.steps, numbers) };
}

const [folder, draws, seed = "1"] = process.argv.slice(2);
if (!folder) throw new Error("Usage: planted-steps.ts COLLECTION [DRAWS] [SEED]");
const distinct = new Map<string, Sound>();
for await (const stored of readQuestions(folder, {})) {
  for (const { steps, grade } of solutionsOf(stored)) {
    const sound = grade.isCorrect && !grade.truncated && soundSolution(stored.question, Number(stored.gold), steps);
    if (sound) distinct.set(JSON.stringify([stored.question, steps]), sound);
  }
}
const [found, random] = [[...distinct.values()], new Random(Number(seed), "planted")];
const chosen = draws ? range(Number(draws)).map(() => renumbered(found[random.below(found.length)]!, random)) : found;
for (const sound of chosen) {
  const rows = [{ steps: sound.steps, label: -1 }, ...range(draws ? 3 : 1).map(() => planted(sound, random))];
  for (const row of rows) console.log(JSON.stringify({ problem: sound.question, ...row }));
}
