import { InputError } from "../base/errors.js";
import type { Text } from "../base/text.js";
import { describeFields, firstField, hasField, listField, readField } from "../formats/rows/fields.js";
import { describeValue, type Row } from "../formats/rows/row.js";
import { parseCompared, parseOwnOverRejected, parseSides, scoreField, type Sides, WINNER_FIELDS } from "./row-sides.js";
import {
  exchangeOf,
  exchangeWith,
  missingField,
  PROMPT_AND_SETTING,
  PROMPT_FIELDS,
  RESPONSE_FIELDS,
  responseOf,
  TURN_FIELDS,
} from "./row-text.js";
import { parseResponse } from "./text.js";
import type { Judgement } from "./types.js";

interface Shape {
  /** Any one of these fields marks a row as having this shape. */
  marks: string[];
  /** The other fields that hold its feedback. */
  reads?: string[];
  /** `mark` is the field that marked the row. */
  parse: (row: Row, mark: string) => Judgement;
}

const pair = (sides: Sides, marks: string[] = sides): Shape => ({
  marks,
  reads: [...sides.filter((name) => !PROMPT_FIELDS.includes(name)), "margin"],
  parse: (row) => parseSides(row, sides),
});
const compared = (sides: Sides, marks: string[] = sides): Shape => ({
  marks,
  reads: [...sides, ...WINNER_FIELDS],
  parse: (row) => parseCompared(row, sides),
});
const single = (kind: "scored" | "rated", marks: string[], valueOf: (row: Row, name: string) => number): Shape => ({
  marks,
  parse: (row, mark) => ({ kind, ...exchangeOf(row), value: valueOf(row, mark) }),
});

/** A row has the first shape that it bears a mark of. */
const SHAPES: Shape[] = [
  pair(["chosen", "rejected"]),
  { marks: ["teacher_response"], reads: ["student_responses"], parse: parseTeacher },
  { marks: ["responses"], reads: ["scores", "ranks"], parse: parseRanked },
  pair(["preferred_output", "non_preferred_output"]), // OpenAI
  pair(["chosen_response", "rejected_response"], ["chosen_response"]),
  pair(["chosen_messages", "rejected_messages"], ["chosen_messages"]),
  pair(["messages", "rejected_messages"], ["rejected_messages"]), // ms-swift
  { marks: ["rejected_response"], parse: parseOwnOverRejected }, // ms-swift
  compared(["conversation_a", "conversation_b"]), // Arena
  compared(["response_a", "response_b"]), // Arena, JudgeBench
  compared(["response_0", "response1"], ["response_0"]), // PKU-SafeRLHF
  compared(["response1", "response2"]), // HelpSteer3
  compared(["output_1", "output_2"]), // LLMBar, AlpacaFarm
  single("scored", ["score", "reward"], scoreField),
  single("rated", ["label", "rating", "kto_tag", "thumbs_up"], parseLabel),
];

/** Where `score --out` says why a row has no score. */
export const UNSCORED_FIELD = "score_error";

const JUDGEMENT_FIELDS = [...new Set(SHAPES.flatMap(({ marks, reads = [] }) => [...marks, ...reads]))];
export const FEEDBACK_FIELDS = [
  ...PROMPT_AND_SETTING,
  "content",
  ...RESPONSE_FIELDS,
  ...TURN_FIELDS,
  ...JUDGEMENT_FIELDS,
  UNSCORED_FIELD,
];

/** A row that a judge gave no verdict on. Any other feedback in it is of another kind than the file's scores. */
export const isUnscored = (row: Row): boolean => hasField(row, UNSCORED_FIELD) && !hasField(row, "score");

export const isJudged = (row: Row): boolean => SHAPES.some(({ marks }) => firstField(row, marks));

export function parseJudgement(row: Row): Judgement {
  for (const { marks, parse } of SHAPES) {
    const mark = firstField(row, marks);
    if (mark) return parse(row, mark);
  }
  const remedy =
    'Expected "chosen" and "rejected"; "teacher_response"; "responses" with "scores" or "ranks"; "response_a" and ' +
    '"response_b" with "winner"; or "response" or "messages" with "score", "reward", "label" or "rating". ' +
    "Map other names with --column FIELD=NAME.";
  throw new InputError(`no feedback found; ${describeFields(row)}`, remedy, row.at);
}

function parseTeacher(row: Row): Judgement {
  const students = hasField(row, "student_responses") ? responseList(row, "student_responses") : [];
  const given = [responseOf(row, ["teacher_response"]), ...students];
  const { prompt, responses } = exchangeWith(row, given, ["content", ...PROMPT_FIELDS]);
  return { kind: "teacher", prompt, teacher: responses[0]!, students: responses.slice(1) };
}

function parseRanked(row: Row): Judgement {
  const { prompt, responses } = exchangeWith(row, responseList(row, "responses"));
  const name = firstField(row, ["scores", "ranks"]);
  if (!name) throw missingField(row, "scores", ["scores", "ranks"]);
  const list = listField(row, name);
  if (list.length !== responses.length) {
    const cause = `"${name}" has ${list.length} values for ${responses.length} responses`;
    throw new InputError(cause, "Give one number for each response.", row.at);
  }
  const values = list.map((value, index) => {
    if (typeof value === "boolean" && name === "scores") return Number(value);
    if (typeof value === "number" && Number.isFinite(value)) return name === "ranks" ? -value : value;
    const cause = `item ${index + 1} of "${name}" must be a finite number, not ${describeValue(value)}`;
    throw new InputError(cause, "Write plain numbers, without quotes.", row.at);
  });
  return { kind: "ranked", prompt, responses, values };
}

function responseList(row: Row, name: string): Text[] {
  return listField(row, name).map((response, index) => parseResponse(response, `${name}[${index}]`, row.at));
}

const GOOD = /^(?:true|yes|(?:thumbs?[ _-]?)?up|good|liked?|positive|👍\p{Emoji_Modifier}?|\+?1(?:[.,]0+)?)$/iu;
const BAD = /^(?:false|no|(?:thumbs?[ _-]?)?down|bad|disliked?|negative|👎\p{Emoji_Modifier}?|0(?:[.,]0+)?)$/iu;

function parseLabel(row: Row, name: string): number {
  const value = readField(row, name);
  const word = ["string", "number", "boolean"].includes(typeof value) ? String(value).trim() : "";
  if (GOOD.test(word)) return 1;
  if (BAD.test(word)) return 0;
  const cause = `"${name}" must be true/false, 1/0, yes/no, up/down, thumbs_up/thumbs_down or good/bad, not ${describeValue(value)}`;
  throw new InputError(cause, `For stars or any other scale of numbers, add --column score=${name}.`, row.at);
}
