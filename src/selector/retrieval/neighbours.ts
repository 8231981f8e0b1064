// Exact nearest neighbours by cosine.
import { joinRows, splitRows } from "../../base/matrix.js";
import { dot } from "../../base/vectors.js";
import { evaluate } from "../../tensor/run.js";
import type { Storage } from "../../tensor/storage.js";
import type { Tensor } from "../../tensor/tensor.js";

/** More than a matrix product of unit vectors is off by, even on a GPU that rounds to f16. */
const ROUNDING = 2e-3;

interface Search {
  vector: Float32Array;
  accepts: (index: number) => boolean;
}

/** Unit vectors, held as one matrix. */
export class NeighbourIndex {
  private readonly matrix: Tensor;

  constructor(
    private readonly storage: Storage,
    private readonly vectors: readonly Float32Array[],
  ) {
    this.matrix = storage.hold("f32", [vectors[0]!.length, vectors.length], joinRows(vectors));
  }

  /**
   * For each search, the `count` nearest that it accepts, nearest first. The product only rules vectors out. The others
   * are compared in double precision, so that a result depends on neither the batch nor the device.
   */
  async nearest(searches: readonly Search[], count: number): Promise<number[][]> {
    const { matrix, vectors } = this;
    const queries = joinRows(searches.map(({ vector }) => vector));
    const [products] = await evaluate(this.storage.device, (g) => [
      g.ops.mulMat(matrix, g.constant(queries, matrix.width)),
    ]);
    return splitRows(products!, vectors.length).map((rough, row) => {
      const { vector, accepts } = searches[row]!;
      const floor = (rough[highest(rough, count, accepts)[count - 1] ?? -1] ?? -Infinity) - ROUNDING;
      const near: number[] = [];
      for (let index = 0; index < rough.length; index++) if (rough[index]! >= floor && accepts(index)) near.push(index);
      const exact = near.map((index) => dot(vector, vectors[index]!));
      return highest(exact, count).map((at) => near[at]!);
    });
  }
}

/** The places of the `count` highest accepted scores, highest first; of equals, the earlier. */
export function highest(scores: ArrayLike<number>, count: number, accepts?: (place: number) => boolean): number[] {
  const kept: number[] = [];
  for (let place = 0, floor = NaN; place < scores.length; place++) {
    const score = scores[place]!;
    if (score <= floor || (accepts && !accepts(place))) continue;
    let rank = kept.length;
    while (rank > 0 && scores[kept[rank - 1]!]! < score) rank--;
    kept.splice(rank, 0, place);
    if (kept.length > count) kept.pop();
    if (kept.length === count) floor = scores[kept.at(-1)!]!;
  }
  return kept;
}
