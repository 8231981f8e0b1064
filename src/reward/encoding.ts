import { InputError } from "../base/errors.js";
import type { Text } from "../base/text.js";
import type { Span, Tokenizer } from "../models/tokenizer/tokenizer.js";
import { encodePair } from "./encoders/text-pair.js";
import { type Example, renderExample, type Rendering, type RenderingSettings } from "./rendering.js";
import { type Landmarks, positionsToKeep, withoutOldestTurns } from "./truncation.js";

/** Saved with a reward model, so that it is always given text in the form it was trained on. */
export interface EncodingSettings extends RenderingSettings {
  maxLength: number;
  /** `maxLength` is the user's own limit. Otherwise it only says what the context and the memory allow. */
  maxLengthChosen: boolean;
  padId: number | null;
}

export interface EncodedExample {
  ids: Int32Array;
  /** The positions whose hidden states are averaged: never none, and just one unless the pooling is `mean` or `all`. */
  read: Span;
  /** Where the second text of a pair starts. */
  second?: number;
  truncated: boolean;
}

export function defaultEncoding(tokenizer: Tokenizer, modelLimit: number): EncodingSettings {
  return {
    format: tokenizer.hasTemplate ? "chat" : "plain",
    separator: "\n",
    ending: "template",
    keepMarkers: false,
    maxLength: modelLimit,
    maxLengthChosen: false,
    pooling: "last-non-pad",
    padId: tokenizer.padId ?? tokenizer.eosId ?? null,
  };
}

/** The position that transformers reads: the rightmost token that is not padding, or 0 if all are. */
export function lastNonPad(ids: ArrayLike<number>, padId: number | null): number {
  let position = ids.length - 1;
  while (position > 0 && ids[position] === padId) position--;
  return position;
}

/** The one encoding for training, scoring, serving and audit. The response must already be cleaned. */
export async function encodeExample(
  tokenizer: Tokenizer,
  settings: EncodingSettings,
  example: Example,
): Promise<EncodedExample> {
  const { maxLength } = settings;
  if (!Number.isInteger(maxLength) || maxLength < 1) {
    throw new InputError(`maxLength is ${maxLength}`, "Give a whole number of tokens, 1 or more.");
  }
  if (settings.format === "pair" && !example.joined) {
    const { ids, response, truncated } = await encodePair(tokenizer, settings, example);
    const read = settings.pooling === "mean" ? response : encodeIds(settings, ids).read;
    return { ids, read, second: response[0], truncated };
  }
  const render = (prompt: Text): Rendering => renderExample(tokenizer, settings, { ...example, prompt });
  const encoded = await encodeRendering(tokenizer, settings, render(example.prompt));
  if (encoded.ids.length === 0) {
    throw new InputError("the prompt and the response give no tokens to score", "Give one of them some text.");
  }
  if (!encoded.truncated) return encoded;

  const prompt = await withoutOldestTurns(example.prompt, async (shorter) => {
    const { text, addSpecialTokens } = render(shorter);
    return (await tokenizer.encode(text, { addSpecialTokens })).length <= maxLength;
  });
  if (prompt === example.prompt) return encoded;
  return { ...(await encodeRendering(tokenizer, settings, render(prompt))), truncated: true };
}

/** Tokenises a rendered text, and cuts it if it is too long. */
export async function encodeRendering(
  tokenizer: Tokenizer,
  settings: EncodingSettings,
  rendering: Rendering,
): Promise<EncodedExample> {
  const { text, addSpecialTokens } = rendering;
  const isMean = settings.pooling === "mean";
  const whole = isMean ? undefined : await tokenizer.encode(text, { addSpecialTokens });
  if (whole && whole.length <= settings.maxLength) return encodeIds(settings, whole);

  const { ids, spans } = await tokenizer.encodeWithSpans(text, { addSpecialTokens });
  const [start, end] = rendering.findResponse();
  const inResponse = ([from, to]: Span): boolean => Math.max(from, start) < Math.min(to, end);
  const truncated = ids.length > settings.maxLength;
  const kept = truncated
    ? positionsToKeep(
        landmarks(spans, [rendering.findQuestion(), start, rendering.findAnswer(), end]),
        settings.maxLength,
      )
    : [...ids.keys()];
  const isRead = (position: number): boolean => inResponse(spans[position]!) && !tokenizer.isSpecial(ids[position]!);
  const encoded = { ...encodeIds(settings, pick(ids, kept)), truncated };
  // An empty response has no tokens to average, so mean pooling then reads the last token.
  const first = isMean ? kept.findIndex(isRead) : -1;
  return first < 0 ? encoded : { ...encoded, read: [first, kept.findLastIndex(isRead) + 1] };
}

/** Turns places in the text into token positions. The tokens that a tokenizer adds have empty spans. */
function landmarks(
  spans: readonly Span[],
  [question, start, answer, end]: [number, number, number, number],
): Landmarks {
  const first = Math.max(
    0,
    spans.findIndex(([, to]) => to > 0),
  );
  const at = (place: number): number => Math.max(first, spans.findLastIndex(([, to]) => to > 0 && to <= place) + 1);
  const last = Math.max(at(start), spans.findLastIndex(([from, to]) => to > 0 && from < end) + 1);
  return [at(Math.min(question, start)), at(start), Math.min(last, at(Math.max(start, answer))), last, spans.length];
}

const pick = (ids: Int32Array, positions: readonly number[]): Int32Array =>
  Int32Array.from(positions, (at) => ids[at]!);

/** Ids that fit, read at their last token or as an encoder reads them. */
export function encodeIds({ pooling, padId }: EncodingSettings, ids: Int32Array): EncodedExample {
  if (pooling === "first" || pooling === "all")
    return { ids, read: [0, pooling === "all" ? ids.length : 1], truncated: false };
  const position = pooling === "last-non-pad" ? lastNonPad(ids, padId) : ids.length - 1;
  return { ids, read: [position, position + 1], truncated: false };
}
