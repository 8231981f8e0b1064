// A prompt and its response as an encoder's two texts.
import { InputError } from "../../base/errors.js";
import type { Text } from "../../base/text.js";
import type { PairFrame, Span, Tokenizer } from "../../models/tokenizer/tokenizer.js";
import { type Example, plainTexts, renderExample, type RenderingSettings } from "../rendering.js";
import { positionsToKeep, withoutOldestTurns } from "../truncation.js";

const BARE = { addSpecialTokens: false };

type Limits = RenderingSettings & { maxLength: number };

interface EncodedPair {
  ids: Int32Array;
  /** Where the response's own tokens lie. */
  response: Span;
  truncated: boolean;
}

/** The ids of transformers' `tokenizer(prompt, response)`. A cut takes only from the texts, never from their frame. */
export async function encodePair(tokenizer: Tokenizer, settings: Limits, example: Example): Promise<EncodedPair> {
  const { opening, middle, closing } = await tokenizer.pairFrame();
  const room = settings.maxLength - opening.length - middle.length - closing.length;
  if (room < 2) {
    const cause = `A limit of ${settings.maxLength} tokens leaves no room for two texts and their special tokens.`;
    throw new InputError(cause, `Give a --max-length of ${settings.maxLength - room + 2} or more.`);
  }
  const [first, second] = await Promise.all(
    plainTexts(tokenizer, settings, example).map((text) => tokenizer.encode(text, BARE)),
  );
  const truncated = first!.length + second!.length > room;
  const [prompt, response] = truncated ? await cut(tokenizer, settings, example, room) : [first!, second!];
  const start = opening.length + prompt.length + middle.length;
  const ids = Int32Array.from([...opening, ...prompt, ...middle, ...response, ...closing]);
  return { ids, response: [start, start + response.length], truncated };
}

/** Keeps `room` tokens of the two texts, by the rules that hold for one. */
async function cut(
  tokenizer: Tokenizer,
  settings: Limits,
  whole: Example,
  room: number,
): Promise<[number[], number[]]> {
  const textsWith = (prompt: Text): [string, string] => plainTexts(tokenizer, settings, { ...whole, prompt });
  const response = await tokenizer.encodeWithSpans(textsWith(whole.prompt)[1], BARE);
  const turns = await withoutOldestTurns(
    whole.prompt,
    async (shorter) => (await tokenizer.encode(textsWith(shorter)[0], BARE)).length + response.ids.length <= room,
  );
  const prompt = await tokenizer.encodeWithSpans(textsWith(turns)[0], BARE);

  const rendering = renderExample(tokenizer, { ...settings, format: "plain" }, { ...whole, prompt: turns });
  const tokensBefore = (spans: readonly Span[], place: number): number =>
    spans.findLastIndex(([, to]) => to <= place) + 1;
  const question = tokensBefore(prompt.spans, rendering.findQuestion());
  const answer = tokensBefore(response.spans, rendering.findAnswer() - rendering.findResponse()[0]);
  const [start, end] = [prompt.ids.length, prompt.ids.length + response.ids.length];
  const kept = positionsToKeep([question, start, start + answer, end, end], room);
  return [
    kept.filter((at) => at < start).map((at) => prompt.ids[at]!),
    kept.filter((at) => at >= start).map((at) => response.ids[at - start]!),
  ];
}

export type WrittenFrame = Record<keyof PairFrame, string>;

/** The special tokens as text, which is how a pair travels to a server that takes one string. */
export async function writtenFrame(tokenizer: Tokenizer): Promise<WrittenFrame> {
  const { opening, middle, closing } = await tokenizer.pairFrame();
  const written = (ids: number[]): string => ids.map((id) => tokenizer.tokenOf(id)).join("");
  return { opening: written(opening), middle: written(middle), closing: written(closing) };
}

/** Reads one string as a pair if it holds the token that parts two texts, and otherwise as a single text. */
export function readWritten({ opening, middle, closing }: WrittenFrame, text: string, asPair: boolean): Example {
  const isFramed = text.startsWith(opening) && text.endsWith(closing);
  const inside = isFramed ? text.slice(opening.length, -closing.length) : text;
  const at = asPair ? inside.indexOf(middle) : -1;
  if (at < 0) return { prompt: "", response: inside, joined: true };
  return { prompt: inside.slice(0, at), response: inside.slice(at + middle.length) };
}
