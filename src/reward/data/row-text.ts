import { InputError } from "../../base/errors.js";
import type { Text } from "../../base/text.js";
import { describeFields, firstField, hasField } from "../../formats/fields.js";
import { parseListLiteral } from "../../formats/list-literal.js";
import { describeValue, type Row } from "../../formats/row.js";
import { parseResponse, parseText } from "./text.js";

/** In order of precedence. */
export const PROMPT_FIELDS = ["prompt", "question", "conversations", "instruction", "input", "User"];
export const RESPONSE_FIELDS = ["response", "completion", "output", "AI"];

export function promptOf(row: Row, fields = PROMPT_FIELDS): Text {
  const name = firstField(row, fields);
  if (!name) throw missingField(row, "prompt", fields);
  const prompt = parseText(textValue(row, name), name, row.at);
  if (name !== "instruction" || !hasField(row, "input") || row.fields.input === "") return prompt;

  const { input } = row.fields;
  if (typeof prompt === "string" && typeof input === "string") return `${prompt}\n${input}`;
  const [field, value] = typeof prompt === "string" ? ["input", input] : ["instruction", prompt];
  const cause = `"${field}" must be a string when a row has both "instruction" and "input", not ${describeValue(value)}`;
  throw new InputError(cause, 'Write both as strings, or put the whole conversation in "prompt".', row.at);
}

export function responseOf(row: Row, fields = RESPONSE_FIELDS): Text {
  // A blank cell is an empty response if no other column holds one.
  const name = firstField(row, fields) ?? fields.find((field) => row.fields[field] !== undefined);
  if (!name) throw missingField(row, fields[0]!, fields);
  return parseResponse(textValue(row, name), name, row.at);
}

export function missingField(row: Row, field: string, accepted: string[]): InputError {
  const others = accepted.filter((name) => name !== field);
  const alternatives = others.length > 0 ? ` (or ${others.join(", ")})` : "";
  const remedy = `Fill it in, or name the column that holds it with --column ${field}=NAME.`;
  return new InputError(`no "${field}"${alternatives}; ${describeFields(row)}`, remedy, row.at);
}

const OPENS_AS_MESSAGE = /^\s*(?:\[\s*)?\{\s*(["'])(?:role|from|content|value)\1\s*:/;
const HAS_SPEAKER = /["'](?:role|from)["']\s*:\s*["'](?:system|user|assistant|tool|human|gpt)["']/i;

/** A table cell is text as it stands, unless it spells out messages. */
function textValue(row: Row, name: string): unknown {
  const value = row.fields[name];
  if (!row.untyped || typeof value !== "string" || !OPENS_AS_MESSAGE.test(value) || !HAS_SPEAKER.test(value))
    return value;
  const messages = parseListLiteral(value, row.at);
  if (messages !== undefined) return messages;
  const remedy = "Mend the JSON in this cell. If it is meant as plain text, use a JSON Lines file.";
  throw new InputError(`"${name}" opens like a list of messages but is not valid JSON`, remedy, row.at);
}
