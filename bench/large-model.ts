// Trains a LoRA reward model and scores with it, each in its own process, with the defaults and the memory that a 16 GiB
// laptop can spare. Run it after `npm run build`. Usage: large-model.ts [MODEL]
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { range } from "../dist/base/numbers.js";
import { loadScorer, trainReward } from "../dist/index.js";
import { run } from "./contestants.js";
import { report, timed, type Timing } from "./jobs.js";
import { words } from "./words.js";

const [model = "HuggingFaceTB/SmolLM2-1.7B-Instruct", job, folder = ""] = process.argv.slice(2);
const maxMemory = 12;

/** The work of `train-pairs` and of `score-best-of`, with the chat template's tokens on top. */
const JOBS: Record<string, { about: string; seconds(): Promise<number[]> }> = {
  train: {
    about: "A LoRA step on 4 pairs, with prompts of 160 words and responses of 50 and 70",
    async seconds() {
      const rows = range(4).map((i) => ({
        prompt: words(160, i),
        chosen: words(50, i, "a"),
        rejected: words(70, i, "b"),
      }));
      const [data, out] = [join(folder, "pairs.jsonl"), join(folder, "run")];
      writeFileSync(data, rows.map((row) => JSON.stringify(row)).join("\n"));
      // Each epoch is one step. The first step is not timed, since the head's probe comes before it.
      const ends: number[] = [];
      await trainReward({
        ...{ model, data, out, maxMemory, holdOut: 0, epochs: 2 },
        onProgress(event) {
          if (event.kind === "advance" && event.task === "Training") ends[event.done] ??= performance.now();
        },
      });
      return [(ends[2]! - ends[1]!) / 1000];
    },
  },
  score: {
    about: "Scoring 16 responses of 64 words to a prompt of 512, with that adapter",
    async seconds() {
      await using scorer = await loadScorer({ model: join(folder, "run"), maxMemory });
      const rows = range(16).map((i) => ({ prompt: words(512, 0), response: words(64, i, "a") }));
      return await timed(1, () => scorer.score(rows));
    },
  },
};

if (job) report({ seconds: await JOBS[job]!.seconds(), using: model });
else {
  const folder = mkdtempSync(join(tmpdir(), "rewardtree-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  for (const [name, { about }] of Object.entries(JOBS)) {
    const started = performance.now();
    const { seconds, peak_mb } = run([
      process.execPath,
      "--import",
      "tsx",
      "bench/large-model.ts",
      model,
      name,
      folder,
    ]) as Timing;
    const whole = `The whole process took ${((performance.now() - started) / 1000).toFixed(0)} s`;
    console.log(`${about}: ${seconds[0]!.toPrecision(3)} s. ${whole}, and at most ${peak_mb.toFixed(0)} MiB.`);
  }
}
