import { parse } from "csv-parse";
import { errorCode, errorMessage, InputError, type Place } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import { type Call, note, warn } from "../base/progress.js";
import { countLineFeeds } from "./decode.js";
import { peek } from "./peek.js";
import type { NumberStyle, RawRow } from "./row.js";
import { findLayout, isFilled, type TableLayout } from "./table-layout.js";

const QUOTE_CELLS = 'Put double quotes around a cell that holds a separator, a line break or a quote; write " as "".';
const HEAD_LENGTH = 32_768;

/** CSV and TSV. `recognises` tells a column name that the caller reads, which marks the header. */
export async function* readTable(
  text: AsyncIterable<string>,
  file: string,
  recognises: (name: string) => boolean,
  call: Call,
): AsyncIterable<RawRow> {
  const { head, all } = await peek(withLineFeeds(text), (pieces) => sum(pieces.map((p) => p.length)) >= HEAD_LENGTH);
  const opening = head.join("").slice(0, HEAD_LENGTH);
  const layout = findLayout(opening, recognises);
  if (opening.split("\n", layout.skip).some(isFilled)) {
    note(call, `${file}: the header is on line ${layout.skip + 1}; the text above it is skipped.`);
  }

  const numberStyle: NumberStyle = { semicolons: layout.delimiter === ";", seen: new Map() };
  let header: string[] | undefined;
  let warned = false;
  for await (const { cells, at } of splitRecords(all, layout, file)) {
    if (!cells.some(isFilled)) continue;
    const names = (header ??= cells.slice(0, cells.findLastIndex(isFilled) + 1).map((name) => name.trim()));
    // This also skips a header repeated by joining files.
    if (names.every((name, column) => cells[column]?.trim() === name)) continue;

    const shape = `this row has ${cells.length} cells and the header names ${names.length}`;
    if (cells.slice(names.length).some(isFilled)) throw new InputError(shape, QUOTE_CELLS, at);
    if (cells.length < names.length && !warned) {
      warn(call, `${file}, line ${at.line}: ${shape}. The last columns of short rows count as absent.`);
      warned = true;
    }
    const entries = names.map((name, column): [string, unknown] => [name, cells[column]]);
    yield { entries: entries.filter(([name]) => name !== ""), at, numberStyle };
  }
}

/** CRLF becomes LF, inside cells too. So does a lone CR if it ends the first line, as in old Mac exports. */
async function* withLineFeeds(text: AsyncIterable<string>): AsyncIterable<string> {
  let lineEnd: RegExp | undefined;
  for await (const piece of text) {
    lineEnd ??= /^[^\r\n]*\r+[^\r\n]/.test(piece) ? /\r\n?/g : /\r?\r\n/g;
    yield piece.replace(lineEnd, "\n");
  }
}

interface TableRecord {
  cells: string[];
  at: Place;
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
      // A stray opening quote would swallow the cells and rows up to the next quote.
      const spanning = cells.filter((cell) => cell.includes("\n") || cell.includes(delimiter));
      if (spanning.some((cell) => !raw.includes(`"${cell.replaceAll('"', '""')}"`))) throw unclosedQuote(at);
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
  for await (let piece of text) {
    for (; skip > 0 && piece.includes("\n"); skip--) piece = piece.slice(piece.indexOf("\n") + 1);
    yield* feed(piece);
  }
  yield* feed();
}

function unclosedQuote(at: Place): InputError {
  return new InputError("a cell opens with a double quote and does not end with one", QUOTE_CELLS, at);
}
