import { RunError } from "../base/errors.js";
import { choleskySolver, splitRows, transposed } from "../base/matrix.js";
import type { Call } from "../base/progress.js";
import { widenBf16, widenF16 } from "../formats/half-floats.js";
import type { Device } from "../tensor/device.js";
import { eachChunk, type StoredValues } from "../tensor/frozen/chunks.js";
import { evaluate } from "../tensor/run.js";
import { dot, norm } from "../base/vectors.js";

const RIDGE = 1e-5;
/** Rows that are summed in f32 before the total is carried on in f64. */
const ROWS_PER_PRODUCT = 2048;

/** Turns a final hidden state into something that the model can read as an embedding. */
export interface Alignment {
  /** The mean length of the embeddings. */
  radius: number;
  /** The columns of W. Absent for the identity. */
  columns?: Float64Array[];
}

/** z = hW · r / max(‖hW‖, 10⁻⁶). */
export function align({ radius, columns }: Alignment, hidden: Float32Array): Float32Array {
  const mapped = columns ? columns.map((column) => dot(hidden, column)) : hidden;
  const scale = radius / Math.max(norm(mapped), 1e-6);
  return Float32Array.from(mapped, (value) => value * scale);
}

/** Of the first `rows` rows of a table, which is never whole in memory. */
export async function meanLength(table: StoredValues, rows: number, width: number): Promise<number> {
  let total = 0;
  await eachChunk(table, [rows, width], ({ buffer, byteLength }) => {
    const widen = table.type === "f16" ? widenF16 : widenBf16;
    const values =
      table.type === "f32"
        ? new Float32Array(buffer, 0, byteLength / 4)
        : widen(new Uint16Array(buffer, 0, byteLength / 2));
    for (const row of splitRows(values, width)) total += norm(row);
  });
  return total / rows;
}

/** The columns of W = (OᵀO + 10⁻⁵ I)⁻¹ OᵀE, the least-squares map from output rows to embeddings. Both are [tokens, width]. */
export async function solveRealignment(
  device: Device,
  { embeddings, output, width }: { embeddings: Float32Array; output: Float32Array; width: number },
  call: Call = {},
): Promise<Float64Array[]> {
  const square = (): Float64Array[] => Array.from({ length: width }, () => new Float64Array(width));
  const [gram, targets] = [square(), square()];
  const total = output.length / width;
  for (let first = 0; first < total; first += ROWS_PER_PRODUCT) {
    call.signal?.throwIfAborted();
    const rows = Math.min(ROWS_PER_PRODUCT, total - first);
    const products = await evaluate(device, (g) => {
      const [o, e] = [output, embeddings].map((matrix) =>
        g.constant(transposed(matrix.subarray(first * width, (first + rows) * width), rows), rows),
      );
      return [g.matmul(o!, o!), g.matmul(e!, o!)];
    });
    [gram, targets].forEach((sums, which) =>
      products[which]!.forEach((value, at) => (sums[Math.floor(at / width)]![at % width]! += value)),
    );
    call.onProgress?.({ kind: "advance", task: "Realigning", done: first + rows, total, unit: "tokens" });
  }
  const solve = choleskySolver(gram, RIDGE, dot);
  if (!solve) throw new RunError("The output matrix has no inverse.\n  Leave out --latent-space-realign.");
  return targets.map(solve);
}
