import { isDeepStrictEqual } from "node:util";
import { mapConcurrently } from "../base/concurrent.js";
import type { Call } from "../base/progress.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { PromptGroup } from "../data/types.js";
import { type EncodedExample, encodeExample, type EncodingSettings } from "./encoding.js";
import type { Edit } from "./loss.js";
import type { Example } from "./rendering.js";

export interface EncodedGroup extends PromptGroup {
  /** One for each response. */
  examples: EncodedExample[];
  edits?: Edit[];
}

/** What batching needs of a prompt, whatever model reads it. */
export interface TokenGroup extends PromptGroup {
  examples: Pick<EncodedExample, "ids" | "truncated">[];
}

export type Encoded<Group extends PromptGroup> = Group & Pick<EncodedGroup, "examples">;

export function encodeGroups<Group extends PromptGroup>(
  tokenizer: Tokenizer,
  settings: EncodingSettings,
  groups: readonly Group[],
  call: Call = {},
  threads = 1,
): Promise<Encoded<Group>[]> {
  return encodeGroupsWith((example) => encodeExample(tokenizer, settings, example), groups, call, threads);
}

export function encodeGroupsWith<Group extends PromptGroup, Result>(
  encode: (example: Example) => Promise<Result>,
  groups: readonly Group[],
  call: Call,
  threads = 1,
): Promise<(Group & { examples: Result[] })[]> {
  return tokeniseEach(groups, { threads, unit: "prompts" }, call, async (group) => {
    const { prompt, joined, responses } = group;
    const examples: Result[] = [];
    for (const response of responses) examples.push(await encode({ prompt, joined, response }));
    return { ...group, examples };
  });
}

/** The tokenizer runs in Node's thread pool, so an `encode` that awaits one text at a time keeps one thread busy. */
export function tokeniseEach<Item, Result>(
  items: readonly Item[],
  { threads, unit }: { threads: number; unit: string },
  call: Call,
  encode: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  let done = 0;
  return mapConcurrently(items, { limit: threads, signal: call.signal }, async (item) => {
    const result = await encode(item);
    call.onProgress?.({ kind: "advance", task: "Tokenising", done: ++done, total: items.length, unit });
    return result;
  });
}

/** Cuts a flat list that has one item per example back into groups. */
export function regroup<T>(groups: readonly TokenGroup[], flat: readonly T[]): T[][] {
  let end = 0;
  return groups.map(({ examples }) => flat.slice(end, (end += examples.length)));
}

export const judgementCount = ({ pairs, ratings }: PromptGroup): number => pairs.length + ratings.length;

interface Dropped {
  /** Pairs and ratings with a response over the length limit. */
  tooLong: number;
  /** Pairs whose two sides have the same tokens. */
  equal: number;
}

/** Keeps what can be learned from. Without `truncate`, that excludes whatever had to be cut. */
export function keepTrainable<Group extends TokenGroup>(
  groups: readonly Group[],
  truncate: boolean,
): { groups: Group[]; dropped: Dropped } {
  const dropped = { tooLong: 0, equal: 0 };
  const kept = groups.map((group) => {
    const fits = (index: number): boolean => truncate || !group.examples[index]!.truncated;
    const whole = group.pairs.filter(({ chosen, rejected }) => fits(chosen) && fits(rejected));
    const pairs = whole.filter(
      ({ chosen, rejected }) => !isDeepStrictEqual(group.examples[chosen]!.ids, group.examples[rejected]!.ids),
    );
    const ratings = group.ratings.filter(({ response }) => fits(response));
    dropped.tooLong += judgementCount(group) - whole.length - ratings.length;
    dropped.equal += whole.length - pairs.length;
    return withoutUnusedResponses({ ...group, pairs, ratings });
  });
  return { groups: kept.filter((group) => judgementCount(group) > 0), dropped };
}

export function withoutUnusedResponses<Group extends PromptGroup & Partial<TokenGroup>>(group: Group): Group {
  const used = new Set([
    ...group.pairs.flatMap(({ chosen, rejected }) => [chosen, rejected]),
    ...group.ratings.map(({ response }) => response),
  ]);
  const kept = [...group.responses.keys()].filter((index) => used.has(index));
  const renumbered = new Map(kept.map((old, index) => [old, index]));
  return {
    ...group,
    responses: kept.map((index) => group.responses[index]!),
    ...(group.examples && { examples: kept.map((index) => group.examples![index]!) }),
    pairs: group.pairs.map((pair) => ({
      ...pair,
      chosen: renumbered.get(pair.chosen)!,
      rejected: renumbered.get(pair.rejected)!,
    })),
    ratings: group.ratings.map((rating) => ({ ...rating, response: renumbered.get(rating.response)! })),
  };
}
