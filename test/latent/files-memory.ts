// Run with --expose-gc FOLDER COUNT. Prints how much live memory grows with each question of a batch.
import { statSync } from "node:fs";
import { range } from "../../src/base/numbers.js";
import { readCollection } from "../../src/latent/files/read.js";
import { writeBatch, writeQuestion } from "../../src/latent/files/write.js";
import { INFO, sampleQuestion } from "./files-samples.js";

const [folder, count] = [process.argv[2], Number(process.argv[3])];
const [quarter, stride] = [count / 4, count / 20];

/** Buffers fill and empty in cycles, so this compares the low points of the second quarter and the last. */
function growthMeter() {
  const lows = [Infinity, Infinity, Infinity, Infinity];
  return {
    sample(done) {
      if (done % stride !== 0) return;
      for (const _ of range(2)) globalThis.gc(); // Buffers are freed one collection late.
      const { heapUsed, arrayBuffers } = process.memoryUsage();
      lows[Math.floor(done / quarter)] = Math.min(lows[Math.floor(done / quarter)], heapUsed + arrayBuffers);
    },
    perQuestion: () => (lows[3] - lows[1]) / (2 * quarter),
  };
}

for (const index of range(count)) {
  const question = { ...sampleQuestion(index, { hiddenSize: 64 }), question: "long ".repeat(1000) };
  await writeQuestion(folder, index, question);
}
const [writing, reading] = [growthMeter(), growthMeter()];
const { batchFile } = await writeBatch(folder, INFO, { onProgress: ({ done }) => writing.sample(done - 1) });
let questionsRead = 0;
for await (const _ of readCollection(batchFile)) reading.sample(questionsRead++);

const file = statSync(batchFile).size / count;
const bytesPerQuestion = { file, writing: writing.perQuestion(), reading: reading.perQuestion() };
console.log(JSON.stringify({ questionsRead, bytesPerQuestion }));
