import { describePlace } from "../../base/errors.js";
import { type Call, note, warn } from "../../base/progress.js";
import type { Text } from "../../base/text.js";
import { counted } from "../../base/words.js";
import { describeFields, firstField } from "../../formats/fields.js";
import { readRows, type Row, type RowOptions } from "../../formats/rows.js";
import { Grouping, type GroupingOptions } from "./grouping.js";
import { FEEDBACK_FIELDS, JUDGEMENT_FIELDS, parseJudgement } from "./row-kinds.js";
import { PROMPT_FIELDS, promptOf, RESPONSE_FIELDS, responseOf } from "./row-text.js";
import type { Feedback } from "./types.js";

export type SourceOptions = Omit<RowOptions, "expected">;
type FeedbackOptions = SourceOptions & GroupingOptions;

/** The pairs and ratings of a file or a hub data set, by prompt. Finding none is no error here: `groups` is empty. */
export async function loadFeedback(source: string, options: FeedbackOptions = {}): Promise<Feedback> {
  const grouping = new Grouping(options);
  let firstWithoutPrompt: Row | undefined;
  let withoutPrompt = 0;
  for await (const row of readRows(source, { ...options, expected: FEEDBACK_FIELDS })) {
    const judgement = parseJudgement(row);
    grouping.add(judgement, row.at);
    if (judgement.prompt === undefined) {
      firstWithoutPrompt ??= row;
      withoutPrompt++;
    }
  }
  const { groups, counts, scoreRange, respacedAt } = grouping.finish();

  if (firstWithoutPrompt) reportImplicitPrompts(options, firstWithoutPrompt, withoutPrompt);
  if (scoreRange) {
    const scaling = `with ${scoreRange[0]} as 0 and ${scoreRange[1]} as 1`;
    note(options, `${source}: most scored prompts have one response, so scores count as unpaired ratings, ${scaling}.`);
  }
  if (respacedAt) {
    const cause = "this prompt differs from an earlier one only in the white space around it";
    warn(options, `${describePlace(respacedAt)}: ${cause}, and counts as another prompt. Trim both if they are one.`);
  }
  if (groups.length > 0 && groups.every((group) => group.responses.every((response) => response === ""))) {
    warn(options, `${source}: every response is empty. Name the column that holds them with --column response=NAME.`);
  }
  return { groups, counts };
}

/** Prompts and responses as written, in row order. */
export async function loadResponses(
  source: string,
  options: SourceOptions = {},
): Promise<{ prompt: Text; response: Text }[]> {
  const rows = [];
  for await (const row of readRows(source, { ...options, expected: [...PROMPT_FIELDS, ...RESPONSE_FIELDS] })) {
    rows.push({ prompt: promptOf(row), response: responseOf(row) });
  }
  return rows;
}

/** Whether the first row is one to score: a response, with nothing said about it. */
export async function holdsBareResponses(source: string, options: SourceOptions = {}): Promise<boolean> {
  for await (const row of readRows(source, { ...options, onProgress: undefined, expected: FEEDBACK_FIELDS })) {
    return firstField(row, RESPONSE_FIELDS) !== undefined && firstField(row, JUDGEMENT_FIELDS) === undefined;
  }
  return false;
}

/** A prompt under a name that we do not know looks just like no prompt, so other text in the row earns a warning. */
export function reportImplicitPrompts(call: Call, first: Row, count: number): void {
  const message = `no prompt field in ${counted(count, "pair row")}, so the opening that both sides share is the prompt`;
  const hasOtherText = Object.entries(first.fields).some(
    ([name, value]) => !FEEDBACK_FIELDS.includes(name) && name !== "id" && ["string", "object"].includes(typeof value),
  );
  if (!hasOtherText) return note(call, `${first.at.file}: ${message}.`);
  const remedy = "If one of these is the prompt, add --column prompt=NAME.";
  warn(call, `${describePlace(first.at)}: ${message}; ${describeFields(first)}. ${remedy}`);
}
