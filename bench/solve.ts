// What a PRM saves in `solve`, on the arithmetic task's test split. Usage: npx tsx bench/solve.ts PRM [QUESTIONS] [THREADS]
import { mean } from "../src/base/numbers.js";
import { loadProblems } from "../src/grading/tasks.js";
import { solve } from "../src/index.js";
import { wilsonInterval } from "../src/stats/intervals.js";

const [prm, count = "20", threads] = process.argv.slice(2);
if (!prm) throw new Error("Usage: solve.ts PRM [QUESTIONS] [THREADS]");
const task = { task: "arithmetic", split: "test", preferTrain: false, seed: 42, difficulty: 1, columns: {} } as const;
const { problems } = await loadProblems({ ...task, maxSamples: Number(count) });

// The two take turns, so that a change in the machine's speed meets both.
const arms = ["4096,4096,4096", "2,2,2"].map((keep) => ({ keep, seconds: [] as number[], right: [] as number[] }));
for (const { question, gold } of problems) {
  for (const { keep, seconds, right } of arms) {
    const result = await solve({ prm, question, keep, threads: threads ? Number(threads) : undefined });
    seconds.push(result.seconds);
    right.push(Number(result.answer === gold));
  }
}
for (const { keep, seconds, right } of arms) {
  const accuracy = mean(right);
  console.log({ keep, seconds: mean(seconds), accuracy, interval: wilsonInterval(accuracy, right.length) });
}
