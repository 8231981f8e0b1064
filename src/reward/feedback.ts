import { InputError } from "../base/errors.js";
import { type Call, note } from "../base/progress.js";
import { describeCounts } from "../data/counts.js";
import { loadFeedback } from "../data/load.js";
import type { Feedback, PromptGroup } from "../data/types.js";
import { columnMap } from "../formats/rows/field-names.js";
import type { Row } from "../formats/rows/row.js";
import type { RewardModelSource } from "./load.js";

export interface FeedbackReading {
  column: string[];
  marginScale: number;
  keepMarkers: boolean;
}

/** Responses are cleaned for a model as they were in its training. */
export function readingFor<Options extends { keepMarkers: boolean }>(
  { card, tokenizer }: RewardModelSource,
  options: Options,
): Options & { eosToken?: string } {
  return { ...options, keepMarkers: options.keepMarkers || (card?.keepMarkers ?? false), eosToken: tokenizer.eosToken };
}

/** Reads feedback and says what it found. A file with none is an error. */
export async function readFeedback(...args: Parameters<typeof readTracedFeedback>): Promise<PromptGroup[]> {
  return (await readTracedFeedback(...args)).groups;
}

/** Rows are traced if there is an `onRow` to see them. */
export async function readTracedFeedback(
  data: string,
  defaultSplit: "train" | "test",
  options: FeedbackReading & { eosToken?: string },
  call: Call,
  onRow?: (row: Row) => void,
): Promise<Feedback> {
  const { marginScale, keepMarkers, eosToken } = options;
  const columns = columnMap(options.column);
  const feedback = await loadFeedback(data, {
    ...call,
    marginScale,
    keepMarkers,
    eosToken,
    columns,
    defaultSplit,
    onRow,
    traceRows: onRow !== undefined,
  });
  const { groups, counts } = feedback;
  if (groups.length === 0) {
    const remedy = "Give pairs whose sides differ, responses with unequal scores, or ratings.";
    throw new InputError(`there is nothing to learn from or evaluate on: ${describeCounts(counts)}`, remedy, {
      file: data,
    });
  }
  note(call, `${data}: ${describeCounts(counts)}.`);
  return feedback;
}
