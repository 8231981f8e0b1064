// The log-probabilities of a sampled reply's tokens, and of a given reply's from vLLM's `prompt_logprobs`.
import { RunError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { isObject } from "../../formats/files.js";
import { TransientError } from "../../formats/http.js";
import type { ChatEndpoint, ChatRequest } from "./chat.js";
import { Refusal } from "./errors.js";

interface PromptToken {
  text: string;
  logProbability: number;
}

export interface SampledToken {
  text: string;
  /** The likeliest tokens at its position, and itself, with their log-probabilities. */
  listed: [text: string, logProbability: number][];
}

/** Of the first choice. A server may include those of a thought, and the one that ended the text. None if it sent none. */
export function sampledTokens(reply: unknown): SampledToken[] {
  const [choice] = isObject(reply) && Array.isArray(reply.choices) ? (reply.choices as unknown[]) : [];
  const entries = isObject(choice) && isObject(choice.logprobs) && choice.logprobs.content;
  return (Array.isArray(entries) ? entries : []).filter(isObject).map((entry) => {
    const top = (Array.isArray(entry.top_logprobs) ? entry.top_logprobs : []).filter(isObject);
    const listed = (top.some(({ token }) => token === entry.token) ? top : [...top, entry]).flatMap(
      ({ token, logprob }): SampledToken["listed"] =>
        typeof token === "string" && typeof logprob === "number" ? [[token, logprob]] : [],
    );
    return { text: typeof entry.token === "string" ? entry.token : "", listed };
  });
}

/** Servers differ in how a lone token shows its leading space. */
const withoutSpaces = (text: string): string => text.replace(/[\s▁Ġ]/g, "");

/** The number of tokens before the reply, as the server counted them: with the template's and the images'. */
export function promptTokensOf(reply: unknown): number | null {
  const count = isObject(reply) && isObject(reply.usage) && reply.usage.prompt_tokens;
  return typeof count === "number" ? count : null;
}

/** The reply closes the conversation, so that the template writes the token that ends it. */
function withReply({ messages, sampling }: ChatRequest, reply: string): ChatRequest {
  return {
    messages: [...messages, { role: "assistant", content: reply }],
    sampling: { ...sampling, maxNewTokens: 1 },
    fields: { prompt_logprobs: 0, add_generation_prompt: false },
  };
}

export async function offersLogProbabilities(
  chat: ChatEndpoint,
  sampling: ChatRequest["sampling"],
  call: Call,
): Promise<boolean> {
  const request = withReply({ messages: [{ role: "user", content: "Say yes." }], sampling }, "yes");
  const read = (reply: unknown): boolean =>
    isObject(reply) && Array.isArray(reply.prompt_logprobs) && promptTokensOf(reply) !== null;
  return chat.post(request, read, call).catch((error: unknown) => {
    if (error instanceof Refusal && [400, 422].includes(error.status)) return false;
    throw error;
  });
}

/** Of each token of `reply` after the first `promptTokens` tokens, and last of the token that ends it. */
export async function replyLogProbabilities(
  chat: ChatEndpoint,
  request: ChatRequest,
  { reply, promptTokens }: { reply: string; promptTokens: number },
  call: Call,
): Promise<number[]> {
  const read = (answer: unknown): PromptToken[] => {
    const entries: unknown = isObject(answer) && answer.prompt_logprobs;
    if (!Array.isArray(entries)) throw new TransientError("sent no prompt_logprobs");
    return entries.slice(promptTokens).map(promptToken);
  };
  const tokens = await chat.post(withReply(request, reply), read, call);
  const length = replyLength(tokens, reply);
  if (length === undefined || length >= tokens.length) {
    throw new RunError("The server's chat template does not put a reply straight after its generation prompt.");
  }
  return tokens.slice(0, length + 1).map(({ logProbability }) => logProbability);
}

/** An entry maps token ids to their figures. A server may list the likeliest token beside the prompt's own. */
function promptToken(entry: unknown): PromptToken {
  const listed = (isObject(entry) ? Object.values(entry) : []).filter(isObject);
  const [own] = listed.sort((a, b) => Number(a.logprob) - Number(b.logprob));
  if (typeof own?.logprob !== "number") throw new TransientError("sent prompt_logprobs of an unknown form");
  return { text: typeof own.decoded_token === "string" ? own.decoded_token : "", logProbability: own.logprob };
}

function replyLength(tokens: readonly PromptToken[], reply: string): number | undefined {
  const wanted = withoutSpaces(reply);
  for (let length = 0, text = ""; length < tokens.length; text += withoutSpaces(tokens[length++]!.text)) {
    if (text === wanted) return length;
  }
  if (/^[ -~]*$/.test(reply)) return undefined;
  // A token that holds part of a character has no text, so go by the end: only white space follows the closing token.
  const closing = tokens.findLastIndex(({ text }) => withoutSpaces(text) !== "");
  return closing > 0 ? closing : undefined;
}
