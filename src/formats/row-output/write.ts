import { extname } from "node:path";
import { InputError } from "../../base/errors.js";
import { jsonOfCells, type Table } from "./cells.js";
import { csvLines } from "./csv.js";

export type RowFormat = "jsonl" | "csv" | "parquet";

const FORMATS: Record<string, RowFormat> = {
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".csv": "csv",
  ".parquet": "parquet",
};
const CHUNK_LENGTH = 2 ** 18;

export function rowFormatOf(file: string): RowFormat {
  const format = FORMATS[extname(file).toLowerCase()];
  if (format) return format;
  throw new InputError("this name does not say which format to write", "End it in .jsonl, .csv or .parquet.", { file });
}

/** The bytes of a file of these rows. They follow from the rows alone. */
export async function* encodeRows(table: Table, format: RowFormat): AsyncIterable<Uint8Array> {
  if (format === "parquet") {
    yield* (await import("./parquet.js")).parquetBytes(table);
    return;
  }
  let chunk = "";
  for await (const line of format === "csv" ? csvLines(table) : jsonLines(table)) {
    if ((chunk += line).length < CHUNK_LENGTH) continue;
    yield Buffer.from(chunk);
    chunk = "";
  }
  yield Buffer.from(chunk);
}

async function* jsonLines(table: Table): AsyncIterable<string> {
  for await (const cells of table.rows()) yield `${jsonOfCells(cells)}\n`;
}
