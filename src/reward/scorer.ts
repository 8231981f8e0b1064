import { mapConcurrently } from "../base/concurrent.js";
import { InputError } from "../base/errors.js";
import { mean, range, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Text, TextInput } from "../base/text.js";
import type { Comparison, ResponsePair, Score, Scorer, Usage } from "../inference/types.js";
import { calibrated, type Calibration } from "../stats/calibration.js";
import { cleanResponse } from "../data/clean.js";
import { promptOf } from "../data/row-text.js";
import { parseResponse } from "../data/text.js";
import { encodeExample } from "./encoding.js";
import { type RewardModel, scoreExamples } from "./model.js";
import type { Example } from "./rendering.js";

/** A caller's rows, checked, with any tools inside their prompts. */
export function checkedRows(rows: unknown): Example[] {
  if (!Array.isArray(rows)) throw new InputError("score takes a list of rows, each with a prompt and a response.");
  return (rows as (Record<string, unknown> | null)[]).map((row, index) => {
    const at = { file: "the rows to score", row: index + 1 };
    const prompt = promptOf({ fields: row ?? {}, at, untyped: false }, ["prompt"]);
    // The audit marks the rows that it cut from whole texts.
    return { prompt, response: parseResponse(row?.response, "response", at), joined: row?.joined === true };
  });
}

/** Scores text: it cleans and encodes each row just as training did. It adds the tokens that it reads to `usage`. */
export function textScorer(reward: RewardModel, calibration?: Calibration, usage?: Usage): Scorer {
  const { tokenizer, encoding } = reward;
  return {
    async score(rows, call = {}) {
      const limits = { limit: reward.model.device.threads, signal: call.signal };
      const examples = await mapConcurrently(checkedRows(rows), limits, (row) => {
        const response = encoding.keepMarkers ? row.response : cleanResponse(row.response, tokenizer.eosToken).response;
        return encodeExample(tokenizer, encoding, { ...row, response });
      });
      if (usage) usage.inputTokens += sum(examples.map(({ ids }) => ids.length));
      return (await scoreExamples(reward, examples, call)).map((score, i) => ({
        score,
        truncated: examples[i]!.truncated,
        ...(calibration && { probability: calibrated(calibration, score) }),
      }));
    },
  };
}

export interface Ranked<Response extends TextInput = Text> extends Score {
  response: Response;
  /** Its place among the responses as they were given. */
  index: number;
}

/** Asks a judge about each pair in both orders. The results are in the order of the pairs. */
export type Compare = (pairs: readonly ResponsePair[], call?: Call) => Promise<Comparison[]>;

/** Best first, and those without a verdict last. Equal scores keep their order. */
export async function rank<Response extends TextInput>(
  scorer: Scorer & { compare?: Compare },
  prompt: Text,
  responses: readonly Response[],
  call?: Call,
): Promise<Ranked<Response>[]> {
  const isList: boolean = Array.isArray(responses);
  if (!isList) throw new InputError("rank takes a prompt and a list of responses.");
  const scores = scorer.compare
    ? await roundRobin(scorer.compare, prompt, responses as readonly Text[], call)
    : await scorer.score(
        responses.map((response) => ({ prompt, response: response as Text })),
        call,
      );
  const isUnscored = ({ score }: Score): number => Number(Number.isNaN(score));
  return scores
    .map((score, index) => ({ response: responses[index]!, index, ...score }))
    .sort((a, b) => isUnscored(a) - isUnscored(b) || b.score - a.score || 0);
}

/** A response's score is its mean chance of beating each other one. A lone response gets 0.5. */
async function roundRobin(compare: Compare, prompt: Text, responses: readonly Text[], call?: Call): Promise<Score[]> {
  const matches = range(responses.length).flatMap((b) => range(b).map((a) => ({ a, b })));
  const results = await compare(
    matches.map(({ a, b }) => ({ prompt, a: responses[a]!, b: responses[b]! })),
    call,
  );
  return responses.map((_, index) => {
    const own = matches.flatMap(({ a, b }, i) =>
      a === index || b === index ? { ...results[i]!, isA: a === index } : [],
    );
    const wins = own.flatMap(({ preference, isA }) =>
      Number.isNaN(preference) ? [] : isA ? preference : 1 - preference,
    );
    const truncated = own.some((result) => result.truncated);
    if (wins.length > 0) return { score: mean(wins), truncated };
    return own.length > 0 ? { score: NaN, truncated, unparsed: own[0]!.unparsed } : { score: 0.5, truncated };
  });
}
