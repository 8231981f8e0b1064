// Runs each job at one size and at ten times that size, each in its own process, and sets the growth of its time and its
// memory against the growth of its work. Run it after `npm run build`. Usage: scaling.ts [NAME]
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { range } from "../dist/base/numbers.js";
import { collectLatent, loadScorer, trainReward } from "../dist/index.js";
import { madeModel, smallModel as model } from "./inputs.js";
import { words } from "./words.js";

/** Every run is given this as --max-memory, in GiB, and the benchmark fails if one uses more. */
const maxMemory = 2;

async function scoring(rows: { prompt: string; response: string }[], maxTreeTokens?: number): Promise<number> {
  await using scorer = await loadScorer({ model: madeModel("reward"), maxMemory, maxTreeTokens, maxLength: 512 });
  await scorer.score(rows.slice(0, 1));
  const started = performance.now();
  await scorer.score(rows);
  return (performance.now() - started) / 1000;
}

async function training(pairs: number, out: string): Promise<number> {
  const rows = range(pairs).map((i) => ({
    prompt: words(40, i),
    chosen: words(30, i, "a"),
    rejected: words(30, i, "b"),
  }));
  const data = join(out, "pairs.jsonl");
  writeFileSync(data, rows.map((row) => JSON.stringify(row)).join("\n"));
  return (await trainReward({ model, data, out: join(out, "run"), holdOut: 0, epochs: 1, maxMemory })).trainSeconds;
}

async function collecting(maxSamples: number, numPaths: number, out: string): Promise<number> {
  const shape = { maxSamples, numPaths, latentSteps: 5, maxNewTokens: 16, prmDisablePruning: true };
  return (await collectLatent({ model, task: "arithmetic", ...shape, out, maxMemory })).seconds;
}

const JOBS: Record<string, { size: number; seconds(size: number, out: string): Promise<number> }> = {
  "rows-scored": {
    size: 24,
    seconds: (rows) => scoring(range(rows).map((i) => ({ prompt: words(40, i), response: words(30, i, "a") }))),
  },
  "branches-of-one-tree": {
    size: 30,
    seconds: (rows) =>
      scoring(
        range(rows).map((i) => ({ prompt: words(8, 0), response: words(30, i, "a") })),
        12_000,
      ),
  },
  "pairs-trained": { size: 8, seconds: training },
  "questions-collected": { size: 2, seconds: (questions, out) => collecting(questions, 2, out) },
  "paths-collected": { size: 4, seconds: (paths, out) => collecting(1, paths, out) },
};

const [only, size] = process.argv.slice(2);
if (size) {
  const out = mkdtempSync(join(tmpdir(), "rewardtree-"));
  const seconds = await JOBS[only!]!.seconds(Number(size), out).finally(() => rmSync(out, { recursive: true }));
  console.log(JSON.stringify({ seconds, peak: process.resourceUsage().maxRSS / 1024 }));
} else {
  for (const [name, job] of Object.entries(JOBS).filter(([name]) => name === (only ?? name))) {
    const [small, large] = [job.size, 10 * job.size].map((count) => {
      const args = ["--import", "tsx", "bench/scaling.ts", name, String(count)];
      return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" })) as {
        seconds: number;
        peak: number;
      };
    });
    const time = `${small!.seconds.toFixed(1)} to ${large!.seconds.toFixed(1)} s (${(large!.seconds / small!.seconds).toFixed(1)} times)`;
    console.log(
      `${name}, ${job.size} to ${10 * job.size}: ${time}, ${small!.peak.toFixed(0)} to ${large!.peak.toFixed(0)} MiB`,
    );
    if (large!.peak <= 1024 * maxMemory) continue;
    console.log(`  That is over the limit of ${maxMemory} GiB.`);
    process.exitCode = 1;
  }
}
