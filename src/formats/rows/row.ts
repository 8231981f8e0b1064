import type { SchemaTree } from "hyparquet";
import type { InputError, Place } from "../../base/errors.js";
import { isObject } from "../files.js";

/** One record of a data file. */
export interface Row {
  /** Values by field name. A null is left out. */
  fields: Record<string, unknown>;
  at: Place;
  /** True for CSV, TSV and Excel, where every value is text and only its field can say what it means. */
  untyped: boolean;
  /** Shared by the rows of one table. */
  numberStyle?: NumberStyle;
  onRead?: (field: string) => void;
}

/** What a table has shown so far of how it writes numbers. */
export interface NumberStyle {
  /** Spreadsheets separate cells by semicolons where the comma is the decimal mark. */
  semicolons: boolean;
  /** By field, or for the whole table under "", the first cell read with each decimal mark. */
  seen: Map<string, Partial<Record<"." | ",", string>>>;
}

/** A record as a format's reader finds it: names are as written, and may repeat. */
export interface RawRow {
  entries: [name: string, value: unknown][];
  at: Place;
  numberStyle?: NumberStyle;
  /** The record's own text, in JSON and JSON Lines. */
  json?: string;
  /** The record as Parquet stores it, if that was asked for. */
  stored?: StoredValue[];
  /** Why this record cannot be read. Those after it can. */
  fault?: InputError;
}

/** A value of a Parquet column, with no annotation applied: a group is an object, a repeated field a list, text is bytes. */
export interface StoredValue {
  column: SchemaTree;
  value: unknown;
}

/** What exports write where there is nothing. */
export function isEmptyValue(value: unknown): boolean {
  if (Array.isArray(value)) return value.every(isEmptyValue);
  return typeof value === "string"
    ? /^\s*(?:\[\s*\]\s*)?$/.test(value)
    : value === undefined || value === null || value === false;
}

/** A value as an error message shows it. */
export function describeValue(value: unknown): string {
  if (Array.isArray(value)) return value.length === 0 ? "an empty list" : "a list";
  if (isObject(value)) return "an object";
  if (typeof value === "string")
    return `the text ${JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}…` : value)}`;
  if (typeof value === "number" || typeof value === "bigint") return `the number ${value}`;
  return typeof value === "boolean" ? String(value) : "nothing";
}
