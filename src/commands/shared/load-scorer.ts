import { z } from "zod";
import { parseOptions } from "../../base/options.js";
import { closable, type Closable, Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import type { Text, TextInput } from "../../base/text.js";
import { lazyEngine } from "../../inference/engine.js";
import type { Score, Scorer, ScorerCost, ScorerRow } from "../../inference/types.js";
import { type Compare, rank, type Ranked } from "../../reward/scorer.js";
import { type OwnScorer, requireScorerName } from "../../reward/scorers/name.js";
import { openScorer } from "../../reward/scorers/open.js";
import { pairwiseOption, scorerOptions } from "./scorer-options.js";

export const ScorerOptions = z.strictObject({ ...scorerOptions, ...pairwiseOption });
export type ScorerOptions = z.input<typeof ScorerOptions> & Call & { scorer?: OwnScorer };

export interface LoadedScorer extends Scorer, Closable {
  /** For people. */
  name: string;
  /** Changes with the weights, the rubric and the settings that decide the scores. */
  identity: string;
  /** In row order. Rows that start alike share the work. */
  score(
    rows: readonly { prompt: TextInput; response: TextInput; tools?: readonly object[] }[],
    call?: Call,
  ): Promise<Score[]>;
  /** The responses with their scores, best first. */
  rank<Response extends TextInput>(
    prompt: TextInput,
    responses: readonly Response[],
    call?: Call,
  ): Promise<Ranked<Response>[]>;
  /** Only a judge that was loaded with `pairwise` has it. */
  compare?: Compare;
  cost(): ScorerCost;
}

/** Loads a reward model or a judge, or connects to one, for repeated use. */
export async function loadScorer(typed: ScorerOptions): Promise<LoadedScorer> {
  const { scorer: own, ...given } = { ...typed };
  const [options, call] = parseOptions(ScorerOptions, given);
  const named = requireScorerName({ ...options, scorer: own });
  await using owned = new Owned();
  const scorer = await openScorer(
    lazyEngine(owned, options, call),
    named,
    { ...options, judgeProbabilities: true },
    call,
  );
  const identity = await scorer.identity();
  const { handle, whileOpen } = closable(owned.move());
  const { name, cost, compare } = scorer;
  return {
    ...handle,
    ...{ name, identity, cost },
    // The scorer reads each row, whatever SDK its messages are from.
    score: (rows, call) => whileOpen(() => scorer.score(rows as ScorerRow[], call)),
    rank: (prompt, responses, call) => whileOpen(() => rank(scorer, prompt as Text, responses, call)),
    ...(compare && { compare: (pairs, call) => whileOpen(() => compare(pairs, call)) }),
  };
}
