// A response as a policy would write it, and its implicit reward. Training and scoring share these.
import { digest } from "../../base/digest.js";
import { InputError, ScoreNotFinite } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { asMessages } from "../../base/text.js";
import { simplest } from "../../data/text.js";
import { encodeReply, type ReplyFormat } from "../../inference/reply-format.js";
import { continuing, predict, type Prediction, type Predictor, type Sequence } from "../../inference/sequences.js";
import { sharedLength } from "../../inference/tree.js";
import { asPlainText } from "../../models/tokenizer/plain-text.js";
import { PROBE_TEXTS } from "../drift.js";
import type { Example } from "../rendering.js";
import { positionsToKeep } from "../truncation.js";
import type { ImplicitReward } from "./record.js";

export interface EncodedResponse {
  /** One for each assistant turn. What a tool returns between them is read, and never predicted. */
  turns: Sequence[];
  /** What the last turn reads. */
  ids: Int32Array;
  /** The number of predicted tokens. */
  tokens: number;
  truncated: boolean;
}

export async function encodeResponse(
  format: ReplyFormat,
  { think, maxLength }: { think: boolean; maxLength: number },
  example: Example,
): Promise<EncodedResponse> {
  if (maxLength < 2) throw new InputError("--max-length must leave room for a prompt and a reply.", "Raise it.");
  const whole = example.joined ? [await encodeJoined(format, example)] : await encodeTurns(format, example, think);
  const turns = whole.map((turn) => within(turn, maxLength));
  return {
    turns,
    ids: turns.at(-1)!.ids,
    tokens: sum(turns.map(({ targets }) => targets.length)),
    truncated: turns.some((turn, i) => turn !== whole[i]),
  };
}

function encodeTurns(format: ReplyFormat, { prompt, response }: Example, think: boolean): Promise<Sequence[]> {
  const turns = asMessages(response, "assistant");
  return Promise.all(
    turns.flatMap((turn, index) => {
      if (turn.role !== "assistant") return [];
      const context = simplest([...asMessages(prompt, "user"), ...turns.slice(0, index)], "user");
      return encodeReply(format, context, simplest([turn], "assistant"), think);
    }),
  );
}

/** The text is tokenised whole, and the reply starts where its tokens leave the prompt's. */
async function encodeJoined({ tokenizer, endId }: ReplyFormat, { prompt, response }: Example): Promise<Sequence> {
  const encode = (text: string): Promise<Int32Array> => tokenizer.encode(text, { addSpecialTokens: true });
  const opening = asPlainText(prompt);
  const ids = await encode(opening + asPlainText(response));
  const start = sharedLength(await encode(opening), ids);
  const eos = tokenizer.eosId ?? endId;
  // A first token needs something to be predicted from.
  const context = start > 0 ? ids.subarray(0, start) : Int32Array.of(tokenizer.bosId ?? eos);
  return continuing(context, [...ids.subarray(start), eos]);
}

/** Cuts as for a reward model: a reply loses its end, and a long prompt its middle. */
function within(turn: Sequence, maxLength: number): Sequence {
  const all = [...turn.ids, turn.targets.at(-1)!];
  if (all.length <= maxLength) return turn;
  const start = all.length - turn.targets.length;
  const kept = positionsToKeep([0, start, start, all.length, all.length], maxLength);
  const ids = Int32Array.from(kept, (position) => all[position]!);
  const split = kept.indexOf(start);
  return continuing(ids.subarray(0, split), ids.subarray(split));
}

/** Changes when the tokenizer, the template or the separator gives some fixed texts other tokens. */
export async function probeDigest(format: ReplyFormat, think: boolean): Promise<string> {
  const probes = await Promise.all(
    PROBE_TEXTS.map(({ prompt, response }) => encodeReply(format, prompt, response, think)),
  );
  return digest(probes.map(({ ids, targets }) => [...ids, ...targets]));
}

export const turnsOf = (responses: readonly EncodedResponse[]): Sequence[] => responses.flatMap(({ turns }) => turns);

/** ln π of each response, from the predictions of its turns. It is f32, as a run stores the reference's. */
export function sumLogProbs(responses: readonly EncodedResponse[], predictions: readonly Prediction[]): number[] {
  let end = 0;
  return responses.map(({ turns }) =>
    Math.fround(sum(predictions.slice(end, (end += turns.length)).flatMap(({ logProbs }) => logProbs))),
  );
}

export async function responseLogProbs(
  predictor: Predictor,
  responses: readonly EncodedResponse[],
  call: Call,
  task: string,
): Promise<number[]> {
  const logProbs = sumLogProbs(responses, await predict(predictor, turnsOf(responses), call, task));
  if (logProbs.every(Number.isFinite)) return logProbs;
  throw new ScoreNotFinite("A log-probability is not finite. The weights are damaged, or training has diverged.");
}

export type RewardRule = Pick<ImplicitReward, "beta" | "perToken">;

/** The implicit reward is this times ln π - ln π_ref. */
export const rewardScale = ({ beta, perToken }: RewardRule, { tokens }: Pick<EncodedResponse, "tokens">): number =>
  perToken ? beta / tokens : beta;
