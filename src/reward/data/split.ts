import { InputError } from "../../base/errors.js";
import { Random } from "../../base/random.js";
import { promptKey } from "./prompt-key.js";
import type { PromptGroup } from "./types.js";

/** Holds out `share` of the prompts, and at least one of two or more. Both sides keep the order of `groups`. */
export function splitByPrompt<Group extends PromptGroup>(
  groups: readonly Group[],
  share: number,
  seed: number,
): { train: Group[]; heldOut: Group[] } {
  if (!(share >= 0 && share <= 1)) {
    throw new InputError(`the held-out share is ${share}`, "Give a number from 0 to 1, such as 0.1.");
  }
  const keys = groups.map(promptKey);
  // Sorted, so that the order of the rows does not change which prompts are held out.
  const prompts = [...new Set(keys)].sort();
  const count = share === 0 ? 0 : Math.min(Math.max(Math.round(share * prompts.length), 1), prompts.length - 1);
  const held = new Set(new Random(seed, "split").shuffled(prompts).slice(0, count));
  return {
    train: groups.filter((_, index) => !held.has(keys[index]!)),
    heldOut: groups.filter((_, index) => held.has(keys[index]!)),
  };
}

/** How many distinct prompts are in both. */
export function sharedPrompts(a: readonly PromptGroup[], b: readonly PromptGroup[]): number {
  const inA = new Set(a.map(promptKey));
  return new Set(b.map(promptKey).filter((key) => inA.has(key))).size;
}
