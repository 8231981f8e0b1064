import { errorMessage, InputError, type Place } from "../../base/errors.js";
import { isObject } from "../files.js";
import { type JsonFault, splitJson } from "../json-scanner.js";
import { describeValue, type RawRow } from "./row.js";
import { checkJsonShape, checkRecordLength } from "../text-limits.js";

type ParseJson = (json: string) => unknown;

const ONE_PER_LINE = "Write one whole JSON object on each line, or make the file one JSON array of objects.";
const ONE_ARRAY = "The file must be one array of objects, [{...}, {...}], or have one object on each line.";

export async function* readJsonLines(
  text: AsyncIterable<string>,
  file: string,
  parse?: ParseJson,
): AsyncIterable<RawRow> {
  let line = 0;
  let unfinished = "";
  for await (const piece of text) {
    const records = piece.split("\n");
    records[0] = unfinished + records[0]!;
    unfinished = records.pop()!;
    for (const record of records) {
      line++;
      if (record.trim() !== "") yield parseJsonRow(record, { file, line }, ONE_PER_LINE, parse);
    }
    checkRecordLength(unfinished.length, { file, line: line + 1 });
  }
  if (unfinished.trim() !== "") yield parseJsonRow(unfinished, { file, line: line + 1 }, ONE_PER_LINE, parse);
}

/** Each element is parsed alone. So the file may be larger than the longest string, and a fault names its row. */
export async function* readJsonArray(
  text: AsyncIterable<string>,
  file: string,
  parse?: ParseJson,
): AsyncIterable<RawRow> {
  let row = 1;
  const hold = (held: string, part: string): string => {
    checkRecordLength(held.length + part.length, { file, row });
    return held + part;
  };
  const fail = (fault: JsonFault): InputError => {
    if (fault === "wrong opening") return new InputError("expected a list, [...]", ONE_ARRAY, { file });
    if (fault === "trailing text")
      return new InputError("not valid JSON: more text follows the array", ONE_ARRAY, { file, row });
    const remedy = "Check this row for an unclosed quote or bracket, and that the file was copied whole.";
    return new InputError("not valid JSON: the file ends before its array does", remedy, { file, row });
  };
  for await (const { text: element, isLast } of splitJson(text, "[]", hold, fail)) {
    if (!isLast || element.trim() !== "") yield parseJsonRow(element, { file, row: row++ }, ONE_ARRAY, parse);
  }
}

function parseJsonRow(json: string, at: Place, remedy: string, parse: ParseJson = JSON.parse): RawRow {
  checkRecordLength(json.length, at);
  try {
    checkJsonShape(json, at);
    const value = parse(json);
    if (isObject(value)) return { entries: Object.entries(value), at, json };
    throw new InputError(`a row must be a JSON object, not ${describeValue(value)}`, remedy, at);
  } catch (error) {
    const cause = `not valid JSON (${errorMessage(error).replace(/\s+/g, " ")})`;
    return { entries: [], at, json, fault: error instanceof InputError ? error : new InputError(cause, remedy, at) };
  }
}
