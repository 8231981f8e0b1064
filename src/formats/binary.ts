// What the readers of binary files share.
import type { FileHandle } from "node:fs/promises";
import { getHeapStatistics } from "node:v8";
import { MAX_BYTES_PER_CALL } from "./files.js";
import { damaged, tooLarge } from "./torch/errors.js";

/** PyTorch's own limit. */
const MAX_AXES = 64;
const MAX_HEAP_SHARE = 0.8;
/** V8's limit counts this too, but values that last cannot stay in it. */
const YOUNG_HEAP_BYTES = 48 * 2 ** 20;
/** Too little of a file to be the cause of a full heap. */
export const HARMLESS_BYTES = 2 ** 20;

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && Number(value) >= 0;

/** A number for each axis of a tensor, such as its shape. */
export const isCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_AXES && value.every(isCount);

/** The bytes from `start` up to `end`, in a buffer of their own, so that any typed array can view them. */
export const readRange = (file: FileHandle, path: string, start: number, end: number): Promise<Uint8Array> =>
  readInto(file, path, start, new Uint8Array(end - start));

export async function readInto(file: FileHandle, path: string, start: number, bytes: Uint8Array): Promise<Uint8Array> {
  for (let done = 0; done < bytes.length;) {
    const chunk = bytes.subarray(done, done + MAX_BYTES_PER_CALL);
    const { bytesRead } = await file.read(chunk, 0, chunk.length, start + done);
    if (bytesRead === 0) throw damaged(path, "it was truncated while it was being read");
    done += bytesRead;
  }
  return bytes;
}

/** A full heap would end the process with no word of the file. `what` is plural, and needs `bytesToCome` more. */
export function checkHeap(file: string, what: string, bytesToCome = 0): void {
  const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
  // Some of what is in use may be garbage, so it does not count against what is to come.
  if (Math.max(used, bytesToCome) < MAX_HEAP_SHARE * (limit - YOUNG_HEAP_BYTES)) return;
  throw tooLarge(file, `${what} fill Node's heap, which NODE_OPTIONS=--max-old-space-size=MB enlarges`);
}
