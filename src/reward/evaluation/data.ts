// Feedback to evaluate on, with the other columns that slices and benchmarks need.
import { InputError, type Place } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import type { PromptGroup, RowTrace } from "../../data/types.js";
import { exactJson } from "../../formats/exact-json.js";
import { isObject } from "../../formats/files.js";
import { columnMap, matchKey } from "../../formats/rows/field-names.js";
import { type FeedbackReading, readTracedFeedback } from "../feedback.js";

export interface EvaluationRow {
  at: Place;
  /** The columns that were asked for, as text. A blank one is left out. */
  cells: Map<string, string>;
  trace?: RowTrace;
}

export interface EvaluationData {
  name: string;
  groups: PromptGroup[];
  rows: EvaluationRow[];
  /** The number of `rows` that belong to no group here, since `withoutGroups` took theirs out. */
  rowsLeftOut?: number;
}

/** Pairs and ratings point into `rows`, so every row keeps its place. */
export function withoutGroups({ name, groups, rows }: EvaluationData, left: ReadonlySet<PromptGroup>): EvaluationData {
  const items = [...left].flatMap(({ pairs, ratings }) => [...pairs, ...ratings]);
  return {
    name,
    groups: groups.filter((group) => !left.has(group)),
    rows: rows.map((row) => (row.trace && left.has(row.trace.group) ? { ...row, trace: undefined } : row)),
    rowsLeftOut: new Set(items.flatMap((item) => item.rows!)).size,
  };
}

export async function readEvaluationData(
  name: string,
  options: FeedbackReading & { eosToken?: string; by?: string },
  columns: readonly string[],
  call: Call,
): Promise<EvaluationData> {
  const { by } = options;
  const mapped = Object.entries(columnMap(options.column));
  // A column that --column maps to a field goes by that field's name in a row.
  const fieldOf = (column: string): string =>
    mapped.find(([, theirs]) => matchKey(theirs) === matchKey(column))?.[0] ?? column;
  const wanted = [...columns, ...(by === undefined ? [] : [by])].map((column) => [column, fieldOf(column)] as const);
  const rows: EvaluationRow[] = [];
  const seen = new Set<string>();
  const { groups, traces } = await readTracedFeedback(name, "test", options, call, ({ fields, at }) => {
    if (seen.size < 30) for (const field of Object.keys(fields)) seen.add(field);
    const texts = wanted.map(([column, field]) => [column, asText(valueAt(fields, field))] as const);
    rows.push({ at, cells: new Map(texts.filter(([, text]) => text !== "")) });
  });
  if (by !== undefined && !rows.some(({ cells }) => cells.has(by)))
    throw new InputError(`--by ${by}: no row has a value there`, `Name one of: ${[...seen].join(", ")}.`, {
      file: name,
    });
  return { name, groups, rows: rows.map((row, index) => ({ ...row, trace: traces![index] })) };
}

/** A dot leads into an object, unless the whole is a column's name. */
function valueAt(fields: unknown, path: string): unknown {
  if (!isObject(fields)) return undefined;
  const own = (name: string): unknown => {
    const keys = Object.keys(fields);
    const key = keys.includes(name) ? name : keys.find((other) => matchKey(other) === matchKey(name));
    return key === undefined ? undefined : fields[key];
  };
  const dot = path.indexOf(".");
  return own(path) ?? (dot < 0 ? undefined : valueAt(own(path.slice(0, dot)), path.slice(dot + 1)));
}

function asText(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (value instanceof Date) return value.toISOString();
  return typeof value === "string" ? value.trim() : exactJson(value);
}
