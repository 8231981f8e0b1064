// Written here because pickleparser misreads large integers, and lets unknown classes pass.
import { type Dict, isDict, type Limits } from "./pickle-limits.js";
import { OP } from "./pickle-opcodes.js";
import { damaged, quoted, tooLarge, unsupported } from "./errors.js";

/** All that a `Map` can hold, and well short of where an array ends the process. */
const MAX_MEMO = 2 ** 24;
const MAX_ITEMS = 2 ** 26;

/** What the names in a pickle mean. Each method builds data or throws. */
export interface Vocabulary {
  global(name: string): unknown;
  call(callee: unknown, args: unknown[]): unknown;
  setState(target: unknown, state: unknown): void;
  persistent(id: unknown): unknown;
}

/** Little-endian two's complement. */
function longValue(bytes: Buffer): number | bigint {
  const unsigned = bytes.reduceRight((total, byte) => (total << 8n) | BigInt(byte), 0n);
  return narrow(BigInt.asIntN(8 * bytes.length, unsigned));
}

export function narrow(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Pickle's stack machine, for data alone. Tuples and sets become arrays, and dict keys become strings. */
export class Unpickler {
  /** Items of the top dict's list under `streamedKey` come here in place of that list. The caller empties it. */
  readonly streamed: unknown[] = [];
  private streamedList?: unknown[];
  private readonly stack: unknown[] = [];
  private readonly marks: number[] = [];
  private readonly memo = new Map<number, unknown>();
  private stopped = false;

  constructor(
    private readonly file: string,
    private readonly vocabulary: Vocabulary,
    private readonly limits: Limits,
    private readonly streamedKey?: string,
  ) {}

  result(): unknown {
    if (!this.stopped) throw damaged(this.file, "its pickle ends too soon");
    const [value] = this.stack;
    if (this.stack.length !== 1 || this.marks.length > 0) throw this.malformed();
    if (this.streamedList && (value as Dict)[this.streamedKey!] !== this.streamedList) {
      throw unsupported(this.file, `its list "${this.streamedKey}" is not at the top level`);
    }
    this.limits.check(value);
    return value;
  }

  execute(op: number, bytes: Buffer, start: number, end: number): void {
    if (this.stopped) return; // Python too ignores what follows.
    switch (op) {
      case OP.PROTO:
        if (bytes[start]! >= 2 && bytes[start]! <= 5) return;
        throw unsupported(this.file, `it uses pickle protocol ${bytes[start]}, and only 2 to 5 can be read`);
      case OP.FRAME:
        return;
      case OP.STOP:
        return void (this.stopped = true);
      case OP.MARK:
        if (this.marks.push(this.stack.length) > MAX_MEMO) throw this.malformed();
        return;
      case OP.POP:
        return void this.pop();
      case OP.POP_MARK:
        return void this.popToMark();
      case OP.APPEND:
        return this.append(this.popLast(1));
      case OP.APPENDS:
      case OP.ADDITEMS:
        return this.append(this.popToMark());
      case OP.SETITEM:
        return this.setItems(this.popLast(2));
      case OP.SETITEMS:
        return this.setItems(this.popToMark());
      case OP.BINPUT:
      case OP.LONG_BINPUT:
        return this.remember(bytes.readUIntLE(start, end - start));
      case OP.MEMOIZE:
        return this.remember(this.memo.size);
      case OP.BUILD: {
        const state = this.pop();
        return this.vocabulary.setState(this.top(), state);
      }
      default:
        if (this.stack.push(this.produce(op, bytes, start, end)) > MAX_ITEMS) throw this.tooManyValues();
    }
  }

  /** The opcodes that leave a new value on the stack. */
  private produce(op: number, bytes: Buffer, start: number, end: number): unknown {
    switch (op) {
      case OP.NONE:
        return null;
      case OP.NEWTRUE:
      case OP.NEWFALSE:
        return op === OP.NEWTRUE;
      case OP.BININT:
        return bytes.readInt32LE(start);
      case OP.BININT1:
      case OP.BININT2:
        return bytes.readUIntLE(start, end - start);
      case OP.LONG1:
        return longValue(bytes.subarray(start, end));
      case OP.BINFLOAT:
        return bytes.readDoubleBE(start);
      case OP.SHORT_BINUNICODE:
      case OP.BINUNICODE:
      case OP.BINUNICODE8:
        return bytes.toString("utf8", start, end);
      case OP.SHORT_BINBYTES:
      case OP.BINBYTES:
      case OP.BINBYTES8:
      case OP.BYTEARRAY8:
        return new Uint8Array(bytes.subarray(start, end));
      case OP.EMPTY_TUPLE:
      case OP.EMPTY_LIST:
      case OP.EMPTY_SET:
        return [];
      case OP.EMPTY_DICT:
        return Object.create(null);
      case OP.TUPLE:
      case OP.FROZENSET:
        return this.popToMark();
      case OP.TUPLE1:
      case OP.TUPLE2:
      case OP.TUPLE3:
        return this.popLast(op - OP.TUPLE1 + 1);
      case OP.BINGET:
      case OP.LONG_BINGET:
        return this.recall(bytes.readUIntLE(start, end - start));
      case OP.GLOBAL:
        return this.global(bytes.toString("utf8", start, end - 1).split("\n"));
      case OP.STACK_GLOBAL:
        return this.global(this.popLast(2));
      case OP.REDUCE:
        return this.call(this.popLast(2));
      case OP.BINPERSID:
        return this.vocabulary.persistent(this.pop());
      default:
        throw unsupported(this.file, `its pickle has the opcode 0x${op.toString(16)}, which plain data does not need`);
    }
  }

  private malformed(): Error {
    return damaged(this.file, "its pickle is malformed");
  }

  private tooManyValues(): Error {
    return tooLarge(this.file, "it has too many separate values");
  }

  /** The values below the last mark are out of reach until it is popped. */
  private need(count: number): void {
    if (this.stack.length - count < (this.marks.at(-1) ?? 0)) throw this.malformed();
  }

  private top(): unknown {
    this.need(1);
    return this.stack.at(-1);
  }

  private pop(): unknown {
    this.need(1);
    return this.stack.pop();
  }

  private popLast(count: number): unknown[] {
    this.need(count);
    return this.stack.splice(-count);
  }

  private popToMark(): unknown[] {
    const mark = this.marks.pop();
    if (mark === undefined) throw this.malformed();
    return this.stack.splice(mark);
  }

  private remember(index: number): void {
    if (this.memo.size === MAX_MEMO) throw this.tooManyValues();
    this.memo.set(index, this.top());
  }

  private recall(index: number): unknown {
    if (!this.memo.has(index)) throw this.malformed();
    return this.memo.get(index);
  }

  private global([module, name]: unknown[]): unknown {
    if (typeof module !== "string" || typeof name !== "string") throw this.malformed();
    return this.vocabulary.global(`${module}.${name}`);
  }

  private call([callee, args]: unknown[]): unknown {
    if (!Array.isArray(args)) throw this.malformed();
    const value = this.vocabulary.call(callee, args);
    if (value instanceof Uint8Array) this.limits.spend(value.length);
    return value;
  }

  /** While the top dict is filled, the stack holds it, perhaps a mark, and then its keys and values. */
  private isAtStreamedList(): boolean {
    const { stack, marks, streamedKey } = this;
    if (streamedKey === undefined || stack.at(-2) !== streamedKey || !isDict(stack[0])) return false;
    return marks.length === 0 ? stack.length === 3 : marks.length === 1 && marks[0] === 1 && stack.length % 2 === 1;
  }

  private append(items: unknown[]): void {
    const list = this.top();
    if (!Array.isArray(list)) throw this.malformed();
    if (this.isAtStreamedList()) this.streamedList ??= list;
    const target = list === this.streamedList ? this.streamed : list;
    if (target.length + items.length > MAX_ITEMS) throw this.tooManyValues();
    for (const item of items) target.push(item);
  }

  private setItems(items: unknown[]): void {
    const dict = this.top();
    if (!isDict(dict) || items.length % 2 !== 0) throw this.malformed();
    for (let i = 0; i < items.length; i += 2) {
      if (typeof items[i] === "object" && items[i] !== null) {
        throw unsupported(this.file, "a dict has a key that is neither a string nor a number");
      }
      const key = String(items[i]);
      if (key in dict) throw unsupported(this.file, `two keys of one dict read as ${quoted(key)}`);
      dict[key] = items[i + 1];
    }
  }
}
