// What a PRM saves in `solve`, on the arithmetic task's test split.
// Usage: npx tsx bench/solve.ts PRM [QUESTIONS] [THREADS] [MODEL]
import { mean, sum } from "../src/base/numbers.js";
import { loadProblems } from "../src/grading/tasks.js";
import { solve, type SolveResult } from "../src/index.js";
import { DEFAULT_KEEP } from "../src/latent/prm/choices.js";

const [prm, count = "20", threads, model] = process.argv.slice(2);
if (!prm) throw new Error("Usage: solve.ts PRM [QUESTIONS] [THREADS] [MODEL]");
const task = { task: "arithmetic", split: "test", preferTrain: false, seed: 42, difficulty: 1, columns: {} } as const;
const { problems } = await loadProblems({ ...task, maxSamples: Number(count) });

// The arms take turns, so that a change in the machine's speed meets both.
const arms = [[4096, 4096, 4096], DEFAULT_KEEP, [2, 3, 4]].map((keep) => ({ keep, results: [] as SolveResult[] }));
for (const { question } of problems) {
  for (const { keep, results } of arms)
    results.push(await solve({ prm, model, question, keep, threads: threads ? Number(threads) : undefined }));
  console.error(arms.map(({ results }) => results.at(-1)!.seconds.toFixed(2)).join(" s, "), "s");
}
for (const { keep, results } of arms) {
  const [seconds, tokens, nodes] = (["seconds", "tokens", "nodes"] as const).map((key) =>
    mean(results.map((r) => r[key])),
  );
  const right = sum(results.map(({ answer }, i) => Number(answer === problems[i]!.gold)));
  console.log({ keep, seconds, tokens, nodes, right, questions: results.length });
}
