// Models that go on from the middle of their own solutions: a local one on one cache, or one on a server.
import { z } from "zod";
import { mapConcurrently } from "../base/concurrent.js";
import { InputError } from "../base/errors.js";
import { chunks, range } from "../base/numbers.js";
import { name } from "../base/options.js";
import type { Call } from "../base/progress.js";
import { Random } from "../base/random.js";
import type { Message } from "../base/text.js";
import { BLOCK_SLOTS } from "../inference/blocks.js";
import { decode } from "../inference/decode.js";
import { ChatEndpoint, type ChatRequest } from "../inference/endpoints/chat.js";
import { EndpointClient } from "../inference/endpoints/client.js";
import { promptTokensOf } from "../inference/endpoints/log-probabilities.js";
import type { Engine, EngineOptions } from "../inference/engine.js";
import { LanguageModel, MAX_WAVE } from "../inference/language-model.js";
import { type EndpointOptions, refuseAddress } from "../inference/open-model.js";
import { prefill, type Tip } from "../inference/prefill.js";
import { samplingOptions } from "../inference/sampling-options.js";
import { TreeCache } from "../inference/tree-cache.js";
import type { Sample } from "../inference/types.js";
import { agentChat } from "../latent/prompts.js";
import type { Question } from "../latent/thinker.js";
import { Checkpoint } from "../models/checkpoint.js";
import { openSource } from "../models/source.js";
import { STEP_UNITS } from "./split.js";

/** What decides the solutions that a model writes, and so what a PRM has learned to read. */
export const writingOptions = {
  stepUnit: z.enum(STEP_UNITS).default("sentence").describe("What a step of a written solution is"),
  instruction: name
    .meta({ value: "text" })
    .optional()
    .describe("Text before each question; by default it asks for a sentence or two, which suits small models"),
  temperature: samplingOptions.temperature,
  topP: samplingOptions.topP,
  maxNewTokens: samplingOptions.maxNewTokens,
};
export const Writing = z.object({ ...writingOptions, seed: samplingOptions.seed });
export type Writing = z.output<typeof Writing>;

/** The first `length` characters of a solution. */
export interface Prefix {
  of: Sample;
  length: number;
}

export const NO_PREFIX: Prefix = { of: { text: "", tokenIds: [], finishReason: "length" }, length: 0 };
export const prefixText = ({ of, length }: Prefix): string => of.text.slice(0, length);

/** A whole text, with the number of tokens that a local model decoded after its prefix. */
type Continued = Sample & { decoded: number };

/** The work on one question. */
export interface Session extends AsyncDisposable {
  /** `count` solutions that begin with each prefix. One may end early once `isEnough` holds for its text. */
  write(prefixes: readonly Prefix[], count: number, isEnough?: (text: string) => boolean): Promise<Continued[][]>;
}

export interface Writer {
  /** A hash of the weights, or the model's name on the server. */
  identity: string;
  open(question: Question, writing: Writing, call: Call): Session;
}

function chatOf(question: Question, { instruction }: Writing): Message[] {
  if (instruction === undefined) return agentChat("baseline", question, "inline");
  return [{ role: "user", content: `${instruction}\n${question.question}` }];
}

const randomFor = ({ index }: Question, { seed }: Writing, prefix: Prefix, sample: number): Random =>
  new Random(seed, "steps", index, prefixText(prefix), sample);

/** The question and each prefix are read once, and everything that begins with them branches from there. */
class LocalSession implements Session {
  private readonly cache: TreeCache;
  private readonly tips: { ids: number[]; tip: Tip }[] = [];

  constructor(
    private readonly language: LanguageModel,
    private readonly question: Question,
    private readonly writing: Writing,
    private readonly call: Call,
  ) {
    this.cache = new TreeCache(language.model, language.adapter);
  }

  async write(
    prefixes: readonly Prefix[],
    count: number,
    isEnough?: (text: string) => boolean,
  ): Promise<Continued[][]> {
    const { language, question, writing, call } = this;
    const { tokenizer, stopIds } = language;
    const prompt = await language.encodePrompt(chatOf(question, writing), false);
    const plan = language.plan(prompt.length, { ...writing, samples: prefixes.length * count });
    const starts = [];
    for (const prefix of prefixes) {
      const ids = await this.tokensOf(prefix);
      const { node, logits } = await this.tipAfter([...prompt, ...ids]);
      const start = { ids, node, logits: logits!, maxNewTokens: Math.max(1, plan.maxNewTokens - ids.length) };
      starts.push(...range(count).map((i) => ({ ...start, random: randomFor(question, writing, prefix, i) })));
    }
    const held = Math.ceil((this.cache.blocksInUse * BLOCK_SLOTS - prompt.length) / (plan.maxNewTokens + BLOCK_SLOTS));
    const samples: Continued[] = [];
    for (const wave of chunks(starts, Math.max(1, Math.min(MAX_WAVE, plan.fitting - held)))) {
      const decoded = await decode(this.cache, wave, {
        rule: { ...writing, topK: 0 },
        stopIds,
        signal: call.signal,
        until: isEnough && (async (ids, i) => isEnough(await tokenizer.decode([...wave[i]!.ids, ...ids]))),
      });
      for (const [i, { tokenIds: added, finishReason }] of decoded.entries()) {
        const tokenIds = [...wave[i]!.ids, ...added];
        samples.push({ text: await tokenizer.decode(tokenIds), tokenIds, finishReason, decoded: added.length });
      }
    }
    return chunks(samples, count);
  }

