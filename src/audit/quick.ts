import type { Finding } from "../base/finding.js";
import { counted } from "../base/words.js";
import { sharedPrompts } from "../data/split.js";
import type { TrainingOutcome } from "../reward/run.js";
import { chanceFault, noBetterThanLength } from "./accuracy-rules.js";
import { checkData } from "./data/checks.js";
import { hasOverlap, inOrder, promptOverlap } from "./findings.js";
import { lengthShortcut } from "./length-rule.js";
import { isLargeEnough, measure } from "./measure.js";
import { pairsOfGroups, withScores } from "./pairs.js";

/** The part of an audit that needs no forward pass: shortcuts in the data, and the rules on held-out accuracy. */
export async function quickChecks({ train, heldOut, scores, tokenizer, seed }: TrainingOutcome): Promise<Finding[]> {
  const context = { seed, tokenizer, eosToken: tokenizer?.eosToken };
  const held = pairsOfGroups(heldOut, seed);
  const pairs = held.map(({ pair }) => pair);
  const shared = sharedPrompts(train, heldOut);
  const role = shared > 0 ? "evaluation" : "held-out";
  const sets = [
    { name: "the training data", pairs: pairsOfGroups(train, seed).map(({ pair }) => pair) },
    { name: `the ${role} data`, pairs },
  ].filter((set) => set.pairs.length > 0);
  const { findings } = checkData(sets, { words: "auto", eosToken: context.eosToken });
  // That check sees pairs only, and so misses the prompt of a rating that was matched with no other.
  if (shared > 0 && !hasOverlap(findings))
    findings.push(promptOverlap(`The training and evaluation data share ${counted(shared, "prompt")}.`));

  const flat = held.flatMap(({ origins }) => origins.map(([group, response]) => scores[group]![response]!));
  const set = measure("unseen", `the ${role} pairs`, await withScores(pairs, flat, context), context);
  const shortcut = set && lengthShortcut(set, context)?.finding;
  const ofAccuracy =
    set && isLargeEnough(set) ? [shortcut ? undefined : chanceFault(set), noBetterThanLength(set, context)] : [];
  // A run stores these, so they are plain data.
  return inOrder([shortcut, ...ofAccuracy, ...findings]).map(({ rows: _, ...finding }) => finding);
}
