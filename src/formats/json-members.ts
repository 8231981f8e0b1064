// One JSON object, read a member at a time and in any order, so that it may be larger than memory.
import { StringDecoder } from "node:string_decoder";
import { errorMessage, InputError } from "../base/errors.js";
import { tryParseJson } from "../base/json.js";
import type { Call } from "../base/progress.js";
import { countLineFeeds } from "./decode.js";
import { explainReadFailure, parsePythonJson } from "./files.js";
import { type JsonFault, splitJson } from "./json-scanner.js";
import { readJsonArray } from "./rows/json.js";
import type { RawRow } from "./rows/row.js";
import { checkJsonShape, checkRecordLength } from "./text-limits.js";
import { openUtf8, type ReadBytes } from "./utf8-file.js";

/** Where a member's value lies, in bytes of UTF-8. */
export interface Member {
  key: string;
  start: number;
  end: number;
  line: number;
}

interface JsonMembers {
  /** In the file's order. No key repeats. */
  members: Member[];
  values(members: readonly Member[]): AsyncIterable<[Member, unknown]>;
  /** The objects of a list, which may be far longer than one value. None if the member is not a list. */
  rows(member: Member): AsyncIterable<RawRow>;
}

const CHUNK = 2 ** 20;
const LARGEST_HELD = 2 ** 25;
const MEND = "Check that the file was copied whole, and is the one you meant.";
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
const LONGEST_KEY = 2 ** 16;
const KEY = /^[ \t\r\n]*("(?:[^"\\]|\\.)*")[ \t\r\n]*:/;
const FAULTS: Record<JsonFault, string> = {
  empty: "the file is empty",
  "wrong opening": "expected one JSON object, {...}",
  "cut short": "not valid JSON: the file ends before its object does",
  "trailing text": "not valid JSON: more text follows the object",
};

export async function openJsonMembers(file: string, call: Call = {}, largestHeld = LARGEST_HELD): Promise<JsonMembers> {
  try {
    const read = await openUtf8(file, call, largestHeld);
    return {
      members: await findMembers(read, file, call),
      values: (members) => readValues(read, members, file, call),
      rows: (member) => readList(read, member, file, call),
    };
  } catch (error) {
    throw explainReadFailure(error, file);
  }
}

/** The value of one member, or undefined if there is none. */
export async function memberValue(object: JsonMembers, name: string): Promise<unknown> {
  for await (const [, value] of object.values(object.members.filter(({ key }) => key === name))) return value;
  return undefined;
}

async function* chunksOf(read: ReadBytes, start: number, end: number, call: Call): AsyncIterable<Buffer> {
  for (let offset = start; offset < end; offset += CHUNK) {
    call.signal?.throwIfAborted();
    const chunk = await read(offset, Math.min(CHUNK, end - offset));
    if (chunk.length === 0) return;
    yield chunk;
  }
}

async function findMembers(read: ReadBytes, file: string, call: Call): Promise<Member[]> {
  // In Latin-1 a character is a byte, so offsets in the text are offsets in the file.
  async function* bytes(): AsyncIterable<string> {
    let offset = 0;
    for await (const chunk of chunksOf(read, 0, Infinity, call)) {
      const piece = chunk.toString("latin1");
      yield offset === 0 ? piece.replace(BYTE_ORDER_MARK, "   ") : piece;
      offset += CHUNK;
    }
  }
  const holdKey = (held: string, part: string): string => held + part.slice(0, LONGEST_KEY - held.length);
  const fail = (fault: JsonFault, line: number): InputError => new InputError(FAULTS[fault], MEND, { file, line });
  const members = new Map<string, Member>();
  for await (const item of splitJson(bytes(), "{}", holdKey, fail)) {
    if (item.isLast && members.size === 0 && item.text.trim() === "") continue;
    const [opening = /^\s*/.exec(item.text)![0], quoted = ""] = KEY.exec(item.text) ?? [];
    const key = tryParseJson(Buffer.from(quoted, "latin1").toString());
    const at = { file, line: item.line + countLineFeeds(opening) };
    if (typeof key !== "string")
      throw new InputError("not valid JSON: expected a key in double quotes, then a colon", MEND, at);
    if (members.has(key)) throw new InputError(`the key "${key}" occurs twice`, "Remove one of them.", at);
    members.set(key, { key, start: item.start + opening.length, end: item.end, line: at.line });
  }
  return [...members.values()];
}

async function* readList(read: ReadBytes, { start, end }: Member, file: string, call: Call): AsyncIterable<RawRow> {
  async function* text(): AsyncIterable<string> {
    const decoder = new StringDecoder("utf8");
    for await (const chunk of chunksOf(read, start, end, call)) yield decoder.write(chunk);
  }
  const opening = await read(start, Math.min(CHUNK, end - start));
  if (!opening.toString().trimStart().startsWith("[")) return;
  for await (const row of readJsonArray(text(), file, parsePythonJson)) {
    if (row.fault) throw row.fault;
    yield row;
  }
}

async function* readValues(
  read: ReadBytes,
  members: readonly Member[],
  file: string,
  call: Call,
): AsyncIterable<[Member, unknown]> {
  let [window, windowStart]: [Buffer, number] = [Buffer.alloc(0), 0];
  for (const [index, member] of members.entries()) {
    call.signal?.throwIfAborted();
    const { start, end } = member;
    checkRecordLength(end - start, { file, line: member.line });
    if (start < windowStart || end > windowStart + window.length) {
      // Reading ahead pays only while the members are wanted in the file's order.
      const nextStart = members[index + 1]?.start ?? 0;
      const size = Math.max(end - start, nextStart > start && nextStart < start + CHUNK ? CHUNK : 0);
      [window, windowStart] = [await read(start, size), start];
    }
    yield [member, parseValue(window.toString("utf8", start - windowStart, end - windowStart), member, file)];
  }
}

function parseValue(json: string, { key, line }: Member, file: string): unknown {
  checkJsonShape(json, { file, line });
  try {
    return parsePythonJson(json);
  } catch (error) {
    const position = Number(/position (\d+)/.exec(errorMessage(error))?.[1] ?? 0);
    const at = { file, line: line + countLineFeeds(json.slice(0, position)) };
    throw new InputError(`"${key}" is not valid JSON (${errorMessage(error).replace(/\s+/g, " ")})`, MEND, at);
  }
}
