const TILE = 32;

/** Row-major [rows, columns] -> [columns, rows]. */
export function transposed(values: Float32Array, rows: number): Float32Array {
  const columns = values.length / rows;
  const result = new Float32Array(values.length);
  for (let first = 0; first < rows; first += TILE) {
    const end = Math.min(rows, first + TILE);
    for (let column = 0; column < columns; column++) {
      for (let row = first; row < end; row++) result[column * rows + row] = values[row * columns + column]!;
    }
  }
  return result;
}

/** Views of the rows of a row-major matrix. */
export function splitRows(values: Float32Array, width: number): Float32Array[] {
  return Array.from({ length: values.length / width }, (_, row) => values.subarray(row * width, (row + 1) * width));
}

export function joinRows(rows: readonly Float32Array[]): Float32Array {
  const width = rows[0]?.length ?? 0;
  const joined = new Float32Array(rows.length * width);
  rows.forEach((row, index) => joined.set(row, index * width));
  return joined;
}

/**
 * Solves (G + λI) z = b by Cholesky's factor L, in the precision of `Values`. `dot` runs over its first vector.
 * Undefined if the matrix is not positive definite.
 */
export function choleskySolver<Values extends Float32Array | Float64Array>(
  gram: readonly Values[],
  penalty: number,
  dot: (a: Values, b: Values) => number,
): ((b: Values) => Values) | undefined {
  const zeros = (like: Values, length: number): Values => like.slice(0, length).fill(0) as Values;
  const lower: Values[] = [];
  for (const [i, given] of gram.entries()) {
    const row = zeros(given, i + 1);
    for (let j = 0; j < i; j++) row[j] = (given[j]! - dot(lower[j]!, row)) / lower[j]![j]!;
    row[i] = Math.sqrt(given[i]! + penalty - dot(row, row));
    if (!(row[i] > 0)) return undefined;
    lower.push(row);
  }
  return (b) => {
    const z = zeros(b, b.length);
    lower.forEach((row, i) => (z[i] = (b[i]! - dot(row, z)) / row[i]!));
    for (let i = z.length - 1; i >= 0; i--) {
      const row = lower[i]!;
      const value = (z[i]! /= row[i]!);
      for (let j = 0; j < i; j++) z[j]! -= row[j]! * value;
    }
    return z;
  };
}
