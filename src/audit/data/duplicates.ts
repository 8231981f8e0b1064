import type { Finding } from "../../base/finding.js";
import { percent, sum } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { type Found, promptOverlap } from "../findings.js";
import { quoted } from "../../data/words.js";
import { type PromptPairs, rowsOf, type SidePair } from "./pairs.js";

export interface Duplicates {
  /** The two sides are equal once cleaned. */
  identicalPairs: number;
  /** Copies of an earlier pair of the same prompt. */
  repeatedPairs: number;
  /** The same two responses are also there with their sides swapped. */
  contradictoryPairs: number;
}

/** A smaller share of the pairs is only worth knowing about. */
const WARNING_SHARE = 0.05;

const KINDS = {
  identicalPairs: {
    id: "IDENTICAL_SIDES",
    what: "the two sides are equal once cleaned",
    remedy: "Remove these pairs before training elsewhere; rewardtree leaves them out.",
  },
  repeatedPairs: {
    id: "REPEATED_PAIRS",
    what: "the prompt and both sides repeat an earlier pair",
    remedy: "Remove the copies unless you mean them as weights: each counts again in training and in accuracy.",
  },
  contradictoryPairs: {
    id: "CONTRADICTORY_PAIRS",
    what: "the same two responses also appear with their sides swapped",
    remedy: "Keep the majority's label, or drop these pairs as ties: no model can get both right.",
  },
} satisfies Record<keyof Duplicates, { id: string; what: string; remedy: string }>;

export function checkDuplicates(prompts: readonly PromptPairs[]): { duplicates: Duplicates; findings: Found[] } {
  const total = sum(prompts.map(({ pairs, identical }) => pairs.length + identical.length));
  const found = prompts.map(findDuplicates);
  const duplicates = { identicalPairs: 0, repeatedPairs: 0, contradictoryPairs: 0 };
  const findings: Found[] = [];
  for (const kind of Object.keys(KINDS) as (keyof Duplicates)[]) {
    const pairs = found.flatMap((own) => own[kind]);
    const count = (duplicates[kind] = pairs.length);
    if (count === 0) continue;
    const { id, what, remedy } = KINDS[kind];
    const { prompt } = prompts[found.findIndex((own) => own[kind].length > 0)]!;
    const evidence = `In ${count} of ${counted(total, "pair")} (${percent(count / total)}) ${what}, as for the prompt ${quoted(prompt)}.`;
    const severity = count >= WARNING_SHARE * total ? "warning" : "info";
    findings.push({ id, severity, evidence, remedy, rows: () => rowsOf(pairs) });
  }
  return { duplicates, findings };
}

function findDuplicates({ pairs, identical }: PromptPairs): Record<keyof Duplicates, SidePair[]> {
  const keyOf = ({ chosen, rejected }: SidePair): string => `${chosen.id}>${rejected.id}`;
  const firsts = new Map(pairs.toReversed().map((pair) => [keyOf(pair), pair]));
  return {
    identicalPairs: identical,
    repeatedPairs: pairs.filter((pair) => firsts.get(keyOf(pair)) !== pair),
    contradictoryPairs: pairs.filter(({ chosen, rejected }) => firsts.has(`${rejected.id}>${chosen.id}`)),
  };
}

/** Compares each set with those before it. */
export function checkOverlap(sets: readonly { name: string; prompts: readonly PromptPairs[] }[]): Finding[] {
  const overlaps = sets.flatMap((earlier, index) => {
    const known = new Set(earlier.prompts.map(({ key }) => key));
    return sets.slice(index + 1).flatMap(({ name, prompts }) => {
      const shared = prompts.filter(({ key }) => known.has(key));
      if (shared.length === 0) return [];
      const share = `${shared.length} of ${counted(prompts.length, "prompt")} (${percent(shared.length / prompts.length)})`;
      return [`${name} shares ${share} with ${earlier.name}, such as ${quoted(shared[0]!.prompt)}.`];
    });
  });
  return overlaps.length === 0 ? [] : [promptOverlap(overlaps.join(" "))];
}
