import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";

export type Rule = readonly [options: readonly string[], isMet: boolean, need: string];

/** Refuses an option that was given without what it needs. */
export function checkNeeds(has: (option: string) => boolean, rules: readonly Rule[]): void {
  for (const [options, isMet, need] of rules) {
    const option = isMet ? undefined : options.find(has);
    if (option) throw new InputError(`${flagName(option)} needs ${need}.`);
  }
}
