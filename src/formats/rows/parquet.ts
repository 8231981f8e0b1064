import { open } from "node:fs/promises";
import type { SchemaTree } from "hyparquet";
import { errorMessage, InputError } from "../../base/errors.js";
import type { RawRow } from "./row.js";
import { damaged } from "../torch/errors.js";

interface ParquetOptions {
  /** Fill in each record's `stored`. */
  stored?: boolean;
  onRows?: (done: number, total: number) => void;
}

/** Holds about a page of each column at a time. */
export async function* readParquet(file: string, { stored, onRows }: ParquetOptions = {}): AsyncIterable<RawRow> {
  const [parquet, { RowGroupReader }] = await Promise.all([import("hyparquet"), import("./parquet-pages.js")]);
  let rowsRead = 0;
  try {
    const bytes = await parquet.asyncBufferFromFile(file);
    // The search for geometry columns never ends in some damaged schemas.
    const metadata = await parquet.parquetMetadataAsync(bytes, { geoparquet: false });
    const holdsJson = ({ element, children }: SchemaTree): boolean =>
      element.converted_type === "JSON" ||
      ["JSON", "VARIANT"].includes(element.logical_type?.type ?? "") ||
      children.some(holdsJson);
    const schema = parquet.parquetSchema(metadata);
    const bare = parquet.parquetSchema({
      schema: metadata.schema.map((element) => ({ ...element, converted_type: undefined, logical_type: undefined })),
    });
    const [columns, jsonColumns] = [schema.children, schema.children.map(holdsJson)];
    await using handle = await open(file);
    const source = { file, handle, size: bytes.byteLength };
    for (const group of metadata.row_groups) {
      const reader = new RowGroupReader(source, group, schema, { utf8: true });
      const bareReader = stored ? new RowGroupReader(source, group, bare, { utf8: false }) : undefined;
      while (reader.rowsLeft > 0) {
        const [rows, bareRows] = [await reader.read(), await bareReader?.read()];
        for (const [index, values] of rows.entries()) {
          yield {
            entries: columns.map(({ element }, c) => [element.name, asInJson(values[c], jsonColumns[c]!)]),
            at: { file, row: ++rowsRead },
            ...(bareRows && { stored: columns.map((column, c) => ({ column, value: bareRows[index]![c] })) }),
          };
        }
        onRows?.(rowsRead, Number(metadata.num_rows));
      }
    }
    if (rowsRead < metadata.num_rows)
      throw damaged(file, `it has ${rowsRead} rows, and should have ${metadata.num_rows}`);
  } catch (error) {
    if (error instanceof InputError) throw error;
    const remedy = "Check that it is a whole file and not a pipe, or export it again.";
    const at = rowsRead > 0 ? { file, row: rowsRead + 1 } : { file };
    throw new InputError(`cannot read this Parquet file (${errorMessage(error)})`, remedy, at);
  }
}

/**
 * INT64 arrives as bigint. One that a double cannot hold stays so, and is refused where a number is needed.
 * A struct has the keys of every row, so its nulls stand for keys that this row lacks. Those in JSON are meant.
 */
function asInJson(value: unknown, keepsNulls: boolean): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map((item) => asInJson(item, keepsNulls));
  if (typeof value !== "object" || value?.constructor !== Object) return value;
  const members = Object.entries(value).filter(([, member]) => keepsNulls || (member ?? null) !== null);
  return Object.fromEntries(members.map(([key, member]) => [key, asInJson(member, keepsNulls)]));
}
