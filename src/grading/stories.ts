// Word problems: someone has a number of things, events change it, and the question asks what it is now.
// Every number in a text is at least 2, so that nouns are always plural.
import type { Random } from "../base/random.js";

const WOMEN = "Anna Emma Maria Sara Lily Nina Rosa Julia Amy Grace Maya Lucy Kate Alice Eva Priya".split(" ");
const MEN = "Tom Ben Jack Leo Omar David Paul Mark Ivan Luis Noah Adam Peter Henry Ali Ken".split(" ");
const THINGS = (
  "apples pencils books stickers coins cards shells stamps cookies balloons buttons oranges " +
  "eggs pens toys beads candles cups flowers marbles"
).split(" ");
const CONTAINERS = ["boxes", "bags", "baskets"];

type Operation = "add" | "subtract" | "multiply" | "divide";
type Range = [least: number, most: number];

interface Level {
  /** One of these sequences is drawn. A product can only come first, where it sets the opening amount. */
  plans: Operation[][];
  /** Of the opening amount, and of what is added or taken. */
  amounts: Range;
  factors: Range;
}

const plans = (...written: string[]): Operation[][] => written.map((plan) => plan.split(" ") as Operation[]);

const LEVELS: Level[] = [
  { plans: plans("add", "subtract"), amounts: [2, 20], factors: [2, 2] },
  { plans: plans("add", "subtract", "multiply"), amounts: [10, 99], factors: [2, 9] },
  {
    plans: plans("add subtract", "subtract add", "add add", "subtract subtract", "multiply add", "multiply subtract"),
    amounts: [2, 50],
    factors: [2, 9],
  },
  {
    plans: plans("multiply add subtract", "multiply subtract add", "add subtract divide", "multiply subtract divide"),
    amounts: [10, 99],
    factors: [3, 12],
  },
  {
    plans: plans("multiply add subtract divide", "multiply subtract divide add", "multiply subtract add subtract"),
    amounts: [100, 999],
    factors: [11, 40],
  },
];

const OPENINGS = ["{name} has {n} {things}.", "{name} starts with {n} {things}.", "{name} collects {n} {things}."];
const PRODUCTS = [
  "{name} has {n} {containers} with {each} {things} in each.",
  "{name} buys {n} {containers} of {each} {things} each.",
  "{name} fills {n} {containers} with {each} {things} each.",
];
const EVENTS = {
  add: ["{They} buys {n} more.", "{They} finds {n} more.", "{They} gets {n} more.", "{friend} gives {them} {n} more."],
  subtract: ["{They} gives {n} to {friend}.", "{They} loses {n}.", "{They} sells {n}.", "{They} gives away {n}."],
  divide: ["{They} splits the {things} into {n} equal piles and keeps only one pile."],
};
const QUESTIONS = ["How many {things} does {name} have now?", "How many {things} does {they} have now?"];
const LAST_QUESTIONS: Record<Operation, string[]> = {
  add: [...QUESTIONS, "How many {things} does {name} have in total?"],
  subtract: [...QUESTIONS, "How many {things} does {name} have left?"],
  multiply: ["How many {things} does {they} have in total?", "How many {things} are there in all?"],
  divide: ["How many {things} does {name} keep?"],
};

/** `difficulty` counts from 1. */
export function tellStory(random: Random, difficulty: number): { question: string; answer: number } {
  const pick = <T>(items: readonly T[]): T => items[random.below(items.length)]!;
  const level = LEVELS[difficulty - 1]!;
  const plan = pick(level.plans);
  let numbers: ReturnType<typeof drawNumbers>;
  while (!(numbers = drawNumbers(random, level, plan)));

  const [names, friends, pronouns] = pick([
    [WOMEN, MEN, { They: "She", they: "she", them: "her" }],
    [MEN, WOMEN, { They: "He", they: "he", them: "him" }],
  ] as const);
  const cast = { ...pronouns, name: pick(names), friend: pick(friends), things: pick(THINGS) };
  const say = (templates: string[], slots: Record<string, string | number> = {}): string => {
    const words: Record<string, string | number> = { ...cast, ...slots };
    return pick(templates).replace(/\{(\w+)\}/g, (_, slot: string) => String(words[slot]));
  };

  const { opening, operands, answer } = numbers;
  const sentences = plan.map((operation, step) =>
    operation === "multiply"
      ? say(PRODUCTS, { n: opening, each: operands[step]!, containers: pick(CONTAINERS) })
      : say(EVENTS[operation], { n: operands[step]! }),
  );
  if (plan[0] !== "multiply") sentences.unshift(say(OPENINGS, { n: opening }));
  return { question: [...sentences, say(LAST_QUESTIONS[plan.at(-1)!])].join(" "), answer };
}

/** Undefined if the draw leaves nothing, or does not divide evenly. */
function drawNumbers(
  random: Random,
  { amounts, factors }: Level,
  plan: Operation[],
): { opening: number; operands: number[]; answer: number } | undefined {
  const between = ([least, most]: Range): number => least + random.below(most - least + 1);
  const opening = between(plan[0] === "multiply" ? factors : amounts);
  const operands: number[] = [];
  let held = opening;
  for (const operation of plan) {
    const n = between(operation === "divide" ? [2, 9] : operation === "multiply" ? factors : amounts);
    held = { add: held + n, subtract: held - n, multiply: held * n, divide: held / n }[operation];
    if (held < 1 || !Number.isInteger(held)) return undefined;
    operands.push(n);
  }
  return { opening, operands, answer: held };
}
