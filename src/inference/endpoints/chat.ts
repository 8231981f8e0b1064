import { mapConcurrently } from "../../base/concurrent.js";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { range } from "../../base/numbers.js";
import { type Call, note, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { asMessages, type Message, type Text } from "../../base/text.js";
import { THOUGHT_OPENS } from "../../base/thoughts.js";
import { isObject } from "../../formats/files.js";
import { TransientError } from "../../formats/http.js";
import { spellMessage } from "../../models/tokenizer/plain-text.js";
import { chatBody, logprobFields, type OptionalPart, refusedPart } from "./chat-fields.js";
import type { EndpointClient } from "./client.js";
import { Refusal } from "./errors.js";
import { type ChatMessage, toolCallsOf } from "./messages.js";
import { type Attempt, NoAnswer, splitThought, ThinkingBudget } from "../thinking.js";
import type { Sample, Sampling } from "../types.js";

const WHAT_IS_LOST: Partial<Record<OptionalPart, string>> = {
  effortNone: "cannot turn this model's thinking off, so it is asked to think little",
  seed: "takes no seed, so a rerun gives other samples",
  topP: "takes no top_p for this model",
  temperature: "takes no temperature for this model, which samples at 1",
};
/** OpenAI sends this as an error when the token limit comes before any answer. */
const OUT_OF_TOKENS = /could not finish the message because max_tokens/i;
const ONLY_THOUGHT: Attempt = { sample: { text: "", tokenIds: [], finishReason: "length" }, hasThought: true };

export interface ChatRequest {
  messages: readonly ChatMessage[];
  sampling: Required<Sampling>;
  fields?: object;
  /** Asks for the likeliest tokens at each position, if the server gives them. */
  logprobs?: boolean;
}

/** The part of a URL's path that comes before /chat/completions. */
function apiRoot(path: string): string {
  const root = path.replace(/\/(chat\/completions|completions|models)$/, "");
  return root !== path || /\/v\d/.test(path) ? root : `${path}/v1`;
}

/** A model behind OpenAI's chat protocol, as vLLM, llama-server and Ollama speak it. */
export class ChatEndpoint {
  private readonly refused = new Set<OptionalPart>();
  private readonly budget: ThinkingBudget;
  /** A reply has shown that the template opens a thought, so one that is cut off before any tag is all thought. */
  private opensThought = false;

  private constructor(
    private readonly client: EndpointClient,
    private readonly model: string,
  ) {
    this.budget = new ThinkingBudget(`the model at ${client.address.origin}`);
  }

  static async open(client: EndpointClient, model: string | undefined, call: Call): Promise<ChatEndpoint> {
    const { id, owner } = model === undefined ? await onlyModel(client, call) : { id: model, owner: undefined };
    const chat = new ChatEndpoint(client, id);
    // llama-server (build 9222) can crash when a request with n > 1 exceeds its context while others are under way.
    if (owner === "llamacpp") chat.refused.add("n");
    return chat;
  }

  get name(): string {
    return this.client.address.withoutKeys(this.model);
  }

  async generate(prompts: readonly Text[], sampling: Required<Sampling>, call: Call): Promise<Sample[][]> {
    const total = prompts.length * sampling.samples;
    let done = 0;
    const limit = this.client.settings.concurrency;
    return mapConcurrently(prompts, { limit, signal: call.signal }, async (prompt, signal, index) => {
      const samples = await this.sample(prompt, index, sampling, { ...call, signal });
      done += samples.length;
      if (total > 1) call.onProgress?.({ kind: "advance", task: "Generating", done, total, unit: "samples" });
      else if (samples[0]!.text) call.onProgress?.({ kind: "text", text: samples[0]!.text });
      return samples;
    });
  }

  /** Asks for all the samples at once, and then one by one for those that the server left out. */
  private async sample(prompt: Text, index: number, sampling: Required<Sampling>, call: Call): Promise<Sample[]> {
    const messages = asMessages(prompt, "user");
    const ask = async (first: number, samples: number, signal?: AbortSignal): Promise<Sample[]> => {
      // Not seed + first: servers number the choices of one request in that way.
      const seed = new Random(sampling.seed, "sample", index, first).below(2 ** 31);
      return (await this.complete({ messages, sampling: { ...sampling, samples, seed } }, { ...call, signal })).samples;
    };
    // vLLM refuses n > 1 when it is greedy.
    const together = sampling.temperature > 0 ? await ask(0, sampling.samples, call.signal) : [];
    const missing = range(sampling.samples - together.length, together.length);
    const limit = this.client.settings.concurrency;
    const singles = await mapConcurrently(missing, { limit, signal: call.signal }, (at, signal) => ask(at, 1, signal));
    return [...together, ...singles.flat()];
  }

  /** From one to `samples` samples, and the reply that they came in. */
  async complete(request: ChatRequest, call: Call): Promise<{ samples: Sample[]; reply: unknown }> {
    const { sampling } = request;
    let reply: unknown;
    const read = (given: unknown): Attempt[] => {
      reply = given;
      const choices = choicesOf(reply).slice(0, sampling.samples);
      return choices.map((choice) => this.attemptOf(choice, countsReasoning(reply), call));
    };
    const ask = (maxNewTokens: number): Promise<Attempt[]> =>
      this.post({ ...request, sampling: { ...sampling, maxNewTokens } }, read, call).catch((error: unknown) => {
        if (error instanceof Refusal && OUT_OF_TOKENS.test(error.reason)) return [ONLY_THOUGHT];
        throw error;
      });
    const samples = await this.budget.answers(sampling.maxNewTokens, ask, call);
    const actual = this.refused.has("temperature") && { temperature: 1 };
    return { samples: samples.map((sample) => ({ ...sample, ...actual })), reply };
  }

  /** One request, which is sent again without the optional parts that the server refuses. `fields` are always sent. */
  async post<T>(request: ChatRequest, read: (reply: unknown) => T, call: Call): Promise<T> {
    const { messages, sampling, fields, logprobs } = request;
    const { address } = this.client;
    const path = `${apiRoot(address.path)}/chat/completions`;
    for (const without = new Set(this.refused); ;) {
      try {
        const body = {
          ...chatBody(this.model, messages, sampling, without),
          ...(logprobs && logprobFields(without)),
          ...fields,
        };
        const result = await this.client.request(path, body, read, call);
        // Only a success shows that these parts were the cause.
        for (const part of without) {
          if (!this.refused.has(part) && WHAT_IS_LOST[part]) note(call, `${address.origin} ${WHAT_IS_LOST[part]}.`);
          this.refused.add(part);
        }
        return result;
      } catch (error) {
        const part = refusedPart(error, without);
        if (!part) throw error;
        without.add(part);
      }
    }
  }

  private attemptOf(choice: Record<string, unknown>, countsThought: boolean, call: Call): Attempt {
    const { address } = this.client;
    const { finish_reason: reason } = choice;
    const fields = isObject(choice.message) ? choice.message : {};
    const written = Array.isArray(fields.content) ? joinParts(fields.content) : fields.content;
    if (reason === "content_filter" || (fields.refusal && !written)) {
      throw new NoAnswer(`${address.origin} withheld its reply to this prompt`);
    }
    if (reason === "abort" || reason === "error") throw new TransientError("gave up in the middle of a reply");

    const clean = (text: string): string => {
      const kept = address.withoutKeys(text);
      if (kept !== text) warn(call, `A reply from ${address.origin} held the key, which was replaced by [hidden].`);
      return kept;
    };
    const isCut = reason === "length";
    const content = typeof written === "string" ? clean(written) : "";
    const apart = [fields.reasoning_content, fields.reasoning].find((field) => typeof field === "string" && field);
    const inline = splitThought(apart ? content.trimStart() : content, !apart && isCut && this.opensThought);
    const { answer } = inline;
    const reasoning =
      typeof apart === "string" ? `${clean(apart)}\n\n${inline.reasoning ?? ""}`.trim() : inline.reasoning;
    if (!apart && reasoning && answer && !THOUGHT_OPENS.test(content)) this.opensThought = true;
    const calls = toolCallsOf(fields.tool_calls, clean);
    const message: Message = { role: "assistant", content: answer, tool_calls: calls };
    const text = spellMessage(message);

    // An empty text is the model's own only if it wrote nothing else and came to an end.
    const isOwn = written === content && reasoning === undefined && Boolean(reason) && reason !== "tool_calls";
    if (text === "" && !isCut && !isOwn) throw new TransientError("sent a reply with no content");
    return {
      sample: {
        ...{ text, tokenIds: [], finishReason: isCut ? "length" : "stop" },
        ...(reasoning && { reasoning }),
        ...(calls.length > 0 && { message }),
      },
      // Tokens that ran out with nothing to show went into a thought that the server hides.
      hasThought: isCut && (countsThought || Boolean(reasoning) || text.trim() === ""),
    };
  }
}

function countsReasoning(reply: unknown): boolean {
  const details = isObject(reply) && isObject(reply.usage) && reply.usage.completion_tokens_details;
  return isObject(details) && Number(details.reasoning_tokens) > 0;
}

function choicesOf(reply: unknown): Record<string, unknown>[] {
  const choices: unknown = isObject(reply) && reply.choices;
  if (!Array.isArray(choices) || choices.length === 0 || !choices.every(isObject)) {
    throw new TransientError("sent a reply with no choices");
  }
  return choices.toSorted((a, b) => Number(a.index) - Number(b.index) || 0);
}

function joinParts(parts: unknown[]): string | undefined {
  const texts = parts.flatMap((part) => (isObject(part) && typeof part.text === "string" ? [part.text] : []));
  return texts.length > 0 ? texts.join("") : undefined;
}

interface ListedModel {
  id: string;
  owner: unknown;
}

function modelsOf(reply: unknown): ListedModel[] {
  const entries: unknown[] = isObject(reply) && Array.isArray(reply.data) ? reply.data : [];
  return entries.filter(isObject).flatMap(({ id, owned_by: owner }) => (typeof id === "string" ? [{ id, owner }] : []));
}

async function onlyModel(client: EndpointClient, call: Call): Promise<ListedModel> {
  const { address, settings } = client;
  const remedy = `Name the model with ${flagName(settings.role)}`;
  const path = `${apiRoot(address.path)}/models`;
  const models = await client.request(path, undefined, modelsOf, call).catch((error: unknown) => {
    if (!(error instanceof Refusal) || ![404, 405].includes(error.status)) throw error;
    throw new InputError(`${address.origin} does not list its models.`, `${remedy}, and check the address.`);
  });
  if (models.length === 1) return models[0]!;
  const names = address.quote(models.map(({ id }) => id).join(", "));
  const served = models.length === 0 ? "lists no model" : `serves ${models.length} models: ${names}`;
  throw new InputError(`${address.origin} ${served}.`, `${remedy}.`);
}
