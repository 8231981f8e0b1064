// One JSON object, read a member at a time and in any order, so that it may be larger than memory.
import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { errorMessage, InputError } from "../base/errors.js";
import type { Call } from "../base/progress.js";
import { decodeText } from "./decode.js";
import { explainReadFailure, parsePythonJson, refuseLfsPointer } from "./files.js";
import { peek } from "./peek.js";

/** Where a member's value lies, in bytes. */
export interface Member {
  key: string;
  start: number;
  end: number;
  line: number;
}

export interface JsonMembers {
  /** In the file's order. No key repeats. */
  members: Member[];
  values(members: readonly Member[]): AsyncIterable<[Member, unknown]>;
}

const CHUNK = 2 ** 20;
/** A file up to this size is held in memory, and may be in any encoding. A larger one must be UTF-8. */
const LARGEST_HELD = 2 ** 25;
const MEND = "Check that the file was copied whole, and is the one you meant.";

export async function openJsonMembers(file: string, call: Call = {}, largestHeld = LARGEST_HELD): Promise<JsonMembers> {
  try {
    const found = await stat(file);
    const held = found.isFile() && found.size > largestHeld ? undefined : await readAsUtf8(file, call);
    const scanner = new MemberScanner(file);
    for await (const chunk of held ? [held] : createReadStream(file, { highWaterMark: CHUNK })) {
      call.signal?.throwIfAborted();
      scanner.scan(chunk as Buffer);
    }
    return { members: scanner.finish(), values: (members) => readValues(file, held, members, call) };
  } catch (error) {
    throw explainReadFailure(error, file);
  }
}

/** The value of one member, or undefined if there is none. */
export async function memberValue(object: JsonMembers, name: string): Promise<unknown> {
  for await (const [, value] of object.values(object.members.filter(({ key }) => key === name))) return value;
  return undefined;
}

async function readAsUtf8(file: string, call: Call): Promise<Buffer> {
  const { head, all } = await peek<Buffer>(createReadStream(file), (chunks) => chunks.length > 0);
  const opening = Buffer.concat(head);
  refuseLfsPointer(opening.toString("latin1", 0, 64), file);
  const pieces: Buffer[] = [];
  for await (const piece of decodeText(all, opening, file, call)) pieces.push(Buffer.from(piece));
  return Buffer.concat(pieces);
}

async function* readValues(
  file: string,
  held: Buffer | undefined,
  members: readonly Member[],
  call: Call,
): AsyncIterable<[Member, unknown]> {
  await using handle = held ? undefined : await open(file);
  let [window, windowStart] = [held ?? Buffer.alloc(0), 0];
  for (const [index, member] of members.entries()) {
    call.signal?.throwIfAborted();
    const { start, end } = member;
    if (handle && (start < windowStart || end > windowStart + window.length)) {
      // Reading ahead pays only while the members are wanted in the file's order.
      const nextStart = members[index + 1]?.start ?? 0;
      const size = Math.max(end - start, nextStart > start && nextStart < start + CHUNK ? CHUNK : 0);
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(size), 0, size, start);
      [window, windowStart] = [buffer.subarray(0, bytesRead), start];
    }
    yield [member, parseValue(window.subarray(start - windowStart, end - windowStart), member, file)];
  }
}

function parseValue(bytes: Buffer, { key, line }: Member, file: string): unknown {
  if (!isUtf8(bytes)) throw new InputError(`"${key}" is not UTF-8`, "Save the file as UTF-8.", { file, line });
  try {
    return parsePythonJson(bytes.toString());
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw explainReadFailure(error, file);
    const position = Number(/position (\d+)/.exec(error.message)?.[1] ?? 0);
    const at = { file, line: line + bytes.toString().slice(0, position).split("\n").length - 1 };
    throw new InputError(`"${key}" is not valid JSON (${errorMessage(error).replace(/\s+/g, " ")})`, MEND, at);
  }
}

const code = (character: string): number => character.charCodeAt(0);
const [QUOTE, BACKSLASH, COMMA, COLON, LINE_FEED] = ['"', "\\", ",", ":", "\n"].map(code);
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = ["{", "}", "[", "]"].map(code);
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const LONGEST_KEY = 2 ** 16;

/** Follows strings and brackets only. `JSON.parse` checks the rest, when a value is read. */
class MemberScanner {
  private readonly members = new Map<string, Member>();
  private state: "before" | "key" | "value" | "after" = "before";
  private offset = 0;
  private line = 1;
  private depth = 0;
  private inString = false;
  private escaped = false;
  private keyBytes: number[] = [];
  private member: Member | undefined;

  constructor(private readonly file: string) {}

  scan(bytes: Buffer): void {
    for (let index = 0; index < bytes.length; index++) {
      if (this.state === "value") index = this.skipValue(bytes, index);
      else this.readFrame(bytes[index]!, this.offset + index);
    }
    this.offset += bytes.length;
  }

  finish(): Member[] {
    if (this.state === "before") throw this.fault("the file is empty");
    if (this.state !== "after") throw this.fault("not valid JSON: the file ends before its object does");
    return [...this.members.values()];
  }

  /** Returns the place of the mark that ends the value, or the end of the chunk. Nearly every byte passes here. */
  private skipValue(bytes: Buffer, from: number): number {
    let { depth, inString, line } = this;
    let index = from + Number(this.escaped);
    for (; index < bytes.length; index++) {
      const byte = bytes[index];
      if (inString) {
        if (byte === QUOTE) inString = false;
        else if (byte === BACKSLASH) index++;
      } else if (byte === QUOTE) inString = true;
      else if (depth === 0 && (byte === COMMA || byte === CLOSE_OBJECT)) break;
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) depth--;
      else if (byte === LINE_FEED) line++;
    }
    [this.depth, this.inString, this.line, this.escaped] = [depth, inString, line, index > bytes.length];
    if (index < bytes.length) {
      this.member!.end = this.offset + index;
      this.state = bytes[index] === COMMA ? "key" : "after";
    }
    return index;
  }

  /** One byte outside the values. */
  private readFrame(byte: number, place: number): void {
    if (byte === LINE_FEED) this.line++;
    if (!this.inString && (byte <= code(" ") || byte === BYTE_ORDER_MARK[place])) return;
    if (this.state === "after") throw this.fault("not valid JSON: more text follows the object");
    if (this.state === "before") {
      if (byte !== OPEN_OBJECT) throw this.fault("expected one JSON object, {...}");
      this.state = "key";
    } else if (!this.inString && byte === COLON) {
      this.startValue(place + 1);
    } else if (byte === CLOSE_OBJECT && this.keyBytes.length === 0 && this.members.size === 0) {
      this.state = "after";
    } else if ((this.inString || byte === QUOTE) && this.keyBytes.push(byte) < LONGEST_KEY) {
      if (byte === QUOTE && !this.escaped) this.inString = !this.inString;
      this.escaped = byte === BACKSLASH && !this.escaped;
    } else {
      throw this.fault("not valid JSON: expected a key in double quotes, then a colon");
    }
  }

  private startValue(start: number): void {
    let key: string;
    try {
      key = JSON.parse(Buffer.from(this.keyBytes.splice(0)).toString()) as string;
    } catch {
      throw this.fault("not valid JSON: expected a key in double quotes, then a colon");
    }
    if (this.members.has(key)) throw this.fault(`the key "${key}" occurs twice`, "Remove one of them.");
    this.members.set(key, (this.member = { key, start, end: start, line: this.line }));
    this.state = "value";
  }

  private fault(cause: string, remedy = MEND): InputError {
    return new InputError(cause, remedy, { file: this.file, line: this.line });
  }
}
