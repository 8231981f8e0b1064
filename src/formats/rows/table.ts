import { parse } from "csv-parse";
import { describePlace, errorCode, errorMessage, InputError, type Place } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import { type Call, note, warn } from "../../base/progress.js";
import { countLineFeeds } from "../decode.js";
import { peek } from "../peek.js";
import { marksGuards, unguarded } from "./formula-guard.js";
import type { NumberStyle, RawRow } from "./row.js";
import { findLayout, isFilled, type TableLayout } from "./table-layout.js";
import { type TableRecord, withoutTotals } from "./table-totals.js";
import { checkRecordLength, checkValueCount, overLimit } from "../text-limits.js";

const QUOTE_CELLS = 'Put double quotes around a cell that holds a separator, a line break or a quote; write " as "".';
const HEAD_LENGTH = 32_768;
/** As in Excel. */
const MOST_COLUMNS = 16_384;

type Records = AsyncIterable<TableRecord> | Iterable<TableRecord>;

/** CSV and TSV. `recognises` tells a column name that the caller reads, which marks the header. */
export async function* readTable(
  text: AsyncIterable<string>,
  file: string,
  recognises: (name: string) => boolean,
  call: Call,
): AsyncIterable<RawRow> {
  const { head, all } = await peek(text, (pieces) => sum(pieces.map((p) => p.length)) >= HEAD_LENGTH);
  const opening = head.join("").slice(0, HEAD_LENGTH);
  const layout = findLayout(opening, recognises);
  if (opening.split("\n", layout.skip).some(isFilled)) {
    note(call, `${file}: the header is on line ${layout.skip + 1}; the text above it is skipped.`);
  }

  const records = splitRecords(all, layout, file);
  yield* tableRows(marksGuards(opening) ? withoutGuards(records) : records, layout.delimiter === ";", call);
}

async function* withoutGuards(records: AsyncIterable<TableRecord>): AsyncIterable<TableRecord> {
  for await (const { cells, at } of records) yield { cells: cells.map(unguarded), at };
}

/** The first record that holds anything is the header. */
export async function* tableRows(records: Records, semicolons: boolean, call: Call): AsyncIterable<RawRow> {
  const numberStyle: NumberStyle = { semicolons, seen: new Map() };
  const names: string[] = [];
  let warned = false;
  for await (const { cells, at } of withoutTotals(belowHeader(records, names), call)) {
    const shape = `this row has ${cells.length} cells and the header names ${names.length}`;
    if (cells.slice(names.length).some(isFilled)) {
      const fault = new InputError(shape, at.row ? "Give each column a name in the header." : QUOTE_CELLS, at);
      yield { entries: cells.map((cell, column) => [names[column] ?? "", cell]), at, numberStyle, fault };
      continue;
    }
    // The first short row still shows every name, for --column to be checked against.
    const named = warned ? names.slice(0, cells.length) : names;
    if (cells.length < names.length && !warned) {
      warn(call, `${describePlace(at)}: ${shape}. The last columns of short rows count as absent.`);
      warned = true;
    }
    yield { entries: named.map((name, column) => [name, cells[column]]), at, numberStyle };
  }
}

/** The records that hold data. The header's names are put in `names`. */
async function* belowHeader(records: Records, names: string[]): AsyncIterable<TableRecord> {
  const fences: TableRecord[] = [];
  for await (const record of records) {
    const { cells, at } = record;
    const width = cells.findLastIndex(isFilled) + 1;
    if (width === 0) continue;
    // A table copied from Markdown ends in a fence. Amid a single column, it is data.
    if (width === 1 && cells[0]!.trim() === "```") {
      if (names.length === 1) yield* fences.splice(0, 1, record);
      continue;
    }
    if (fences.length > 0) yield* fences.splice(0);
    if (width > MOST_COLUMNS) throw overLimit("this row is wider than", MOST_COLUMNS, "columns", at);
    if (names.length === 0) names.push(...cells.slice(0, width).map((name) => name.trim()));
    // This also skips a header repeated by joining files.
    if (!names.every((name, column) => cells[column]?.trim() === name)) yield record;
  }
}

async function* splitRecords(
  text: AsyncIterable<string>,
  layout: TableLayout,
  file: string,
): AsyncIterable<TableRecord> {
  const { delimiter, padded } = layout;
  let line = layout.skip + 1;
  const ready: TableRecord[] = [];
  const parser = parse({
    delimiter,
    record_delimiter: "\n",
    trim: padded,
    relax_quotes: true,
    relax_column_count: true,
    raw: true,
    // Records are taken here because a stream drops those it has buffered when a later one fails.
    on_record: (parsed) => {
      const { record: cells, raw } = parsed as unknown as { record: string[]; raw: string };
      const at = { file, line };
      checkRecordLength(raw.length, at);
      // A stray opening quote would swallow the cells and rows up to the next quote.
      const spanning = cells.filter((cell) => cell.includes("\n") || cell.includes(delimiter));
      let searched = 0;
      for (const cell of spanning) {
        searched = raw.indexOf(`"${cell.replaceAll('"', '""')}"`, searched) + 1;
        if (searched === 0) throw unclosedQuote(at);
      }
      ready.push({ cells, at });
      line += 1 + sum(spanning.map(countLineFeeds));
      return null;
    },
  });
  parser.on("error", () => {}); // The callbacks below receive it.

  async function* feed(piece?: string): AsyncIterable<TableRecord> {
    const error = await new Promise<unknown>((done) =>
      piece === undefined ? parser.end(done) : parser.write(piece, done),
    );
    yield* ready.splice(0);
    if (!error) return;
    if (error instanceof InputError) throw error;
    if (errorCode(error) === "CSV_QUOTE_NOT_CLOSED") throw unclosedQuote({ file, line });
    throw new InputError(`not valid CSV (${errorMessage(error)})`, QUOTE_CELLS, { file, line });
  }

  let skip = layout.skip;
  // What the parser holds of a record that has not ended.
  let [length, separators] = [0, 0];
  for await (let piece of text) {
    for (; skip > 0 && piece.includes("\n"); skip--) piece = piece.slice(piece.indexOf("\n") + 1);
    if (skip > 0) continue;
    const lineBefore = line;
    yield* feed(piece);
    [length, separators] =
      line > lineBefore ? [0, 0] : [length + piece.length, separators + piece.split(delimiter).length - 1];
    checkRecordLength(length, { file, line });
    checkValueCount(separators, { file, line });
  }
  yield* feed();
}

function unclosedQuote(at: Place): InputError {
  return new InputError("a cell opens with a double quote and does not end with one", QUOTE_CELLS, at);
}
