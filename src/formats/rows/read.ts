import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { errorCode, InputError } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { parseExactJson } from "../exact-json.js";
import { looksLikeHubName } from "../hub/names.js";
import { FieldNames, type NamingOptions } from "./field-names.js";
import { readJsonArray, readJsonLines } from "./json.js";
import { readParquet } from "./parquet.js";
import { peek } from "../peek.js";
import type { RawRow, Row } from "./row.js";
import { textOf, withSignature } from "../text-file.js";

export type { Row } from "./row.js";

export interface RowOptions extends Call, NamingOptions {
  /** The split of a hub data set whose name gives none. */
  defaultSplit?: "train" | "test";
  /** Progress is reported under this name. */
  task?: string;
}

interface RecordOptions extends RowOptions {
  /** A copy of the file, which is read in its place. */
  copy?: string;
  /** Give Parquet's records as they are stored too. */
  stored?: boolean;
}

const FORMATS = "JSON Lines, JSON, Parquet, CSV, TSV or .xlsx";
/** How much text may be read to tell the format. White space can go on for ever. */
const [SHORTEST_OPENING, LONGEST_OPENING] = [64, 2 ** 20];

/** The rows of a file or a hub data set, in order. The content decides the format. */
export async function* readRows(source: string, options: RowOptions = {}): AsyncIterable<Row> {
  const names = new FieldNames(options);
  for await (const raw of readRecords(source, names, options)) yield names.rename(raw);
  names.checkColumnsFound(source);
}

/** The records as they are written, those with a fault included. */
export async function* readRecords(source: string, names: FieldNames, options: RecordOptions): AsyncIterable<RawRow> {
  for (const file of await findFiles(source, options)) {
    try {
      for await (const raw of readFile(file, names, options)) {
        options.signal?.throwIfAborted();
        yield raw;
      }
    } catch (error) {
      throw explain(error, file);
    }
  }
}

async function findFiles(
  source: string,
  { signal, onProgress, defaultSplit = "train" }: RowOptions,
): Promise<string[]> {
  try {
    await stat(source);
    return [source];
  } catch (error) {
    if (!looksLikeHubName(source)) throw explain(error, source);
    const { resolveDataset } = await import("../hub/dataset.js");
    return resolveDataset(source, { signal, onProgress, defaultSplit });
  }
}

async function* readFile(file: string, names: FieldNames, call: RecordOptions): AsyncIterable<RawRow> {
  const { copy: path = file, task } = call;
  const { size } = await stat(path);
  const report = (done: number, total = size, unit = "bytes"): void => {
    if (task && total > 0) call.onProgress?.({ kind: "advance", task, done, total, unit });
  };
  const stream = createReadStream(path);
  async function* reported(): AsyncIterable<Buffer> {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      yield chunk;
      report(Math.min(stream.bytesRead, size));
    }
  }
  try {
    const stored = await withSignature(reported());
    if (stored.signature.startsWith("PAR1")) {
      yield* readParquet(path, { stored: call.stored, onRows: (done, total) => report(done, total, "rows") });
      return;
    }
    if (stored.signature.startsWith("PK\x03\x04")) {
      const { readWorkbook } = await import("./workbook.js");
      yield* readWorkbook(path, (name) => names.recognises(name), call);
      return;
    }
    const { head, all: text } = await peek(textOf(stored, file, call), showsFormat);
    const opening = head.join("").trimStart();
    // A table's title may open with a bracket too.
    const mayBeJson = !/\.[ct]sv(\.gz)?$/i.test(file) || /^(\[\s*)?\{\s*"/.test(opening);
    if (mayBeJson && opening.startsWith("[")) {
      yield* readJsonArray(text, file, parseRecord);
    } else if ((mayBeJson && opening.startsWith("{")) || /\.(jsonl?|ndjson)(\.gz)?$/i.test(file)) {
      yield* readJsonLines(text, file, parseRecord);
    } else {
      const { readTable } = await import("./table.js");
      yield* readTable(text, file, (name) => names.recognises(name), call);
    }
  } finally {
    stream.destroy();
  }
}

const HAS_ARGUMENTS = /"(?:arguments|input|parameters|args)"\s*:\s*\{/;

/** Only the arguments of a tool call need every digit of a long integer. */
const parseRecord = (json: string): unknown => (HAS_ARGUMENTS.test(json) ? parseExactJson(json) : JSON.parse(json));

function showsFormat(pieces: string[]): boolean {
  const length = sum(pieces.map((piece) => piece.length));
  return length >= LONGEST_OPENING || (length >= SHORTEST_OPENING && /\S/.test(pieces.at(-1)!));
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
  return error;
}
