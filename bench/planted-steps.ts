// Rows in ProcessBench's form, made from a collection of `arithmetic` at difficulty 1: the model's own sound solutions of
// two steps or more, each as it is and with one wrong number or operator. The later steps build on it without a fault.
// Usage: npx tsx bench/planted-steps.ts COLLECTION [DRAWS] [SEED] > rows.jsonl
// With DRAWS, it draws that many solutions for training: each gets the numbers of a new training question, and three errors.
import { range } from "../src/base/numbers.js";
import { Random } from "../src/base/random.js";
import { splitOf } from "../src/grading/arithmetic.js";
import { readQuestions, solutionsOf } from "../src/steps/files.js";

/** The question's two numbers, the answer, and the operator. */
type Values = [first: number, second: number, result: number, sign: number];
const [RESULT, SIGN] = [2, 3];

interface Sound {
  question: string;
  steps: string[];
  values: Values;
  /** For each number and operator in the steps, its step and its place in `values`. */
  mentions: { step: number; slot: number }[];
}

const TERM = /\d+|(?<= )[-+](?= \d)/g;
const EQUATION = /\d+[a-z ]* [-+] \d+[a-z ]*= \d+/g;
const termsIn = (text: string): string[] => text.match(TERM) ?? [];
const spelt = (values: readonly number[], slot: number): string =>
  slot === SIGN ? (values[SIGN]! > 0 ? "+" : "-") : String(values[slot]);

/** It has no other terms than the four, and gives the result first in its one equation, which is true. */
function soundSolution(question: string, gold: number, steps: string[]): Sound | undefined {
  const [first, second] = termsIn(question).map(Number) as [number, number];
  const values: Values = [first, second, gold, Math.sign(gold - first)];
  const [text, terms] = [steps.join("\n"), range(4).map((slot) => spelt(values, slot))];
  const mentions = steps.flatMap((own, step) => termsIn(own).map((term) => ({ step, slot: terms.indexOf(term) })));
  const [equation, ...others] = text.matchAll(EQUATION);
  if (steps.length < 2 || new Set(terms).size < 4 || mentions.some(({ slot }) => slot < 0)) return undefined;
  if (!equation || others.length > 0 || termsIn(text.slice(0, equation.index)).includes(String(gold))) return undefined;
  const [x, , y, z] = termsIn(equation[0]).map(Number);
  return z === gold && x !== y && x! + values[SIGN]! * y! === z ? { question, steps, values, mentions } : undefined;
}

function rewritten(steps: readonly string[], terms: readonly string[]): string[] {
  let at = 0;
  return steps.map((step) => step.replace(TERM, () => terms[at++]!));
}

/** Draws a step that has a term, and then one of its terms. A number moves by 1 to 3, and an operator is turned round. */
function planted(sound: Sound, random: Random): { steps: string[]; label: number; error: string } {
  const { steps, values, mentions } = sound;
  const pick = <T>(items: readonly T[]): T => items[random.below(items.length)]!;
  const label = pick([...new Set(mentions.map(({ step }) => step))]);
  const at = pick([...mentions.keys()].filter((i) => mentions[i]!.step === label));
  const [{ slot }, calculated] = [mentions[at]!, mentions.findIndex((mention) => mention.slot === RESULT)];
  const wrong = values.with(slot, slot === SIGN ? -values[slot]! : values[slot]! + pick([-3, -2, -1, 1, 2, 3]));
  // A wrong term before the result leads to another result.
  if (at < calculated) wrong[RESULT] = wrong[0]! + wrong[SIGN]! * wrong[1]!;
  const terms = mentions.map((mention, i) => spelt(i < at ? values : wrong, mention.slot));
  if (wrong.slice(0, SIGN).some((value) => value < 1)) return planted(sound, random);
  const kinds = ["operand", "operand", at === calculated ? "calculation" : "copied result", "operator"];
  return { steps: rewritten(steps, terms), label, error: kinds[slot]! };
}

function renumbered(sound: Sound, random: Random): Sound {
  const [first, second] = [2 + random.below(19), 2 + random.below(19)];
  const sign = sound.values[SIGN]!;
  const values: Values = [first, second, first + sign * second, sign];
  const question = rewritten([sound.question], values.map(String))[0]!;
  const isUsable = values[RESULT]! >= 1 && new Set(values.slice(0, SIGN)).size === 3 && splitOf(question) === "train";
  const terms = sound.mentions.map(({ slot }) => spelt(values, slot));
  return isUsable ? { ...sound, question, values, steps: rewritten(sound.steps, terms) } : renumbered(sound, random);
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
