import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { errorCode, errorMessage, InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { decodeText } from "./decode.js";
import { FieldNames, type NamingOptions } from "./field-names.js";
import { readJsonArray } from "./json-array.js";
import { readJsonLines } from "./jsonl.js";
import { readParquet } from "./parquet.js";
import { peek } from "./peek.js";
import type { RawRow, Row } from "./row.js";

export type { Row } from "./row.js";

export interface RowOptions extends Call, NamingOptions {
  /** The split of a hub data set whose name gives none. */
  defaultSplit?: "train" | "test";
}

const FORMATS = "JSON Lines, JSON, Parquet, CSV or TSV";
const SIGNATURE_LENGTH = 64;

/** Files that are often mistaken for data, by their first bytes. */
const OTHER_FORMATS: [signature: string, cause: string, remedy: string][] = [
  ["PK\x03\x04", "this is a zip archive or an Excel workbook", 'Unpack it, or save the sheet as "CSV UTF-8".'],
  ["\xd0\xcf\x11\xe0", "this is an Excel workbook", 'Save the sheet as "CSV UTF-8".'],
  ["\x28\xb5\x2f\xfd", "this file is compressed with Zstandard", "Unpack it with `zstd -d`; gzip is read directly."],
  ["\xfd7zXZ", "this file is compressed with xz", "Unpack it with `xz -d`; gzip is read directly."],
  ["ARROW1", "this is an Arrow file", "Export it as Parquet."],
  ["\xff\xff\xff\xff", "this is an Arrow file", "Export it as Parquet."],
  ["PAR1", "this is a Parquet file inside gzip", "Unpack it with `gunzip`."],
  ["version https://git-lfs", "this is a Git LFS pointer, not the data", "Fetch the data with `git lfs pull`."],
];

/** The rows of a file or a hub data set, in order. The content decides the format. */
export async function* readRows(source: string, options: RowOptions = {}): AsyncIterable<Row> {
  const names = new FieldNames(options);
  for (const file of await findFiles(source, options)) {
    try {
      for await (const raw of readFile(file, names, options)) {
        options.signal?.throwIfAborted();
        yield names.rename(raw);
      }
    } catch (error) {
      throw explain(error, file);
    }
  }
  names.checkColumnsFound(source);
}

async function findFiles(
  source: string,
  { signal, onProgress, defaultSplit = "train" }: RowOptions,
): Promise<string[]> {
  try {
    await stat(source);
    return [source];
  } catch (error) {
    const hub = await import("./hub.js");
    if (!hub.looksLikeHubName(source)) throw explain(error, source);
    return hub.resolveDataset(source, { signal, onProgress, defaultSplit });
  }
}

async function* readFile(file: string, names: FieldNames, call: Call): AsyncIterable<RawRow> {
  const stream = createReadStream(file);
  try {
    let { signature, bytes } = await withSignature(stream);
    if (signature.startsWith("PAR1")) {
      yield* readParquet(file);
      return;
    }
    if (signature.startsWith("\x1f\x8b")) {
      // A failure reaches the reader through the last stream, so the callback has nothing to do.
      ({ signature, bytes } = await withSignature(pipeline(Readable.from(bytes), createGunzip(), () => {})));
    }
    const other = OTHER_FORMATS.find(([start]) => signature.startsWith(start));
    if (other) throw new InputError(other[1], other[2], { file });

    const decoded = decodeText(bytes, Buffer.from(signature, "latin1"), file, call);
    const { head, all: text } = await peek(decoded, (pieces) => /\S/.test(pieces.at(-1) ?? ""));
    const opening = head.join("").trimStart();
    const isNamedTable = /\.[ct]sv(\.gz)?$/i.test(file);
    if (/^\[\s*\{\s*"/.test(opening) || (opening.startsWith("[") && !isNamedTable)) {
      yield* readJsonArray(text, file);
    } else if (opening.startsWith("{") || /\.(jsonl?|ndjson)(\.gz)?$/i.test(file)) {
      yield* readJsonLines(text, file);
    } else {
      const { readTable } = await import("./table.js");
      yield* readTable(text, file, (name) => names.recognises(name), call);
    }
  } finally {
    stream.destroy();
  }
}

async function withSignature(
  stream: AsyncIterable<Buffer>,
): Promise<{ signature: string; bytes: AsyncIterable<Buffer> }> {
  const { head, all } = await peek(stream, (chunks) => sum(chunks.map((chunk) => chunk.length)) >= SIGNATURE_LENGTH);
  return { signature: Buffer.concat(head).toString("latin1", 0, SIGNATURE_LENGTH), bytes: all };
}

function explain(error: unknown, file: string): unknown {
  const code = errorCode(error) ?? "";
  const fault = (cause: string, remedy: string): InputError => new InputError(cause, remedy, { file });
  if (["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP"].includes(code)) {
    return fault("no such file", `Give the path of a ${FORMATS} file, or a hub data set as OWNER/NAME.`);
  }
  if (code === "EISDIR") return fault("this is a folder", `Name one ${FORMATS} file in it.`);
  if (code === "EACCES" || code === "EPERM")
    return fault("no permission to read this file", "Check its owner and mode.");
  if (code.startsWith("Z_")) return fault(`damaged gzip data (${errorMessage(error)})`, "Copy or download it again.");
  return error;
}
