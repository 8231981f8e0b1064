// A text file as UTF-8 bytes that can be read in any order, however it was saved.
import { createReadStream } from "node:fs";
import { type FileHandle, open, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Call } from "../base/progress.js";
import { isPlainUtf8 } from "./decode.js";
import { explainWriteFailure, temporaryPath, writeFully } from "./files.js";
import { readText } from "./text-file.js";

/** Gives fewer bytes than asked for only at the end. */
export type ReadBytes = (start: number, length: number) => Promise<Buffer>;

/** Readers have no close of their own, so a temporary copy lasts as long as its reader does. */
const copies = new FinalizationRegistry<FileHandle>((copy) => void copy.close().catch(() => {}));

/** Text up to `largestHeld` bytes is held in memory. More is read in place if it is UTF-8, or else from a copy. */
export async function openUtf8(file: string, call: Call, largestHeld: number): Promise<ReadBytes> {
  const found = await stat(file);
  const isLarge = found.isFile() && found.size > largestHeld;
  if (isLarge && (await isPlainUtf8(createReadStream(file, { highWaterMark: 2 ** 20, signal: call.signal })))) {
    return async (start, length) => {
      await using handle = await open(file);
      return await readFrom(handle, start, length);
    };
  }

  const pending: Buffer[] = [];
  let size = 0;
  let copy: FileHandle | undefined;
  try {
    for await (const piece of readText(file, call)) {
      pending.push(Buffer.from(piece));
      size += pending.at(-1)!.length;
      if (size <= largestHeld) continue;
      copy ??= await openNameless();
      for (const bytes of pending.splice(0)) await writeFully(copy, bytes);
    }
  } catch (error) {
    await copy?.close();
    throw explainWriteFailure(error, tmpdir());
  }
  const held = Buffer.concat(pending.splice(0));
  if (!copy) return (start, length) => Promise.resolve(held.subarray(start, start + length));
  const read: ReadBytes = (start, length) => readFrom(copy, start, length);
  copies.register(read, copy);
  return read;
}

/** Unlinked at once, so that not even a kill leaves it behind. */
async function openNameless(): Promise<FileHandle> {
  const path = temporaryPath(join(tmpdir(), "rewardtree"));
  const handle = await open(path, "wx+", 0o600);
  await rm(path);
  return handle;
}

async function readFrom(handle: FileHandle, start: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, start);
  return buffer.subarray(0, bytesRead);
}
