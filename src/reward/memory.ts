import { largest, sum } from "../base/numbers.js";
import { adapterNeed, graphBytes, type Need, snapshotNeed, weightNeed } from "../models/memory.js";
import { largestTree } from "./batches.js";
import { loadOptions, type Tuning } from "./learner.js";
import type { RewardModelSource } from "./load.js";
import { sharesPrefixes } from "./model.js";
import type { TrainingData } from "./trainer.js";

/** Without `data`, only the needs that are known before anything is downloaded or encoded. */
export function trainingNeeds(source: RewardModelSource, settings: Tuning, data?: TrainingData): Need[] {
  const { architecture } = source;
  const needs = [weightNeed(architecture, loadOptions(settings))];
  if (settings.tune === "lora") needs.push(adapterNeed(architecture, settings.loraRank));
  if (!data) return needs;

  if (data.validation?.length && settings.tune !== "head")
    needs.push(snapshotNeed(architecture, settings.tune === "lora" ? settings.loraRank : undefined));
  const examples = [...data.train, ...(data.validation ?? []), ...data.heldOut].flatMap((group) => group.examples);
  const allTokens = sum(examples.map(({ ids }) => ids.length));
  const depth = largest(examples.map(({ ids }) => ids.length));
  needs.push(
    treeNeed(source, settings, {
      allTokens,
      depth,
      tree: largestTree(data.train, settings.maxTreeTokens, sharesPrefixes(source)),
    }),
  );
  if (settings.tune !== "head") return needs;
  return [
    ...needs,
    { what: "the cached features", bytes: 4 * architecture.hiddenSize * examples.length, remedy: "Use fewer rows." },
  ];
}

/** The needs of training on texts of `length` tokens. */
export function needsAtLength(source: RewardModelSource, settings: Tuning, length: number): Need[] {
  const sizes = { allTokens: Infinity, depth: length, tree: Math.max(length, settings.maxTreeTokens) };
  return [...trainingNeeds(source, settings), treeNeed(source, settings, sizes)];
}

/** Sizes are in tokens: of all the data, of the longest sequence, and of the largest tree that is trained on. */
export function treeNeed(
  { architecture }: RewardModelSource,
  settings: Tuning,
  { allTokens, depth, tree }: { allTokens: number; depth: number; tree: number },
): Need {
  const scoring = graphBytes(architecture, {
    tokens: Math.min(allTokens, Math.max(depth, settings.maxTreeTokens)),
    depth,
  });
  const tokens = Math.min(allTokens, tree);
  const rank = settings.tune === "lora" ? settings.loraRank : 0;
  const training = graphBytes(architecture, { tokens, depth, train: loadOptions(settings).train, rank });
  const remedy = `Lower ${depth >= settings.maxTreeTokens ? "--max-length" : "--max-tree-tokens"}.`;
  return { what: `a tree of ${tokens} tokens`, bytes: Math.max(scoring, training), remedy };
}