  /** The fewest of the sampled tokens that spell the prefix. Encoding its text anew could give tokens that no model writes. */
  private async tokensOf(prefix: Prefix): Promise<number[]> {
    const { tokenIds } = prefix.of;
    let [low, high] = [0, tokenIds.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      const text = await this.language.tokenizer.decode(tokenIds.slice(0, middle));
      if (text.startsWith(prefixText(prefix))) high = middle;
      else low = middle + 1;
    }
    return tokenIds.slice(0, low);
  }

  private async tipAfter(ids: number[]): Promise<Tip> {
    const [known] = this.tips
      .filter((earlier) => earlier.ids.every((id, i) => id === ids[i]))
      .sort((a, b) => b.ids.length - a.ids.length);
    if (known?.ids.length === ids.length) return known.tip;
    const rest = Int32Array.from(ids.slice(known?.ids.length));
    const [tip] = await prefill(this.cache, [known?.tip.node], rest, { logits: true, signal: this.call.signal });
    this.tips.push({ ids, tip: tip! });
    return tip!;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.cache[Symbol.asyncDispose]();
  }
}

/** vLLM's and SGLang's way to leave the assistant's turn open. llama-server does so unasked. */
const CONTINUE = { continue_final_message: true, add_generation_prompt: false };

function continuing(asked: Message[], begun: string, sampling: Omit<Writing, "stepUnit">): ChatRequest {
  return {
    messages: [...asked, ...(begun ? [{ role: "assistant" as const, content: begun }] : [])],
    sampling: { ...sampling, samples: 1, topK: 0, think: false },
    fields: begun ? CONTINUE : {},
  };
}

/**
 * An open turn of one letter makes the prompt one token longer, or shorter where it replaces a thought's opening. A new
 * turn after it takes several tokens, and a server that drops it counts none.
 */
async function requireContinuing(chat: ChatEndpoint, call: Call): Promise<void> {
  const sampling = { temperature: 0, topP: 1, maxNewTokens: 1, seed: 0 };
  const tokensWith = (begun: string): Promise<number | null> =>
    chat.post(continuing([{ role: "user", content: "Name a letter." }], begun, sampling), promptTokensOf, call);
  const [without, within] = [await tokensWith(""), await tokensWith("A")];
  const isCounted = without !== null && within !== null;
  if (isCounted && within !== without && within <= without + 1) return;
  const cause = isCounted
    ? `does not continue an open assistant turn: one letter in it added ${within - without} tokens to the prompt`
    : "reports no usage.prompt_tokens, so nothing shows that it continues an open assistant turn";
  const remedy = "Rollouts need that. Use a local --model, llama-server or vLLM, or give --rollouts 0.";
  throw new InputError(`The server of ${chat.name} ${cause}.`, remedy);
}

function serverSession(chat: ChatEndpoint, question: Question, writing: Writing, call: Call): Session {
  const ask = async (prefix: Prefix, sample: number, signal: AbortSignal): Promise<Continued> => {
    const begun = prefixText(prefix);
    const seed = randomFor(question, writing, prefix, sample).below(2 ** 31);
    const request = continuing(chatOf(question, writing), begun, { ...writing, seed });
    const reply = (await chat.complete(request, { ...call, signal })).samples[0]!;
    // llama-server repeats the beginning in its reply.
    return { ...reply, text: reply.text.startsWith(begun) ? reply.text : begun + reply.text, decoded: 0 };
  };
  return {
    async write(prefixes, count) {
      const asked = prefixes.flatMap((prefix) => range(count).map((sample) => ({ prefix, sample })));
      const samples = await mapConcurrently(asked, call, ({ prefix, sample }, signal) => ask(prefix, sample, signal));
      return chunks(samples, count);
    },
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}

export async function localWriter(
  { storage, availableBytes }: Engine,
  { model, precision }: { model: string } & Pick<EngineOptions, "precision">,
  call: Call,
): Promise<Writer> {
  const source = await openSource(model, call);
  const language = await LanguageModel.load(storage, source, { precision, availableBytes }, call);
  await using checkpoint = await Checkpoint.open(source, call);
  return { identity: await checkpoint.fingerprint(), open: (...asked) => new LocalSession(language, ...asked) };
}

/** Starts the engine only for a local model. A server must show that it can write `rollouts`, if there are any. */
export async function openWriter(
  engine: () => Promise<Engine>,
  options: { model?: string; endpoint?: string; rollouts: number } & Pick<EngineOptions, "precision"> & EndpointOptions,
  call: Call,
): Promise<Writer> {
  const { model, endpoint } = options;
  refuseAddress(model, "model");
  if (endpoint !== undefined) {
    const chat = await ChatEndpoint.open(
      new EndpointClient({ ...options, endpoint, role: "model" }, call),
      model,
      call,
    );
    if (options.rollouts > 0) await requireContinuing(chat, call);
    return { identity: chat.name, open: (...asked) => serverSession(chat, ...asked) };
  }
  if (model === undefined) throw new InputError("--model or --endpoint is required.");
  return localWriter(await engine(), { ...options, model }, call);
}
