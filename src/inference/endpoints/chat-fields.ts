// The body of a chat request, and the parts of it that a strict server can do without.
import { Refusal } from "./errors.js";
import { type ChatMessage, wireConversation } from "./messages.js";
import type { Sampling } from "../types.js";

const UNKNOWN_FIELD =
  /(unknown|unrecogni[sz]ed|unexpected|unsupported|extra|additional) (\w+ )?(field|param|arg|input|prop|key)/i;

/** A value out of range is the user's to mend, so naming the field is not enough. */
const unsupported = (field: string): RegExp =>
  new RegExp(`^(?=.*\\b${field}\\b).*(unsupported|(not|n't) support|deprecated|cannot both)`, "i");

const LOGPROBS = /(?<!prompt_)log.?probs|log probabilities/i;
/** OpenAI and vLLM list at most 20 tokens for a position, and some providers only 5. */
const LISTED_TOKENS = { many: 20, few: 5 };

/** By the words with which servers refuse them, the least missed first. */
const OPTIONAL_PARTS = {
  neutralSampling: [/top_k|min_p|repetition_penalty/, UNKNOWN_FIELD],
  thinking: [/chat_template_kwargs|enable_thinking/, UNKNOWN_FIELD],
  // The model cannot stop thinking, but it can think little.
  effortNone: [/not support ('none'|reasoning.effort\W+none)/i],
  effort: [/reasoning.effort|invalid (think|reasoning) value|not support thinking/i, UNKNOWN_FIELD],
  earlierReasoning: [/reasoning_content|\breasoning\b["'`]/, UNKNOWN_FIELD],
  n: [/(?<![\\\w])n\b|n_cmpl|(multiple|only one) (candidate|choice|completion)/i],
  seed: [/\bseed\b/i],
  maxTokens: [/(unsupported|not supported).*max_completion_tokens/i],
  topP: [unsupported("top_p")],
  temperature: [unsupported("temperature")],
  manyLogprobs: [/top_logprobs|logprobs.*(max|greater|at most|less than)/i],
  logprobs: [LOGPROBS],
};
export type OptionalPart = keyof typeof OPTIONAL_PARTS;

export function chatBody(
  model: string,
  messages: readonly ChatMessage[],
  { samples, temperature, topP, topK, maxNewTokens, seed, think }: Required<Sampling>,
  without: ReadonlySet<OptionalPart>,
): object {
  return {
    model,
    ...wireConversation(messages, without.has("earlierReasoning")),
    ...(!without.has("temperature") && { temperature }),
    ...(!without.has("topP") && { top_p: topP }),
    [without.has("maxTokens") ? "max_completion_tokens" : "max_tokens"]: maxNewTokens,
    ...(!without.has("n") && { n: samples }),
    ...(!without.has("seed") && { seed }),
    // Templates read the first switch. OpenAI and Ollama read only the second.
    ...(!without.has("thinking") && { chat_template_kwargs: { enable_thinking: think } }),
    ...(!think && !without.has("effort") && { reasoning_effort: without.has("effortNone") ? "low" : "none" }),
    // Left out, these follow the server's defaults or generation_config.json, and not our flags.
    ...(!without.has("neutralSampling") && { top_k: -1, min_p: 0, repetition_penalty: 1 }),
    ...(topK > 0 && { top_k: topK }),
  };
}

/** Asks for the likeliest tokens at each position of the reply. */
export function logprobFields(without: ReadonlySet<OptionalPart>): object {
  if (without.has("logprobs")) return {};
  return { logprobs: true, top_logprobs: LISTED_TOKENS[without.has("manyLogprobs") ? "few" : "many"] };
}

/** The part to leave out next, if `error` complains of one. One that it names goes before a guess. */
export function refusedPart(error: unknown, without: ReadonlySet<OptionalPart>): OptionalPart | undefined {
  if (!(error instanceof Refusal)) return undefined;
  // OpenAI forbids them for its reasoning models.
  if (error.status === 403 && LOGPROBS.test(error.reason) && !without.has("logprobs")) return "logprobs";
  if (![400, 422].includes(error.status)) return undefined;
  const parts = (Object.keys(OPTIONAL_PARTS) as OptionalPart[]).filter((part) => !without.has(part));
  const matching = (rank: number): OptionalPart | undefined =>
    parts.find((part) => OPTIONAL_PARTS[part][rank]?.test(error.reason));
  return matching(0) ?? matching(1);
}
