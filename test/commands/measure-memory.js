// Prints how many MiB this process grows over many calls, after a warm-up.
import { setTimeout as pause } from "node:timers/promises";
import { loadScorer } from "../../dist/index.js";

const options = { model: "test/fixtures/adapters/llama", threads: 1 };

async function growth(warmUp, count, call) {
  const memoryAfter = async (calls) => {
    for (let i = 0; i < calls; i++) await call(i);
    // Buffers that a collection finds dead are freed later, on another thread.
    globalThis.gc();
    await pause(50);
    globalThis.gc();
    return process.memoryUsage.rss() / 2 ** 20;
  };
  const before = await memoryAfter(warmUp);
  return (await memoryAfter(count)) - before;
}

const scorer = await loadScorer(options);
const scoring = await growth(500, 1000, (i) => scorer.rank(`Question ${i}`, ["Yes.", "No. ".repeat(i % 20)]));
await scorer.close();
const loading = await growth(40, 100, async () => (await loadScorer(options)).close());
console.log(JSON.stringify({ scoring, loading }));
