import { createHash } from "node:crypto";
import { InputError } from "../../base/errors.js";
import { mean, sum } from "../../base/numbers.js";
import { type Call, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { holdOutKeys, shuffledBy } from "../../data/hold-out.js";
import { AGENTS } from "../types.js";
import {
  answersOf,
  type Example,
  examplesOf,
  keysOf,
  labelsDiffer,
  leavesOf,
  nodesOf,
  statesOf,
  type Tree,
} from "./trees.js";

const SHUFFLES = 50;

export interface Split {
  train: Tree[];
  validation: Tree[];
  test: Tree[];
}

export interface SplitSettings {
  holdOut: number;
  validationShare: number;
  seed: number;
}

export const mixedKeys = (trees: readonly Tree[]): string[] =>
  keysOf(trees.filter((tree) => labelsDiffer(leavesOf(tree))));

const heldOutKeys = (keys: readonly string[], share: number, random: Random): string[] =>
  holdOutKeys(keys, { share, order: shuffledBy(random), rounding: "at-least-one" }).heldOut;

/** By question text, whatever the order of the files. `evalTrees`, if given, are the test questions. */
export function splitTrees(
  trees: readonly Tree[],
  evalTrees: readonly Tree[] | undefined,
  { holdOut, validationShare, seed }: SplitSettings,
  call: Call,
): Split {
  const testKeys = new Set(
    evalTrees ? keysOf(evalTrees) : heldOutKeys(keysOf(trees), holdOut, new Random(seed, "test")),
  );
  const rest = trees
    .filter(({ key }) => !testKeys.has(key))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key));
  if (rest.length === 0) {
    const remedy = "Leave --eval-data out, and a share of --data is held out for the test.";
    throw new InputError("Every question of --data is also in --eval-data, so none is left to train on.", remedy);
  }
  const shared = keysOf(trees).length - keysOf(rest).length;
  if (evalTrees && shared > 0) warn(call, `Questions left out of training, as --eval-data has them too: ${shared}.`);

  // Mixed questions may be few, and early stopping rests on them, so validation gets its share of each kind.
  const mixed = new Set(mixedKeys(rest));
  const kinds = [[...mixed], keysOf(rest).filter((key) => !mixed.has(key))];
  const validationKeys = new Set(
    kinds.flatMap((keys, i) => heldOutKeys(keys, validationShare, new Random(seed, "kind", i))),
  );
  return {
    train: rest.filter(({ key }) => !validationKeys.has(key)),
    validation: rest.filter(({ key }) => validationKeys.has(key)),
    test: [...(evalTrees ?? trees.filter(({ key }) => testKeys.has(key)))],
  };
}

/** The least correlated of many shuffles. One alone agrees with the true labels by chance, enough to learn from. */
function unrelatedOrder(labels: readonly number[], random: Random): number[] {
  const centre = mean(labels);
  let best = { order: [...labels], covariance: Infinity };
  for (let tries = 0; tries < SHUFFLES; tries++) {
    const order = random.shuffled(labels);
    const covariance = Math.abs(sum(order.map((label, i) => label * (labels[i]! - centre))));
    if (covariance < best.covariance) best = { order, covariance };
  }
  return best.order;
}

/** Deals each level's labels and the answers' grades out again among all questions, so that no vector says anything about its label. */
export function shuffleLabels(trees: readonly Tree[], random: Random): Tree[] {
  const decks = AGENTS.map((_, agent) =>
    unrelatedOrder(
      trees.flatMap(({ levels }) => levels[agent]!.map(({ label }) => label)),
      random,
    ).reverse(),
  );
  const grades = unrelatedOrder(
    trees.flatMap(answersOf).map(({ isCorrect }) => Number(isCorrect)),
    random,
  ).reverse();
  const dealt = (example: Example, agent: number): Example => ({
    ...example,
    label: decks[agent]!.pop()!,
    answers: example.answers.map((answer) => ({ ...answer, isCorrect: grades.pop() === 1 })),
  });
  return trees.map(({ levels, ...tree }) => ({
    ...tree,
    levels: levels.map((level, agent) => level.map((example) => dealt(example, agent))),
  }));
}

/** Stands for the data in a run's settings. */
export function fingerprint(trees: readonly Tree[]): string {
  const hash = createHash("sha256");
  for (const tree of trees) {
    hash.update(JSON.stringify([tree.key, examplesOf([tree]).map(({ label }) => label)]));
    for (const vector of [...nodesOf([tree]).flat(), ...statesOf(tree)]) hash.update(vector);
  }
  return hash.digest("hex").slice(0, 16);
}
