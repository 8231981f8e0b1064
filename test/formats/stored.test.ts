// The samples of format 1. Those of models and runs are opened beside the other tests of their commands.
import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readRecorded } from "../../src/audit/inputs/recorded.js";
import { openItemEncoder } from "../../src/selector/embeddings/open.js";
import { readTeacherRows } from "../../src/critic/teacher-rows.js";
import { RepoCache } from "../../src/formats/hub/cache.js";
import { writeTorch } from "../../src/formats/torch/read.js";
import * as rewardtree from "../../src/index.js";
import { readMetadata } from "../../src/latent/files/dataset-index.js";
import { cosine } from "../../src/base/vectors.js";
import { trainingPromptHashes } from "../../src/reward/saved-pairs.js";
import { readBeamFile } from "../../src/selector/files/beam-file.js";
import { VectorCache } from "../../src/selector/embeddings/cache.js";
import { JobProgress } from "../../src/selector/query-progress.js";
import { readRlFile } from "../../src/selector/files/rl-file.js";
import { listening, setsIn, textOf } from "../support/collections.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { RANKED, readLines } from "../support/engine.js";
import { questionsIn } from "../support/latent.js";
import { copyOf } from "../support/model-folders.js";
import { BEAMS, latentOptions, PROPOSALS, responsesOptions, shotOptions } from "../support/stored.js";
import { WRITERS } from "../support/writers.js";

const { collectLatent, collectResponses, collectShotBeams, collectShots, evalSelector, inspect } = rewardtree;
const V1 = "test/fixtures/stored/v1";
const BEAM_STEM = "generated_data/beam_data_RandSampler";
const RL_STEM = "generated_data/rl_data_RandSampler_v4_strictEval";
const CACHE = "cache/bert-1adecf365d985010-q8";
const CACHE_FILE = "e73280d8736d7eb8.safetensors";
const readJson = (...path) => JSON.parse(textOf(...path));
const keyOf = (text) => createHash("sha256").update(text).digest("hex");

