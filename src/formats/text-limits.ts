// Bounds on what one record of a text file may cost, each far above real data. docs/limits.md states the main ones.
import { InputError, type Place } from "../base/errors.js";
import { JsonScanner } from "./json-scanner.js";

/** In characters: a line of JSON Lines, a row of a table, an element of a list, a query of an RL file. */
export const LONGEST_RECORD = 32_000_000;
/** A parsed value takes up to twenty times the memory of its text. */
export const MOST_VALUES = 2_000_000;
/** `JSON.stringify` and our own walks over a value recurse. */
const DEEPEST_NESTING = 256;

export function overLimit(cause: string, limit: number, unit: string, at?: Place): InputError {
  const remedy = "Check that this is the file you meant, and that no quote or bracket is left open.";
  return new InputError(`${cause} the limit of ${limit.toLocaleString("en-US")} ${unit}`, remedy, at);
}

export function checkRecordLength(length: number, at: Place): void {
  if (length > LONGEST_RECORD) throw overLimit("this record is longer than", LONGEST_RECORD, "characters", at);
}

export function checkValueCount(count: number, at?: Place, most = MOST_VALUES): void {
  if (count > most) throw overLimit("this record holds more than", most, "values", at);
}

/** Call before `JSON.parse`, which cannot be stopped once it has begun. */
export function checkJsonShape(json: string, at?: Place, mostValues = MOST_VALUES): void {
  const { depth, values } = measureJson(json);
  if (depth > DEEPEST_NESTING) throw overLimit("lists and objects nest deeper than", DEEPEST_NESTING, "levels", at);
  checkValueCount(values, at, mostValues);
}

export function fitsJsonLimits(json: string): boolean {
  const { depth, values } = measureJson(json);
  return depth <= DEEPEST_NESTING && values <= MOST_VALUES;
}

function measureJson(json: string): { depth: number; values: number } {
  const scanner = new JsonScanner();
  scanner.scan(json);
  return { depth: scanner.deepest, values: scanner.containers + scanner.commas };
}
