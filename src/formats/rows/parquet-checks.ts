// hyparquet trusts the sizes in a file, so that a damaged one can keep it in a loop or make it fill the heap.
import type { FileHandle } from "node:fs/promises";
import { crc32 } from "node:zlib";
import type { ColumnMetaData, RowGroup } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { sum } from "../../base/numbers.js";
import { checkHeap, isCount, readRange } from "../binary.js";
import { damaged, quoted, tooLarge } from "../torch/errors.js";

/** Well short of where an array ends the process. */
const MAX_COLUMN_VALUES = 10 ** 8;
/** The least that each takes in the heap. */
const BYTES = { row: 64, value: 8 };

type PageHeader = ReturnType<typeof parquetHeader>;

function hasPossibleSizes(page: PageHeader): boolean {
  const { uncompressed_page_size: size, dictionary_page_header: dictionary, data_page_header_v2: second } = page;
  const headers = [dictionary, page.data_page_header, second].filter((header) => header !== undefined);
  const numbers = [size, page.compressed_page_size, headers[0]?.num_values];
  if (second)
    numbers.push(second.num_nulls, second.definition_levels_byte_length, second.repetition_levels_byte_length);
  // A dictionary's values take at least a bit each.
  return headers.length === 1 && numbers.every(isCount) && (dictionary?.num_values ?? 0) <= 8 * size;
}

export interface ParquetSource {
  file: string;
  handle: FileHandle;
  size: number;
}

/** Statistics can make a header of any length, so more is read until it parses. */
async function readHeader({ file, handle }: ParquetSource, start: number, end: number): Promise<[PageHeader, number]> {
  for (let length = 1024; ; length *= 16) {
    const isAll = start + length >= end;
    const bytes = await readRange(handle, file, start, isAll ? end : start + length);
    const reader = { view: new DataView(bytes.buffer), offset: 0 };
    try {
      const header = parquetHeader(reader);
      if (isAll || reader.offset < length) return [header, start + reader.offset];
    } catch (error) {
      if (isAll) throw error;
    }
  }
}

/** A column's pages must fill it, pass their CRC check where they have one, and add up to what the footer says. */
export async function* checkedPages(
  source: ParquetSource,
  column: ColumnMetaData,
): AsyncGenerator<{ header: PageHeader; body: Uint8Array }, void> {
  const { file, handle, size } = source;
  const fault = (cause: string): Error =>
    damaged(file, `its column ${quoted(column.path_in_schema.join("."))} ${cause}`);
  let offset = Number(column.dictionary_page_offset || column.data_page_offset);
  const length = Number(column.total_compressed_size);
  const end = offset + length;
  if (!isCount(offset) || !isCount(length) || end > size) throw fault("lies outside it");
  let values = 0;
  while (offset < end - 1 && values < column.num_values) {
    const [header, start] = await readHeader(source, offset, end);
    offset = start + header.compressed_page_size;
    if (!hasPossibleSizes(header) || offset > end) throw fault("has a page of an impossible size");
    values += (header.data_page_header ?? header.data_page_header_v2)?.num_values ?? 0;
    if (values > column.num_values) break;
    checkHeap(file, "the values of one page would", header.uncompressed_page_size);
    const body = await readRange(handle, file, start, offset);
    if (header.crc !== undefined && crc32(body) !== header.crc >>> 0)
      throw fault("has a page that fails its CRC check");
    yield { header, body };
  }
  if (values !== Number(column.num_values)) throw fault(`has ${values} values, and should have ${column.num_values}`);
}

/** Goes by what the footer states. Gives the least memory that all of the group's rows would take. */
export function checkRowGroup(file: string, group: RowGroup): number {
  const rows = Number(group.num_rows);
  const columns = group.columns.flatMap((column) => column.meta_data ?? []);
  const counts = columns.map((column) => Number(column.num_values));
  if (!isCount(rows) || !counts.every((count) => count >= rows)) {
    throw damaged(file, "a row group has more rows than one of its columns has values");
  }
  if (counts.some((count) => count > MAX_COLUMN_VALUES)) {
    throw tooLarge(file, `a column has more than ${MAX_COLUMN_VALUES / 1e6} million values in one row group`);
  }
  const unpacked = sum(columns.map((column) => Number(column.total_uncompressed_size)));
  const bytes = unpacked + BYTES.row * rows + BYTES.value * sum(counts);
  checkHeap(file, `the ${rows} rows of one row group would`, bytes);
  return bytes;
}
