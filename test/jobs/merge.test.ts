import { cpSync, existsSync, readdirSync, truncateSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { collectLatent, collectResponses, collectShotBeams, collectShots, merge } from "../../src/index.js";
import { readMetadata } from "../../src/latent/files/metadata.js";
import {
  latentTask,
  listening,
  responsesTask,
  setsIn,
  shotTask,
  textOf,
  timeless,
  withSelector,
} from "../support/collections.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { questionsIn, sums } from "../support/latent.js";

/** Runs each shard in a folder of its own below one parent, perhaps from a copy of `start`. */
async function sharded(collect, task, shards, start) {
  const parent = dataFolder();
  for (const shard of shards) {
    const out = join(parent, shard.replace("/", "-"));
    if (start) cpSync(start, out, { recursive: true });
    await collect({ ...task, shard, out });
  }
  return parent;
}

test("latent shards merge into a single run's collection, and a missing one can be added later", async () => {
  const [task, out, { said, onProgress }] = [latentTask(), dataFolder(), listening()];
  const whole = await collectLatent({ ...task, out: dataFolder() });
  const parent = await sharded(collectLatent, task, ["0/2", "1/2"]);
  expect(await merge({ shards: [join(parent, "0-2")], out, onProgress })).toEqual({ out, items: 3 });
  expect(said()).toContain("No shard has 2 items");
  expect(await merge({ shards: [parent], out })).toEqual({ out, items: 5 });
  expect(await questionsIn(out)).toEqual(await questionsIn(whole.out));
  expect(readdirSync(out)).toHaveLength(readdirSync(whole.out).length);
  const [merged, single] = [await readMetadata(out), await readMetadata(whole.out)];
  expect(merged).toMatchObject({ model: task.model, num_questions: 5 });
  expect(merged.config).toEqual({ ...single.config, out });
  expect(await collectLatent({ ...task, out })).toMatchObject({ skipped: 5 });
});

test("response shards merge into a single run's sets", async () => {
  const task = responsesTask();
  const whole = await collectResponses({ ...task, out: dataFolder() });
  const parent = await sharded(collectResponses, task, ["1/2", "2/2"]);
  const out = join(parent, "merged");
  for (let time = 0; time < 2; time++) expect(await merge({ shards: [parent], out })).toMatchObject({ items: 5 });
  expect(setsIn(out)).toEqual(setsIn(whole.out));
});

test("--overwrite never empties a shard", async () => {
  const parent = await sharded(collectResponses, responsesTask(2), ["0/2", "1/2"]);
  const out = join(parent, "0-2");
  const before = setsIn(out);
  expect(await refusal(merge({ shards: [parent], out, overwrite: true }))).toContain("one of the --shards");
  expect(setsIn(out)).toEqual(before);
});

test("shards of beam data and of RL data merge into a single run's files", async () => {
  const task = shotTask();
  const start = await withSelector(task);
  const beams = "generated_data/beam_data_SimSampler.json";
  const [out, { said, onProgress }] = [dataFolder(), listening()];
  // With six items and four queries, some of these shards have none.
  const parent = await sharded(collectShotBeams, task, ["0/5", "1/5", "2/5", "3/5", "4/5"]);
  await merge({
    shards: readdirSync(parent)
      .slice(1)
      .map((name) => join(parent, name)),
    out,
    onProgress,
  });
  expect([existsSync(join(out, beams)), said()]).toEqual([false, expect.stringContaining("A shard is missing")]);
  await merge({ shards: [parent], out });
  expect(textOf(out, beams)).toBe(textOf(start, beams));

  const merged = (
    await merge({ shards: [await sharded(collectShots, task, ["0/2", "1/2"], start)], out: dataFolder() })
  ).out;
  const { file } = await collectShots({ ...task, out: start });
  expect(timeless(join(merged, "generated_data", basename(file)))).toBe(timeless(file));
  expect(await collectShots({ ...task, out: merged })).toMatchObject({ modelCalls: 0 });
});

test("what does not belong together is refused before anything is written", async () => {
  const collected = async (rows, more) =>
    (await collectLatent({ ...latentTask(rows), out: dataFolder(), ...more })).out;
  const [first, out] = [await collected(sums(1)), dataFolder()];
  const refused = (...others) => refusal(merge({ shards: [first, ...others], out }));
  expect(await refused(await collected(sums(1), { seed: 7 }))).toMatch(/another --seed than .*\(42, now 7\)/);
  expect(await refused(await collected(sums(2).slice(1)))).toContain("its q_0 is not that of");
  expect(await refused((await collectResponses({ ...responsesTask(1), out: dataFolder() })).out)).toContain(
    "it is from `collect responses`",
  );
  expect(await refused(dataFolder())).toContain("no collection is here");
  expect(await refused(join(out, "none"))).toContain("no such folder");
  expect(await refusal(merge({ shards: [first], out: first }))).toContain("another --out");
  expect(await refusal(merge({ shards: [first], model: first, out }))).toContain("not both");
  expect(await refusal(merge({ out }))).toContain("--model is required");
  truncateSync(
    join(
      first,
      readdirSync(first).find((name) => name.startsWith("question_")),
    ),
    100,
  );
  expect(await refused()).toContain("Copy this file again");
  expect(readdirSync(out)).toEqual([]);
});
