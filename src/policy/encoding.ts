import { InputError } from "../base/errors.js";
import { largest } from "../base/numbers.js";
import { type Call, warn } from "../base/progress.js";
import type { Text } from "../base/text.js";
import { counted } from "../base/words.js";
import { asPlainText } from "../models/plain-text.js";
import type { PolicySource } from "./policy.js";
import { continuing, type Sequence } from "./sequences.js";

/** The ids that `LanguageModel.encodePrompt` gives, for use before the weights are loaded. */
export function encodePrompt({ tokenizer, speech }: PolicySource, prompt: Text, think: boolean): Promise<Int32Array> {
  return tokenizer.encodePrompt(prompt, { think, separator: speech.separator });
}

/** The two parts are tokenised apart, so that no token straddles the place where generation starts. */
export async function encodeReply(
  source: PolicySource,
  prompt: Text,
  response: string,
  think: boolean,
): Promise<Sequence> {
  const reply = await source.tokenizer.encode(response, { addSpecialTokens: false });
  return continuing(await encodePrompt(source, prompt, think), [...reply, source.endId]);
}

/** The teaching script's: the question with EOS is the input, and the answer with EOS the target, at the same positions. */
export async function encodeLiterally(
  { tokenizer, endId }: PolicySource,
  prompt: Text,
  response: string,
): Promise<Sequence> {
  const closed = async (text: string): Promise<Int32Array> =>
    Int32Array.from([...(await tokenizer.encode(text, { addSpecialTokens: false })), endId]);
  return { ids: await closed(asPlainText(prompt)), targets: await closed(response) };
}

/** Pads inputs and targets alike to the longest of them all. */
export function padLiterally(sequences: readonly Sequence[], padId: number): Sequence[] {
  const length = largest(sequences.map(extent));
  const padded = (ids: Int32Array): Int32Array => Int32Array.from({ length }, (_, position) => ids[position] ?? padId);
  return sequences.map(({ ids, targets }) => ({ ids: padded(ids), targets: padded(targets) }));
}

/** The positions that a sequence takes. */
export const extent = ({ ids, targets }: Sequence): number => Math.max(ids.length, targets.length);

/** Leaves out what does not fit, and says how much that was. */
export function keepFitting<Item>(
  items: readonly Item[],
  fits: (item: Item) => boolean,
  { unit, limit }: { unit: string; limit: string },
  call: Call,
): Item[] {
  const kept = items.filter(fits);
  if (kept.length === items.length) return kept;
  const cause = `Dropped ${counted(items.length - kept.length, unit)} over ${limit}`;
  if (kept.length === 0) throw new InputError(`${cause}, which leaves none.`, "Raise that limit, or shorten them.");
  warn(call, `${cause}.`);
  return kept;
}
