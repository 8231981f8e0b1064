// Written here because PyTorch wants tensor data aligned, which yazl cannot do.
import { roundUp } from "../../base/numbers.js";
import { temporaryPath, writeAtomically } from "../files.js";
import { DIRECTORY_ENTRY, END, LOCAL_HEADER, MAX_16, MAX_32 } from "./zip-layout.js";
import { ZIP64_END, ZIP64_EXTRA, ZIP64_LOCATOR } from "./zip-layout.js";
import { Blocks, extendCrc, Spool } from "./zip-spool.js";

/** PyTorch can map an aligned entry into memory. It pads with an extra field of this id, too. */
const ALIGNMENT = 64;
const PADDING_EXTRA = 0x4246;
const ZIP_VERSION = { plain: 20, zip64: 45 };
/** 1 January 1980 in MS-DOS form: equal content gives equal files. */
const DATE = 0x21;

export interface EntryToWrite {
  /** ASCII. */
  name: string;
  content: Uint8Array | Spool;
}

interface Placed {
  name: Buffer;
  size: number;
  crc: number;
  offset: number;
}

/** ZIP64's extra field for those of `numbers` that 32 bits cannot hold. */
function zip64Extra(numbers: number[]): Buffer {
  const wide = numbers.filter((value) => value >= MAX_32);
  if (wide.length === 0) return Buffer.alloc(0);
  const field = Buffer.alloc(4 + 8 * wide.length);
  field.writeUInt16LE(ZIP64_EXTRA, 0);
  field.writeUInt16LE(8 * wide.length, 2);
  wide.forEach((value, index) => field.writeBigUInt64LE(BigInt(value), 4 + 8 * index));
  return field;
}

function blank({ signature, length }: typeof END): Buffer {
  const record = Buffer.allocUnsafe(length).fill(0);
  record.writeUInt32LE(signature);
  return record;
}

/** The run of fields that a local header has at byte 4, and a directory entry at byte 6. */
function writeSharedFields(record: Buffer, at: number, entry: Placed, extraLength: number): void {
  record.writeUInt16LE(Math.max(entry.size, entry.offset) >= MAX_32 ? ZIP_VERSION.zip64 : ZIP_VERSION.plain, at);
  record.writeUInt16LE(DATE, at + 8);
  record.writeUInt32LE(entry.crc, at + 10);
  record.writeUInt32LE(Math.min(entry.size, MAX_32), at + 14);
  record.writeUInt32LE(Math.min(entry.size, MAX_32), at + 18);
  record.writeUInt16LE(entry.name.length, at + 22);
  record.writeUInt16LE(extraLength, at + 24);
}

function localHeader(entry: Placed): Buffer {
  const record = blank(LOCAL_HEADER);
  const wide = zip64Extra([entry.size, entry.size]);
  const unpadded = entry.offset + record.length + entry.name.length + wide.length;
  const padding = Buffer.alloc(roundUp(unpadded + 4, ALIGNMENT) - unpadded);
  padding.writeUInt16LE(PADDING_EXTRA, 0);
  padding.writeUInt16LE(padding.length - 4, 2);
  writeSharedFields(record, 4, entry, wide.length + padding.length);
  return Buffer.concat([record, entry.name, wide, padding]);
}

function directoryEntry(entry: Placed): Buffer {
  const record = blank(DIRECTORY_ENTRY);
  const wide = zip64Extra([entry.size, entry.size, entry.offset]);
  record.writeUInt16LE(ZIP_VERSION.zip64, 4);
  writeSharedFields(record, 6, entry, wide.length);
  record.writeUInt32LE(Math.min(entry.offset, MAX_32), 42);
  return Buffer.concat([record, entry.name, wide]);
}

/** Like PyTorch, this always writes the ZIP64 records. */
function endRecords(count: number, start: number, size: number): Buffer {
  const wide = blank(ZIP64_END);
  wide.writeBigUInt64LE(BigInt(wide.length - 12), 4);
  wide.writeUInt16LE(ZIP_VERSION.zip64, 12);
  wide.writeUInt16LE(ZIP_VERSION.zip64, 14);
  [count, count, size, start].forEach((value, index) => wide.writeBigUInt64LE(BigInt(value), 24 + 8 * index));

  const locator = blank(ZIP64_LOCATOR);
  locator.writeBigUInt64LE(BigInt(start + size), 8);
  locator.writeUInt32LE(1, 16); // The number of disks.

  const end = blank(END);
  end.writeUInt16LE(Math.min(count, MAX_16), 8);
  end.writeUInt16LE(Math.min(count, MAX_16), 10);
  end.writeUInt32LE(Math.min(size, MAX_32), 12);
  end.writeUInt32LE(Math.min(start, MAX_32), 16);
  return Buffer.concat([wide, locator, end]);
}

async function* archive(path: string, entries: AsyncIterable<EntryToWrite>): AsyncGenerator<Uint8Array> {
  await using directory = new Spool(temporaryPath(path));
  const blocks = new Blocks();
  let [offset, count] = [0, 0];
  for await (const { name, content } of entries) {
    const { size, crc } = content instanceof Spool ? content : { size: content.length, crc: extendCrc(0, content) };
    const entry = { name: Buffer.from(name), size, crc, offset };
    const header = localHeader(entry);
    blocks.add(header);
    for await (const piece of content instanceof Spool ? content.drain() : [content]) {
      blocks.add(piece);
      if (blocks.isFull) yield* blocks.take();
    }
    await directory.add(directoryEntry(entry));
    offset += header.length + size;
    count++;
  }
  yield* blocks.take();
  yield* directory.drain();
  yield endRecords(count, offset, directory.size);
}

/** Atomic, uncompressed, and in constant memory. */
export async function writeZip(path: string, entries: AsyncIterable<EntryToWrite>): Promise<void> {
  await writeAtomically(path, archive(path, entries));
}
