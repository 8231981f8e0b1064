// Ridge regression from one vector to another, which can leave rows out of a prediction without a new fit.
import { RunError } from "../../base/errors.js";
import { choleskySolver, joinRows, splitRows } from "../../base/matrix.js";
import { chunks } from "../../base/numbers.js";
import { dot32, meanVector } from "../../base/vectors.js";
import type { Device } from "../../tensor/device.js";
import { evaluate } from "../../tensor/run.js";

const PENALTY = 1;
/** The rows of one matrix product. */
const CHUNK = 4096;

interface Row {
  input: Float32Array;
  target: Float32Array;
}

/** Gives the direction of the centred prediction for `input`. `without` are rows that are to have no say in it. */
export type Ridge = (input: Float32Array, without: readonly Row[]) => Float32Array;

/**
 * ŷ = Σ_j (x_j · z) y_j, with z = (XᵀX + λI)⁻¹ x and all vectors centred. Dropping a row's own term gives the direction
 * of its leave-one-out prediction, so a training row looks like a new one.
 */
export async function fitRidge(device: Device, rows: readonly Row[]): Promise<Ridge> {
  const means = { input: meanVector(rows.map((row) => row.input)), target: meanVector(rows.map((row) => row.target)) };
  const centred = (vector: Float32Array, part: keyof Row): Float32Array =>
    vector.map((value, at) => value - means[part][at]!);
  const width = means.input.length;
  const [gram, cross] = [new Float32Array(width * width), new Float32Array(width * means.target.length)];
  for (const chunk of chunks(rows, CHUNK)) {
    const products = await evaluate(device, (g) => {
      const [x, y] = (["input", "target"] as const).map((part) =>
        g.ops.transpose(g.constant(joinRows(chunk.map((row) => centred(row[part], part))), means[part].length)),
      );
      return [g.ops.mulMat(x!, x!), g.ops.mulMat(x!, y!)];
    });
    [gram, cross].forEach((total, part) => products[part]!.forEach((value, at) => (total[at]! += value)));
  }
  const solve = choleskySolver(splitRows(gram, width), PENALTY, dot32);
  if (!solve) throw new RunError("The embeddings are not finite, or too large to fit a regression to.");
  const byTarget = splitRows(cross, width);
  return (input, without) => {
    const z = solve(centred(input, "input"));
    const prediction = Float32Array.from(byTarget, (row) => dot32(row, z));
    for (const row of without) {
      const weight = dot32(centred(row.input, "input"), z);
      centred(row.target, "target").forEach((value, at) => (prediction[at]! -= weight * value));
    }
    return prediction;
  };
}