describe("what format 1 stored still opens", () => {
  test("collected responses are finished, and give their two sets again", async () => {
    const out = copyOf(`${V1}/responses`);
    expect(await inspect({ path: out })).toMatchObject({ finished: true, prompts: 3, testPrompts: 2, responses: 6 });
    expect(await readTeacherRows(join(out, "train.jsonl"))).toMatchObject([
      { prompt: "Say 2.", teacher: "2", truncated: [true, true], sampling: { temperature: 0.5, maxNewTokens: 3 } },
    ]);
    rmSync(join(out, "train.jsonl"));
    expect(await collectResponses(responsesOptions(out))).toMatchObject({ skipped: 3 });
    expect(setsIn(out)).toEqual(setsIn(`${V1}/responses`));
  });

  test("a latent collection that was cut short is resumed", async () => {
    const out = copyOf(`${V1}/latent-job`);
    expect(await collectLatent(latentOptions(out))).toMatchObject({ skipped: 1, questions: 1, paths: 3 });
    expect(await questionsIn(out)).toMatchObject([{ question: "1+1?", goldAnswer: "2" }]);
  });

  test("beam and RL files", async () => {
    expect(await readBeamFile(`${V1}/shots/${BEAM_STEM}.json`, {})).toMatchObject({
      meta: { sampler: "RandSampler", scorer: "accuracy" },
      records: [
        { queryId: 0, rows: [[3]], gains: [0], pool: [3, 1] },
        { queryId: 2, rows: [[1]], gains: [0], pool: [1, 0] },
      ],
    });
    for (const file of [`${RL_STEM}.json`, `${RL_STEM}.progress/shard_0_of_1/shard.json`]) {
      const { meta, queries } = await readRlFile(`${V1}/shots/${file}`, {});
      const rewards = [];
      for await (const { pointer_candidates: own } of queries)
        rewards.push(...own.map(({ pointer, vqa_acc_score: score }) => [...pointer, score]));
      expect([meta.metric, rewards.join(" ")]).toEqual(["exact", "3,1 1,1 1,1 0,1"]);
    }
  });

  test("the progress of beams, RL data and an evaluation spares every model call, and gives the same files", async () => {
    const out = copyOf(`${V1}/shots`);
    const options = shotOptions(out, () => expect.unreachable());
    const files = [`${BEAM_STEM}.json`, `${RL_STEM}.json`, "evaluation/scores.json"];
    for (const file of files) rmSync(join(out, file));
    const results = [
      await collectShotBeams({ ...options, ...BEAMS }),
      await collectShots({ ...options, ...PROPOSALS, noStrictEval: true }),
      await evalSelector({ ...options, selector: [join(out, "model_cpk/v2")], shots: [1] }),
    ];
    expect(results.map(({ modelCalls }) => modelCalls)).toEqual([0, 0, 0]);
    const [[beams, rl, scores], stored] = [out, `${V1}/shots`].map((at) => files.map((file) => readJson(at, file)));
    expect(beams).toMatchObject(stored[0]);
    expect([rl[0], rl[2]]).toMatchObject([stored[1][0], stored[1][2]]);
    const namesIn = ({ methods }) => methods.map(({ method }) => method);
    expect(namesIn(scores)).toEqual(expect.arrayContaining(namesIn(stored[2])));
    expect(Object.keys(scores)).toEqual(expect.arrayContaining(Object.keys(stored[2])));
    const answered = scores.methods.filter(({ method }) => !method.startsWith("copy"));
    expect(answered.map(({ accuracy }) => accuracy)).toEqual(Array(8).fill(0.5)); // "sea" is right for one of two.
  });

  test("the embedding cache has a vector for each question", async () => {
    const keys = [0, 1, 2, 3, 8, 9].map((n) => keyOf(`Is it ${n}?`));
    const found = await new VectorCache(`${V1}/shots/${CACHE}`, 32).find([...keys, keyOf("Other?")], {});
    expect([...found.keys()]).toEqual(keys);
    const items = [{ question: "Is it 0?" }];
    await using encoder = await openItemEncoder(
      { encoder: "test/fixtures/models/bert", precision: "f32", threads: 1 },
      { items },
      {},
    );
    const [{ joint }] = await encoder.embed(items, {});
    expect(cosine(found.get(keys[0]), joint)).toBeGreaterThan(0.99);
  });

  test("a score file, and a critic's samples and fixed test set", async () => {
    expect((await readRecorded(`${V1}/audit/scores.jsonl`, {})).pairs).toMatchObject([
      { prompt: "Q 1", chosen: "Yes", rejected: "No", chosenScore: -1.5744115114212036 },
      { prompt: "Q 2", chosen: "Two", rejected: "Six", rejectedScore: -0.3296355605125427 },
    ]);
    for (const [name, teacher] of Object.entries({ "samples.jsonl": "It is 2", "fixed_test.jsonl": "It is 3" })) {
      expect(await readTeacherRows(`${V1}/critic-samples/${name}`)).toMatchObject([
        { teacher, truncated: [true, true], sampling: { temperature: 0.8, student: "test/fixtures/models/gpt2" } },
      ]);
    }
  });

  test("held-out replies, which only the user's own programs read, are still written in the same form", async () => {
    const { run, options } = WRITERS["train policy --method grpo"];
    const { out } = await run({ ...options(), out: dataFolder() });
    const formOf = (folder) =>
      JSON.parse(JSON.stringify(readLines(join(folder, "held_out_replies.jsonl"))[0]), (key, value) =>
        key === "format_version" || typeof value === "object" ? value : typeof value,
      );
    expect(formOf(out)).toMatchObject(formOf(`${V1}/grpo`));
  });

  test("a listing of the hub cache, and a later one is fetched again", async () => {
    const [cache, commit] = [new RepoCache(dataFolder(), { kind: "model", id: "a/b" }), "c".repeat(40)];
    const file = join(cache.folder, "trees", `${commit}.rewardtree.json`);
    cpSync(`${V1}/hub/listing.json`, file);
    expect(await cache.readListing(commit)).toEqual(new Map([["config.json", { hash: "d".repeat(40), size: 7 }]]));
    raiseVersion(file);
    expect(await cache.readListing(commit)).toBeUndefined();
  });
});

