import { Slots } from "../base/concurrent.js";
import { InputError } from "../base/errors.js";
import { cleanResponse } from "../data/clean.js";
import { lengthOf } from "../reward/correction/curve.js";
import {
  type EncodedExample,
  encodeExample,
  encodeIds,
  encodeRendering,
  type EncodingSettings,
} from "../reward/encoding.js";
import { readWritten, writtenFrame, type WrittenFrame } from "../reward/encoders/text-pair.js";
import type { RewardModel } from "../reward/model.js";
import type { Example } from "../reward/rendering.js";
import { type RenderedText, type RenderedTextReader, renderedTextReader } from "./rendered-text.js";
import { characterCount, characterLimit, shortenedPrompt, shortenedResponse } from "./shorten.js";

/** Text that the client has rendered, its token ids, or a conversation for the model's own encoding. */
export type Input = RenderedText | { ids: number[] } | Example;

/** Cut an over-long input to this many tokens or to the model's limit, or refuse it with this remedy. */
export type OverLong = { cutTo: number } | { remedy: string };

/** The tokenizer runs on Node's pool of four threads, and the engine needs one of them. */
const TOKENISING_THREADS = 2;
/** In character limits. A conversation stays longer than this after shortening only if it has no turns to drop. */
const MOST_CHARACTER_LIMITS = 8;

/** What a model with mean pooling says of bare text and ids. */
export const NEEDS_CONVERSATION =
  "This model averages over the response's tokens, and a bare text does not show where those are. " +
  'Use /rank, or /classify with "messages".';

export const NEEDS_RESPONSE =
  "This model is corrected for the response's length, and only a text in its chat template shows where the response is. " +
  'Use /rank, or /classify with "messages".';

const NEEDS_PAIR =
  "This encoder reads a prompt and a response as two texts, and a bare text does not show where they part. " +
  'Use /rank, or /classify with "messages", or a model that was trained with --encoding plain.';

/** Turns a request's inputs into checked examples, so that nothing bad reaches a tree that other requests share. */
export class InputEncoder {
  private readonly slots = new Slots(TOKENISING_THREADS);
  private readonly characters: number;

  static async open(reward: RewardModel): Promise<InputEncoder> {
    const { tokenizer, encoding, model } = reward;
    const frame = model.architecture.encoder && encoding.format !== "chat" ? await writtenFrame(tokenizer) : undefined;
    return new InputEncoder(reward, await renderedTextReader(tokenizer, encoding), frame);
  }

  private constructor(
    private readonly reward: RewardModel,
    private readonly readText: RenderedTextReader,
    private readonly frame?: WrittenFrame,
  ) {
    this.characters = characterLimit(reward.encoding.maxLength);
  }

  /** Requests take turns input by input, so that a large one does not hold up the small. */
  async encode(inputs: readonly Input[], overLong: OverLong, signal: AbortSignal): Promise<EncodedExample[]> {
    const { encoding, model } = this.reward;
    const maxLength = Math.min(encoding.maxLength, "cutTo" in overLong ? overLong.cutTo : Infinity);
    const examples: EncodedExample[] = [];
    for (const [index, input] of inputs.entries()) {
      const example = await this.slots.take(() => this.encodeOne(input, { ...encoding, maxLength }), signal);
      const name = `The input at index ${index}`;
      if (example.ids.length === 0) throw new InputError(`${name} has no tokens to score.`);
      if (example.truncated && "remedy" in overLong)
        throw new InputError(`${name} is over the limit of ${maxLength} tokens.`, overLong.remedy);
      const { vocabulary } = model.architecture;
      const stray = ("ids" in input ? input.ids : example.ids).find((id) => id >= vocabulary);
      if (stray !== undefined)
        throw new InputError(`${name} has the token id ${stray}, and the model's ids end at ${vocabulary - 1}.`);
      examples.push(example);
    }
    return examples;
  }

  /** The length of each input's response, which a length correction needs. */
  async responseLengths(inputs: readonly Input[]): Promise<number[]> {
    const { tokenizer } = this.reward;
    const lengths: number[] = [];
    for (const input of inputs) {
      const read: Example | RenderedText =
        "ids" in input
          ? { text: await tokenizer.decode(input.ids, { skipSpecialTokens: false }), client: "vllm" }
          : input;
      const response = "prompt" in read ? read.response : this.readText(read, this.characters).reply;
      if (response === undefined) throw new InputError(NEEDS_RESPONSE);
      lengths.push(lengthOf(response, tokenizer.eosToken));
    }
    return lengths;
  }

  private async encodeOne(input: Input, settings: EncodingSettings): Promise<EncodedExample> {
    if ("prompt" in input) return this.encodeConversation(input, settings);
    if (settings.pooling === "mean") throw new InputError(NEEDS_CONVERSATION);
    if ("ids" in input) {
      if (input.ids.length <= settings.maxLength) return encodeIds(settings, Int32Array.from(input.ids));
      // Only the text shows where the response starts.
      const text = await this.reward.tokenizer.decode(input.ids, { skipSpecialTokens: false });
      return { ...(await this.encodeOne({ text, client: "vllm" }, settings)), truncated: true };
    }
    if (this.frame) {
      const example = readWritten(this.frame, input.text, settings.format === "pair");
      // A rollout always has a prompt, whereas /classify also serves classifiers of single texts.
      if (example.joined && settings.format === "pair" && input.client === "openrlhf") throw new InputError(NEEDS_PAIR);
      return this.encodeConversation(example, settings);
    }
    const rendering = this.readText(input, this.characters);
    const example = await encodeRendering(this.reward.tokenizer, settings, rendering);
    return { ...example, truncated: example.truncated || rendering.wasShortened };
  }

  private async encodeConversation(given: Example, settings: EncodingSettings): Promise<EncodedExample> {
    const { tokenizer } = this.reward;
    const cleaned = settings.keepMarkers ? given.response : cleanResponse(given.response, tokenizer.eosToken).response;
    const [prompt, response] = [
      shortenedPrompt(given.prompt, this.characters),
      shortenedResponse(cleaned, this.characters),
    ];
    const kept = characterCount(prompt) + characterCount(response);
    if (kept > MOST_CHARACTER_LIMITS * this.characters)
      throw new InputError(`One turn of the conversation is far over ${settings.maxLength} tokens.`, "Shorten it.");
    const example = await encodeExample(tokenizer, settings, { prompt, response, joined: given.joined });
    const wasShortened = kept < characterCount(given.prompt) + characterCount(cleaned);
    return { ...example, truncated: example.truncated || wasShortened };
  }
}
