// The body of a chat request, and the parts of it that a strict server can do without.
import type { Message } from "../base/text.js";
import { Refusal } from "./endpoint-errors.js";
import type { Sampling } from "./types.js";

const UNKNOWN_FIELD =
  /(unknown|unrecogni[sz]ed|unexpected|unsupported|extra|additional) (\w+ )?(field|param|arg|input|prop|key)/i;

/** By the words with which servers refuse them, the least missed first. */
const OPTIONAL_PARTS = {
  neutralSampling: [/top_k|min_p|repetition_penalty/, UNKNOWN_FIELD],
  thinking: [/chat_template_kwargs|enable_thinking/, UNKNOWN_FIELD],
  n: [/(?<![\\\w])n\b|n_cmpl|(multiple|only one) (candidate|choice|completion)/i],
  seed: [/\bseed\b/i],
  maxTokens: [/(unsupported|not supported).*max_completion_tokens/i],
};
export type OptionalPart = keyof typeof OPTIONAL_PARTS;

export type ContentPart = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

export interface ChatMessage {
  role: Message["role"];
  content: string | ContentPart[];
}

export function chatBody(
  model: string,
  messages: readonly ChatMessage[],
  { samples, temperature, topP, topK, maxNewTokens, seed, think }: Required<Sampling>,
  without: ReadonlySet<OptionalPart>,
): object {
  return {
    model,
    messages,
    temperature,
    top_p: topP,
    [without.has("maxTokens") ? "max_completion_tokens" : "max_tokens"]: maxNewTokens,
    ...(!without.has("n") && { n: samples }),
    ...(!without.has("seed") && { seed }),
    ...(!without.has("thinking") && { chat_template_kwargs: { enable_thinking: think } }),
    // Left out, these follow the server's defaults or generation_config.json, and not our flags.
    ...(!without.has("neutralSampling") && { top_k: -1, min_p: 0, repetition_penalty: 1 }),
    ...(topK > 0 && { top_k: topK }),
  };
}

/** The part to leave out next, if `error` complains of one. One that it names goes before a guess. */
export function refusedPart(error: unknown, without: ReadonlySet<OptionalPart>): OptionalPart | undefined {
  if (!(error instanceof Refusal) || ![400, 422].includes(error.status)) return undefined;
  const parts = (Object.keys(OPTIONAL_PARTS) as OptionalPart[]).filter((part) => !without.has(part));
  const matching = (rank: number): OptionalPart | undefined =>
    parts.find((part) => OPTIONAL_PARTS[part][rank]?.test(error.reason));
  return matching(0) ?? matching(1);
}
