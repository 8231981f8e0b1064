import { join } from "node:path";
import { expect, test } from "vitest";
import { generate, merge, trainReward } from "../../src/index.js";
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
  await expectTheirScores(folders);
});

test("Gemma 2 and a multimodal Gemma 3, with heads of 256, go both ways as transformers and PEFT save them", async () => {
  const root = dataFolder();
  const folders = [];
  for (const [family, theirs] of Object.entries(await python("gemma_sizes.py", root))) {
    const at = (name) => join(root, family, name);
    for (const name of ["classifier", "adapter"])
      expect(largestDifference(await scoresOf(at(name)), theirs[name].flat()), at(name)).toBeLessThan(1e-4);
    const writing = { model: at("model"), prompt: "What is the sea?", maxNewTokens: 12, precision: "f32" };
    const replies = [await generate({ ...writing, temperature: 0 }), await generate({ ...writing, beams: 3 })];
    expect(replies.map(({ tokenIds }) => tokenIds)).toEqual(theirs.replies);
    const options = { model: at("model"), data: RANKED, epochs: 2, learningRate: 5e-3, precision: "f32" };
    for (const tune of ["lora", "full"]) folders.push((await trainReward({ ...options, tune, out: at(tune) })).out);
  }
  await expectTheirScores(folders);
});

async function expectTheirScores(folders) {
  const theirs = await python("open_ours.py", RANKED, ...folders);
  for (const [i, folder] of folders.entries()) {
    expect(Math.max(...theirs[i]) - Math.min(...theirs[i]), folder).toBeGreaterThan(0.01);
    expect(largestDifference(await scoresOf(folder), theirs[i]), folder).toBeLessThan(1e-4);
  }
}
