import { largest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Text } from "../base/text.js";
import { asPlainText } from "../models/tokenizer/plain-text.js";
import { reportDropped } from "../training/dropped-rows.js";
import type { PolicySource } from "./policy.js";
import type { Sequence } from "../inference/sequences.js";

/** The teaching script's: the question with EOS is the input, and the answer with EOS the target, at the same positions. */
export async function encodeLiterally(
  { tokenizer, endId }: PolicySource,
  prompt: Text,
  response: Text,
): Promise<Sequence> {
  const closed = async (text: string): Promise<Int32Array> =>
    Int32Array.from([...(await tokenizer.encode(text, { addSpecialTokens: false })), endId]);
  return { ids: await closed(asPlainText(prompt)), targets: await closed(asPlainText(response)) };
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
  why: { what: string; remedy: string; isSettled: boolean },
  call: Call,
): Item[] {
  const kept = items.filter(fits);
  reportDropped({ ...why, dropped: items.length - kept.length, total: items.length }, call);
  return kept;
}
