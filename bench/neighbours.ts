// Times the selector's search for one query's pool among random unit vectors, on one thread.
// npx tsx bench/neighbours.ts [ITEMS] [WIDTH]
import { range } from "../src/base/numbers.js";
import { Owned } from "../src/base/owned.js";
import { Random } from "../src/base/random.js";
import { smallModelEngine, startEngine } from "../src/inference/engine.js";
import { unit } from "../src/selector/embeddings/encoder.js";
import { NeighbourIndex } from "../src/selector/retrieval/neighbours.js";

const [POOL, QUERIES] = [64, 41];
const [items = 100_000, width = 384] = process.argv.slice(2).map(Number);
const random = new Random(1);
const vector = (): Float32Array => unit(new Float32Array(width).map(() => random.uniform() - 0.5));

await using owned = new Owned();
const { storage } = await startEngine(owned, smallModelEngine({ device: "cpu", threads: 1 }), {});
const index = new NeighbourIndex(storage, range(items).map(vector));
const times: number[] = [];
for (const query of range(QUERIES).map(vector)) {
  const started = performance.now();
  await index.nearest([{ vector: query, accepts: () => true }], POOL);
  times.push(performance.now() - started);
}
const median = times.sort((a, b) => a - b)[(QUERIES - 1) / 2]!;
console.log(`${items} items of width ${width}: ${median.toFixed(1)} ms a query (the median of ${QUERIES})`);