/** In place and at the same length, so that it suits a safetensors header too. */
function raiseVersion(file) {
  writeFileSync(file, readFileSync(file, "latin1").replace(/("format_version": ?"?)1/g, "$12"), "latin1");
}

describe("a later version", () => {
  const inspected = (path) => inspect({ path });
  const progress = (name) => async (folder) => (await JobProgress.open(join(folder, name))).read(0);
  const resumed = (out) =>
    rewardtree.trainReward({
      ...{ model: "test/fixtures/models/llama", data: RANKED, evalData: RANKED, out, resume: true },
      ...{ epochs: 10, batchSize: 1, learningRate: 0.01, loraRank: 1, precision: "f32" },
    });

  test.each([
    ["finished", "run.json", inspected],
    ["finished", "reward_config.json", inspected],
    ["unfinished", "resume.safetensors", resumed],
    ["policy", "policy_config.json", (model) => rewardtree.generate({ model, prompt: "Hi", maxNewTokens: 1 })],
    ["critic", "responses.jsonl", (folder) => readRecorded(folder, {})],
    ["critic", "training_prompts.json", trainingPromptHashes],
    ["critic-samples", "samples.jsonl", (_folder, file) => readTeacherRows(file)],
    ["audit", "scores.jsonl", (_folder, file) => readRecorded(file, {})],
    ["responses", "job.json", inspected],
    ["responses", "prompt_000001.json", inspected],
    ["responses", "train.jsonl", (_folder, file) => readTeacherRows(file)],
    ["latent", "batch_20261225_115311_metadata.json", (folder) => readMetadata(folder)],
    ["shots", `${RL_STEM}.json`, (_folder, file) => inspected(file)],
    ["shots", `${BEAM_STEM}.progress/all/query_0.json`, progress(`${BEAM_STEM}.progress`)],
    ["shots", `${RL_STEM}.progress/shard_0_of_1/query_0.json`, progress(`${RL_STEM}.progress`)],
    ["shots", "evaluation/answers.progress/all/query_0.json", progress("evaluation/answers.progress")],
  ])("of %s/%s is refused", async (sample, name, open) => {
    const folder = copyOf(join(V1, sample));
    raiseVersion(join(folder, name));
    const message = await refusal(open(folder, join(folder, name)));
    expect(message).toContain(
      `${name}: its format_version is 2, and this release reads up to 1\n  Upgrade rewardtree.`,
    );
  });

  test.each(["model_cpk/v2/selector_config.json", "generated_data/beam_data_SimSampler.json"])(
    "of %s is refused",
    async (name) => {
      const file = join(copyOf("test/fixtures/stored/v2/shots"), name);
      writeFileSync(file, textOf(file).replace(/("format_version": ?)2/g, "$13"));
      const message = await refusal(inspected(file.replace("/selector_config.json", "")));
      expect(message).toContain(`${name}: its format_version is 3, and this release reads up to 2`);
    },
  );

  test("of a question or an index is named by inspect", async () => {
    const path = copyOf(`${V1}/latent`);
    raiseVersion(join(path, "dataset_index.json"));
    await writeTorch(join(path, "question_000002_20261225_115311.pt"), { format_version: 2n, paths: [] });
    const problems = JSON.stringify((await inspect({ path })).problems);
    expect(problems).toMatch(/question_000002[^"]*format_version is 2/);
    expect(problems).toMatch(/dataset_index.json has a later format_version/);
  });

  test("of cached embeddings is named and computed again", async () => {
    const [folder, { said, onProgress }] = [copyOf(`${V1}/shots/${CACHE}`), listening()];
    raiseVersion(join(folder, CACHE_FILE));
    expect((await new VectorCache(folder, 32).find([keyOf("Is it 0?")], { onProgress })).size).toBe(0);
    expect(said()).toMatch(/format_version is 2.*computed again/);
  });
});

test("a second evaluation with other scores keeps the first one's, unless told to replace them", async () => {
  const out = copyOf(`${V1}/shots`);
  const options = { ...shotOptions(out, () => "sea"), selector: [join(out, "model_cpk/v2")], shots: [2] };
  for (const more of [{}, {}, { shots: [1], overwrite: true }]) await evalSelector({ ...options, ...more });
  expect(readdirSync(join(out, "evaluation"))).toEqual(["answers.progress", "scores.1.json", "scores.json"]);
  expect(textOf(out, "evaluation/scores.1.json")).toBe(textOf(V1, "shots/evaluation/scores.json"));
});
