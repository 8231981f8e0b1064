import type { Call } from "../../base/progress.js";

/** Turns texts into vectors, or else image files. */
export interface Embedder {
  /** As `--encoder` takes it. */
  name: string;
  /** Follows from the weights and the preprocessing, wherever they lie. Precision is no part of it. */
  identity: string;
  width: number;
  /** How many inputs are worth one call. */
  batchSize: number;
  /** Each input is a text, or the path of an image. The vectors are not yet normalised. */
  embed(inputs: readonly string[], call: Call): Promise<Float32Array[]>;
}
