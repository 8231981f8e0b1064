export type Vector = ArrayLike<number>;

export function dot(a: Vector, b: Vector): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += a[i]! * b[i]!;
  return total;
}

/** `dot` for inner loops: it sees one type of array, and keeps four sums, so its rounding differs. */
export function dot32(a: Float32Array, b: Float32Array): number {
  let [first, second, third, fourth, i] = [0, 0, 0, 0, 0];
  for (; i + 3 < a.length; i += 4) {
    first += a[i]! * b[i]!;
    second += a[i + 1]! * b[i + 1]!;
    third += a[i + 2]! * b[i + 2]!;
    fourth += a[i + 3]! * b[i + 3]!;
  }
  for (; i < a.length; i++) first += a[i]! * b[i]!;
  return first + second + third + fourth;
}

export const norm = (a: Vector): number => Math.sqrt(dot(a, a));

/** 0 if either has no length. */
export const cosine = (a: Vector, b: Vector): number => dot(a, b) / (norm(a) * norm(b)) || 0;

/** The sum of squared deviations over `divisor`, which by default makes it the population's. */
export function variance(values: Vector, divisor = values.length): number {
  let [centre, squares] = [0, 0];
  for (let i = 0; i < values.length; i++) centre += values[i]! / values.length;
  for (let i = 0; i < values.length; i++) squares += (values[i]! - centre) ** 2;
  return squares / divisor;
}

export function meanVector(vectors: readonly Vector[]): Float64Array {
  const total = new Float64Array(vectors[0]?.length ?? 0);
  for (const vector of vectors) for (let i = 0; i < total.length; i++) total[i]! += vector[i]! / vectors.length;
  return total;
}
