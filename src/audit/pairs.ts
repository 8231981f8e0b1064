import { Random } from "../base/random.js";
import type { Text } from "../base/text.js";
import { cleanResponse } from "../data/clean.js";
import { textKey } from "../data/text.js";
import type { PromptGroup } from "../data/types.js";
import type { Example } from "../reward/rendering.js";
import { promptHash } from "../reward/saved-pairs.js";
import type { AuditPair, ScoredPair } from "./types.js";
import { plainText, splitWords } from "../data/words.js";

export const SIDES = ["chosen", "rejected"] as const;
export type Side = (typeof SIDES)[number];

/** Whole texts with no opening in common have no prompt, so their sides tell them apart. */
export function keyOf({ prompt, joined, responses }: Pick<PromptGroup, "prompt" | "joined" | "responses">): string {
  return promptHash(joined && prompt === "" ? JSON.stringify(responses) : prompt);
}

export function exampleOf(pair: AuditPair, side: Side): Example {
  const prompt = (side === "rejected" ? pair.rejectedPrompt : undefined) ?? pair.prompt;
  return { prompt, response: pair[side], ...(pair.joined && { joined: true }) };
}

export function cleanedPair<Pair extends AuditPair>(pair: Pair, eosToken?: string): Pair {
  const [chosen, rejected] = SIDES.map((side) => cleanResponse(pair[side], eosToken).response);
  return { ...pair, chosen, rejected };
}

/** Equal for one response to one prompt, however it ends. */
export function responseKey(pair: AuditPair, side: Side, eosToken?: string): string {
  const { prompt, response } = exampleOf(pair, side);
  return textKey(prompt, "user") + textKey(cleanResponse(response, eosToken).response, "assistant");
}

export const isIdentical = (pair: AuditPair, eosToken?: string): boolean =>
  responseKey(pair, "chosen", eosToken) === responseKey(pair, "rejected", eosToken);

export const promptCount = (pairs: readonly { key: string }[]): number => new Set(pairs.map(({ key }) => key)).size;

/** The pairs of at most `most` prompts. The choice follows from the keys, so sets that share prompts keep the same ones. */
export function capPrompts<Item extends { key: string }>(
  items: readonly Item[],
  most: number,
  seed: number,
  preferred: ReadonlySet<string> = new Set(),
): Item[] {
  const keys = [...new Set(items.map(({ key }) => key))];
  if (keys.length <= most) return [...items];
  const ranked = keys.map((key) => ({
    key,
    rank: new Random(seed, "cap", key).uniform() - Number(preferred.has(key)),
  }));
  const kept = new Set(
    ranked
      .sort((a, b) => a.rank - b.rank)
      .slice(0, most)
      .map(({ key }) => key),
  );
  return items.filter(({ key }) => kept.has(key));
}

/** What is needed to measure the length of a response. */
export interface Counting {
  eosToken?: string;
  /** Words stand in for tokens without it. */
  tokenizer?: { encode(text: string, options: { addSpecialTokens: boolean }): Promise<ArrayLike<number>> };
}

/** `scores` has two for each pair: the chosen side's, then the rejected side's. */
export async function withScores(
  pairs: readonly AuditPair[],
  scores: readonly number[],
  { tokenizer, eosToken }: Counting,
): Promise<ScoredPair[]> {
  const counts = new Map<string, number>();
  const tokens = async (response: Text): Promise<number> => {
    const text = plainText(cleanResponse(response, eosToken).response);
    if (!counts.has(text))
      counts.set(
        text,
        (tokenizer ? await tokenizer.encode(text, { addSpecialTokens: false }) : splitWords(text)).length,
      );
    return counts.get(text)!;
  };
  const scored: ScoredPair[] = [];
  for (const [i, pair] of pairs.entries()) {
    const [chosenTokens, rejectedTokens] = [await tokens(pair.chosen), await tokens(pair.rejected)];
    scored.push({
      ...pair,
      chosenScore: scores[2 * i]!,
      rejectedScore: scores[2 * i + 1]!,
      chosenTokens,
      rejectedTokens,
    });
  }
  return scored;
}

export const scoresOf = (pairs: readonly Pick<ScoredPair, "chosenScore" | "rejectedScore">[]): number[] =>
  pairs.flatMap(({ chosenScore, rejectedScore }) => [chosenScore, rejectedScore]);

/** A response by the index of its group, and its index there. */
type Origin = [group: number, response: number];

/**
 * The pairs of some feedback, each with the origins of its two sides. Feedback with only ratings has its better half
 * matched at random with its worse half, so that accuracy on those matches estimates the AUC.
 */
export function pairsOfGroups(groups: readonly PromptGroup[], seed: number): { pair: AuditPair; origins: Origin[] }[] {
  const keys = groups.map(keyOf);
  const match = (
    [g, chosen]: Origin,
    [h, rejected]: Origin,
    key = keys[g]!,
  ): { pair: AuditPair; origins: Origin[] } => {
    const { prompt, joined, responses } = groups[g]!;
    const sides = { chosen: responses[chosen]!, rejected: groups[h]!.responses[rejected]! };
    const pair = {
      key,
      prompt,
      ...sides,
      ...(joined && { joined }),
      ...(g !== h && { rejectedPrompt: groups[h]!.prompt }),
    };
    return {
      pair,
      origins: [
        [g, chosen],
        [h, rejected],
      ],
    };
  };
  const pairs = groups.flatMap((group, g) =>
    group.pairs.map(({ chosen, rejected }) => match([g, chosen], [g, rejected])),
  );
  if (pairs.length > 0) return pairs;

  const rated = groups.flatMap(({ ratings }, g) =>
    ratings.map(({ response, target }) => ({ origin: [g, response] as Origin, isGood: target >= 0.5 })),
  );
  const shuffled = new Random(seed, "ratings").shuffled(rated);
  const [good, bad] = [true, false].map((wanted) =>
    shuffled.filter(({ isGood }) => isGood === wanted).map(({ origin }) => origin),
  ) as [Origin[], Origin[]];
  const [few, many] = good.length <= bad.length ? [good, bad] : [bad, good];
  // The rarer class is used again and again, so its prompts are the independent units.
  return (few.length > 0 ? many : []).map((other, i) => {
    const own = few[i % few.length]!;
    return few === good ? match(own, other, keys[own[0]]) : match(other, own, keys[own[0]]);
  });
}
