import { isUtf8 } from "node:buffer";
import { InputError, type Place } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";

const SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").';
const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;

// These patterns read bytes as Latin-1 characters.
const UTF8_LETTER = /[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}/;
/** Bytes that Windows-1252 leaves undefined, or a run of accents such as only another alphabet gives. */
const NOT_WESTERN = /[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{5}|[\xa1-\xff]{4}/;

/** The text of a file in pieces, with no byte-order mark. `head` is the file's first bytes. */
export async function* decodeText(
  bytes: AsyncIterable<Buffer>,
  head: Buffer,
  file: string,
  call: Call,
): AsyncIterable<string> {
  const wide = utf16Order(head);
  const pieces = wholeCharacters(wide ? utf16ToUtf8(bytes, wide, file) : bytes);
  // ASCII reads alike in both encodings, so the first other byte decides. That takes one pass, even on a pipe.
  let encoding: "utf8" | "windows-1252" | undefined;
  let line = 1;
  let startsLine = true;
  for await (const piece of pieces) {
    const latin = piece.toString("latin1");
    const place = (index: number): Place => ({ file, line: line + countLineFeeds(latin.slice(0, index)) });
    if (latin.includes("\0")) {
      const remedy = "Give JSON Lines, JSON, Parquet, CSV or TSV; text must be UTF-8 or UTF-16.";
      throw new InputError("this is not text: it holds a zero byte", remedy, place(latin.indexOf("\0")));
    }
    const firstAccent = latin.search(/[\x80-\xff]/);
    if (firstAccent < 0) {
      yield latin;
    } else if (encoding !== "windows-1252" && isUtf8(piece)) {
      encoding = "utf8";
      // A mark after a line break comes from joining files.
      yield piece.toString("utf8").replace(startsLine ? /(^|[\r\n])\uFEFF+/g : /([\r\n])\uFEFF+/g, "$1");
    } else if (encoding === "utf8" || UTF8_LETTER.test(latin)) {
      const index = encoding === "windows-1252" ? latin.search(UTF8_LETTER) : firstInvalidLine(piece);
      throw new InputError(
        "the text is only partly UTF-8: it is damaged or mixes encodings",
        SAVE_AS_UTF8,
        place(index),
      );
    } else if (NOT_WESTERN.test(latin)) {
      const cause = "the encoding is not UTF-8, UTF-16 or Windows-1252";
      throw new InputError(cause, SAVE_AS_UTF8, place(latin.search(NOT_WESTERN)));
    } else {
      // Node's own decoder turns € and curly quotes into control codes.
      const text = (await import("iconv-lite")).default.decode(piece, "windows-1252");
      if (!encoding) {
        const sample = JSON.stringify(text.slice(Math.max(0, firstAccent - 12), firstAccent + 12));
        const reading = `line ${place(firstAccent).line} holds ${sample}`;
        warn(call, `${file} is not UTF-8. Read as Windows-1252, ${reading}. If that is wrong, save it as UTF-8.`);
      }
      encoding = "windows-1252";
      yield text;
    }
    line += countLineFeeds(latin);
    startsLine = latin.endsWith("\n");
  }
}

/** False for gzip, UTF-16 and Windows-1252. */
export async function isPlainUtf8(bytes: AsyncIterable<Buffer>): Promise<boolean> {
  for await (const piece of wholeCharacters(bytes)) if (!isUtf8(piece) || piece.includes(0)) return false;
  return true;
}

export function countLineFeeds(text: string): number {
  let count = 0;
  for (let index = text.indexOf("\n"); index >= 0; index = text.indexOf("\n", index + 1)) count++;
  return count;
}

/** By the byte-order mark, or else by the zero bytes of two opening ASCII characters. */
function utf16Order([a, b, c, d]: Buffer): string | undefined {
  if ((a === 0xff && b === 0xfe) || (a && b === 0 && c && d === 0)) return "utf-16le";
  if ((a === 0xfe && b === 0xff) || (a === 0 && b && c === 0 && d)) return "utf-16be";
  return undefined;
}

async function* utf16ToUtf8(bytes: AsyncIterable<Buffer>, order: string, file: string): AsyncIterable<Buffer> {
  const decoder = new TextDecoder(order, { fatal: true });
  const convert = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw new InputError("the UTF-16 text is damaged or cut short", SAVE_AS_UTF8, { file });
    }
  };
  for await (const chunk of bytes) yield convert(chunk);
  yield convert();
}

/** Cuts after a line feed where there is one, and never inside a character or a line end. */
async function* wholeCharacters(bytes: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of bytes) {
    const joined = Buffer.concat([rest, chunk]);
    const end = joined.lastIndexOf(LINE_FEED) + 1 || cutInLine(joined);
    if (end > 0) yield joined.subarray(0, end);
    rest = joined.subarray(end);
  }
  if (rest.length > 0) yield rest;
}

/** Near the end, before the first byte of a character. Nothing is held back for long, so memory stays bounded. */
function cutInLine(bytes: Buffer): number {
  const isInside = (index: number): boolean => (bytes[index]! & 0xc0) === 0x80 || bytes[index - 1] === CARRIAGE_RETURN;
  const earliest = Math.max(0, bytes.length - 1024);
  let end = Math.max(0, bytes.length - 1);
  while (end > earliest && isInside(end)) end--;
  return end;
}

function firstInvalidLine(piece: Buffer): number {
  for (let start = 0; ;) {
    const end = piece.indexOf(LINE_FEED, start) + 1;
    if (end === 0 || !isUtf8(piece.subarray(start, end))) return start;
    start = end;
  }
}
