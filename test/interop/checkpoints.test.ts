import { join } from "node:path";
import { expect, test } from "vitest";
import { merge, trainReward } from "../../src/index.js";
import { dataFolder } from "../support/data-files.js";
import { FAMILIES, largestDifference, RANKED, scoresOf } from "../support/engine.js";
import { python } from "../support/python.js";

test("PEFT opens our adapters, and transformers our merged, fully trained and head-only models, with our scores", async () => {
  const folders = [];
  for (const family of FAMILIES) {
    const root = dataFolder();
    for (const tune of ["lora", "full", "head"]) {
      const options = { model: `test/fixtures/models/${family}`, data: RANKED, epochs: 5, learningRate: 5e-3 };
      folders.push((await trainReward({ ...options, tune, out: join(root, tune) })).out);
    }
    folders.push((await merge({ model: join(root, "lora"), out: join(root, "merged") })).out);
  }
  const theirs = await python("open_ours.py", RANKED, ...folders);
  for (const [i, folder] of folders.entries()) {
    expect(Math.max(...theirs[i]) - Math.min(...theirs[i]), folder).toBeGreaterThan(0.01);
    expect(largestDifference(await scoresOf(folder), theirs[i]), folder).toBeLessThan(1e-4);
  }
});
