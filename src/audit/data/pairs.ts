import { mean, sum } from "../../base/numbers.js";
import type { Text } from "../../base/text.js";
import { cleanResponse } from "../../data/clean.js";
import { responseLength, simplest, textKey } from "../../data/text.js";
import { promptHash } from "../../reward/saved-pairs.js";
import { differenceInterval, type Interval, rateInterval } from "../../stats/intervals.js";
import { clusteredRate, credit } from "../../stats/rate.js";
import { pairRow } from "../findings.js";
import type { AuditPair, RowAtFault } from "../types.js";
import { lastContent, plainText } from "../../data/words.js";

/** One response, shared by all the pairs that hold it. */
export interface Side {
  /** Equal, within a prompt, for responses that are equal once cleaned. */
  id: number;
  /** Cleaned. */
  text: string;
  /** The white space and end markers that cleaning removed. */
  tail: string;
  hadMarker: boolean;
  /** In code points. */
  length: number;
}

export interface SidePair {
  chosen: Side;
  rejected: Side;
  given: AuditPair;
}

export interface PromptPairs {
  key: string;
  prompt: Text;
  /** Without those whose sides are equal once cleaned. */
  pairs: SidePair[];
  identical: SidePair[];
}

/** The accuracy of a rule that needs no model. Ties count half. */
export interface Baseline {
  accuracy: number;
  interval: Interval;
}

/** The chance, at most, that one check reports a cue in data that has none. */
const FALSE_ALARM_RATE = 0.01;

export function groupByPrompt(pairs: readonly AuditPair[], eosToken?: string): PromptPairs[] {
  const byKey = new Map<string, AuditPair[]>();
  for (const pair of pairs) {
    if (!byKey.has(pair.key)) byKey.set(pair.key, []);
    byKey.get(pair.key)!.push(pair);
  }
  return [...byKey].map(([key, members]) => {
    const sideOf = sideMaker(eosToken);
    const { prompt, rejectedPrompt } = members[0]!;
    const named = rejectedPrompt !== undefined && promptHash(rejectedPrompt) === key ? rejectedPrompt : prompt;
    const group: PromptPairs = { key, prompt: named, pairs: [], identical: [] };
    for (const member of members) {
      const prompts = member.rejectedPrompt === undefined ? [] : [member.prompt, member.rejectedPrompt];
      const pair = {
        chosen: sideOf(member.chosen, prompts[0]),
        rejected: sideOf(member.rejected, prompts[1]),
        given: member,
      };
      (pair.chosen.id === pair.rejected.id ? group.identical : group.pairs).push(pair);
    }
    return group;
  });
}

function sideMaker(eosToken?: string): (response: Text, ownPrompt?: Text) => Side {
  const known = new Map<Text, Side>();
  const ids = new Map<string, number>();
  return (given, ownPrompt) => {
    if (ownPrompt === undefined && known.has(given)) return known.get(given)!;
    const { response, hadMarker } = cleanResponse(simplest(given, "assistant"), eosToken);
    const text = plainText(response);
    const identity = textKey(ownPrompt ?? [], "user") + textKey(response, "assistant");
    if (!ids.has(identity)) ids.set(identity, ids.size);
    const tail = lastContent(given).slice(lastContent(response).length);
    const side = { id: ids.get(identity)!, text, tail, hadMarker, length: responseLength(response) };
    if (ownPrompt === undefined) known.set(given, side);
    return side;
  };
}

/** The rows of a finding. */
export const rowsOf = (pairs: readonly SidePair[]): RowAtFault[] => pairs.map(({ given }) => pairRow(given));

/** Per prompt and pair: 1 if the side with more of a feature is the chosen one, 0 if it is the rejected one. */
export function outcomesOf(prompts: readonly PromptPairs[], feature: (side: Side) => number | boolean): number[][] {
  return prompts.map(({ pairs }) =>
    pairs.map(({ chosen, rejected }) => credit(Number(feature(chosen)), Number(feature(rejected)))),
  );
}

export function baselineOf(outcomes: readonly number[][]): Baseline {
  const rate = clusteredRate(outcomes);
  const ties = sum(outcomes.map((pairs) => pairs.filter((outcome) => outcome === 0.5).length));
  if (ties <= rate.observations / 2) return { accuracy: rate.value, interval: rateInterval(rate) };
  // Wilson's interval takes a tie for a coin toss, which is far too wide for a rule that mostly ties.
  const [low, high] = differenceInterval(rate, { ...rate, value: 0, influences: rate.influences.map(() => 0) });
  return { accuracy: rate.value, interval: [Math.max(0, low), high] };
}

export function opposite({ accuracy, interval: [low, high] }: Baseline): Baseline {
  return { accuracy: 1 - accuracy, interval: [1 - high, 1 - low] };
}

/** Whether a rule leans to one side by more than chance would, when it is one of several rules tried. */
export function leansBeyondChance(outcomes: readonly number[][], rulesTried = 1): boolean {
  const leads = outcomes.map((pairs) => 2 * mean(pairs) - 1).filter((lead) => lead !== 0);
  return [leads, leads.map((lead) => -lead)].some((towards) => beyondChance(towards, 2 * rulesTried));
}

/**
 * Whether leads from -1 to 1, one per prompt, have a mean above 0. If they do not, the winnings of a bet on them,
 * Π(1 + stake · lead), reach w with a chance of at most 1/w (Markov). Unlike a sign test or a t-test, this stays true
 * far out in the tail when leads are skewed, as they are where one teacher meets several students.
 */
export function beyondChance(leads: readonly number[], testsMade: number): boolean {
  const stakes = [0.1, 0.3, 0.6, 0.95];
  const winnings = stakes.map((stake) => Math.exp(leads.reduce((total, lead) => total + Math.log1p(stake * lead), 0)));
  return mean(winnings) >= testsMade / FALSE_ALARM_RATE;
}
