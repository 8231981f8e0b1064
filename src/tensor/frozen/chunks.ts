// A stored matrix passes through a small buffer, so that loading takes no memory beside the weights themselves.

/** Values in a file. */
export interface StoredValues {
  type: "f32" | "f16" | "bf16";
  /** Fills `bytes`, from this many bytes into the values. */
  read(offset: number, bytes: Uint8Array): Promise<void>;
}

/** About what stays in a core's cache between reading and rounding. */
const CHUNK_BYTES = 2 ** 20;
/** The 8-bit kernel packs this many rows together. */
const ROWS_TOGETHER = 32;
const spareBuffers: Uint8Array[] = [];

/** `use` may not keep the bytes. */
export async function eachChunk(
  stored: StoredValues,
  [rows, width]: readonly [number, number],
  use: (bytes: Uint8Array, firstRow: number, rows: number) => unknown,
): Promise<void> {
  const rowBytes = width * (stored.type === "f32" ? 4 : 2);
  const size = ROWS_TOGETHER * Math.max(1, Math.floor(CHUNK_BYTES / rowBytes / ROWS_TOGETHER));
  const spare = spareBuffers.pop();
  const buffer =
    spare && spare.length >= size * rowBytes ? spare : new Uint8Array(Math.max(CHUNK_BYTES, size * rowBytes));
  for (let first = 0; first < rows; first += size) {
    const count = Math.min(size, rows - first);
    const bytes = buffer.subarray(0, count * rowBytes);
    await stored.read(first * rowBytes, bytes);
    await use(bytes, first, count);
  }
  spareBuffers.push(buffer);
}
