import { InputError } from "../base/errors.js";
import { note, warn } from "../base/progress.js";
import type { Text } from "../base/text.js";
import { counted } from "../base/words.js";
import { ColumnUsage } from "../formats/rows/field-names.js";
import { readRows, type Row, type RowOptions } from "../formats/rows/read.js";
import { Grouping, type GroupingOptions } from "./grouping.js";
import { PromptlessPairs, unusedTexts } from "./promptless-pairs.js";
import { FEEDBACK_FIELDS, isJudged, isUnscored } from "./row-kinds.js";
import { exchangeOf, PROMPT_AND_SETTING, RESPONSE_FIELDS, TURN_FIELDS } from "./row-text.js";
import type { Feedback } from "./types.js";
import { isBareResponse, UnratedRows } from "./unrated-rows.js";

export type SourceOptions = Omit<RowOptions, "expected">;
type FeedbackOptions = SourceOptions & GroupingOptions & { onRow?: (row: Row) => void };

/** The pairs and ratings of a file or a hub data set, by prompt. Finding none is no error here: `groups` is empty. */
export async function loadFeedback(source: string, options: FeedbackOptions = {}): Promise<Feedback> {
  const grouping = new Grouping(options);
  const { usage = new ColumnUsage() } = options;
  const [promptless, unrated] = [new PromptlessPairs(), new UnratedRows()];
  let unscored = 0;
  for await (const row of readRows(source, { ...options, usage, expected: FEEDBACK_FIELDS })) {
    if (isUnscored(row)) {
      unscored++;
      continue;
    }
    const judgement = unrated.judgementOf(row);
    if (!judgement) continue;
    grouping.add(judgement, row.at);
    options.onRow?.(row);
    if (judgement.prompt === undefined) promptless.add(row, judgement);
  }
  unrated.check(options);
  const { scoreRange, ...feedback } = grouping.finish();
  const { groups } = feedback;

  if (unscored > 0) warn(options, `${source}: skipped ${counted(unscored, "row")} that the judge gave no score.`);
  promptless.check(usage, options);
  if (scoreRange) {
    const [lowest, highest] = scoreRange.map((score) => Number(score.toPrecision(6)));
    const scaling = `with ${lowest} as 0 and ${highest} as 1`;
    note(options, `${source}: most scored prompts have one response, so scores count as unpaired ratings, ${scaling}.`);
  }
  if (groups.length > 0 && groups.every((group) => group.responses.every((response) => response === ""))) {
    const [others, remedy] = [unusedTexts(usage), "Name the column that holds them with --column response=NAME."];
    if (others.length > 0)
      throw new InputError(`every response is empty, and there is text in ${others.join(", ")}`, remedy, {
        file: source,
      });
    warn(options, `${source}: every response is empty. ${remedy}`);
  }
  return feedback;
}

/** All that `exchangeOf` reads. */
export const EXCHANGE_FIELDS = [...PROMPT_AND_SETTING, ...RESPONSE_FIELDS, ...TURN_FIELDS];

/** Prompts and responses as written, in row order. */
export async function loadResponses(
  source: string,
  options: SourceOptions = {},
  expected: readonly string[] = EXCHANGE_FIELDS,
): Promise<{ prompt: Text; response: Text }[]> {
  const rows = [];
  for await (const row of readRows(source, { ...options, expected })) rows.push(exchangeOf(row));
  return rows;
}

/** Whether the rows are ones to score: the first is a response, and none has feedback. */
export async function holdsBareResponses(source: string, options: SourceOptions = {}): Promise<boolean> {
  let isBare = false;
  for await (const row of readRows(source, { ...options, onProgress: undefined, expected: FEEDBACK_FIELDS })) {
    isBare ||= isBareResponse(row);
    if (!isBare || isJudged(row)) return false;
  }
  return isBare;
}
