import { cpSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { dot } from "../../src/base/vectors.js";
import { evalPrm, solve, trainPolicy, trainPrm } from "../../src/index.js";
import { chainOf } from "../../src/latent/labels.js";
import { openPrm } from "../../src/latent/prm/checkpoint.js";
import { describePrm, loadPrm } from "../../src/latent/prm/load.js";
import { logitsOf } from "../../src/latent/prm/model.js";
import { chainsOf, toTree } from "../../src/latent/prm/trees.js";
import { Model } from "../../src/models/model.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { largestDifference, testStorage } from "../support/engine.js";
import { collect, SMALL, sums } from "../support/latent.js";
import { asPlain, plantedQuestions, withStates, writeCollection } from "./prm-data.js";

const BACKBONE = { architecture: "backbone", precision: "f32", epochs: 1, threads: 1 };
const TREES = { branching: "2,1,2", noiseScale: 4, temperature: 0, precision: "f32" };
const grader = ({ response }) => response.length % 2 === 0;

const planted = (options) =>
  plantedQuestions({ planting: "mean", size: 32, steps: 2, branching: [1, 1, 6], count: 6, ...options });
const written = (questions = planted()) => writeCollection(dataFolder(), questions);
/** Planted collections record no model, like other tools' files. */
const train = (data, options) => trainPrm({ data, out: dataFolder(), ...BACKBONE, model: SMALL.model, ...options });
const open = async (folder) => openPrm(await testStorage({ threads: 1 }), folder, {});

async function expectGeneratorsStates(options) {
  const { result, questions } = await collect({ rows: sums(3), ...TREES, grader, ...options });
  const { out } = await train(result.out, { model: undefined, loss: "bce", learningRate: 1e-30 });
  const { model } = await open(out);
  const [predictor] = model.predictors;
  const tree = toTree(questions[0]);
  const expected = questions[0].nodes.map(({ hidden }) => dot(predictor.weights.get("score.weight").read(), hidden));
  expect(largestDifference(await logitsOf(model, predictor, chainsOf(tree), tree.asked), expected)).toBeLessThan(1e-5);
}

test.for([
  { promptMode: "hierarchical", think: true },
  { latentFeedback: "soft" },
  { task: "gpqa", rows: sums(3).map(({ question }) => ({ question, gold: "A" })) },
])("an untrained backbone has the states that the generator had, in case %#", (options) =>
  expectGeneratorsStates(options),
);

test("a model that is itself an adapter is the backbone's start", async () => {
  const rows = ["a", "b"].map((response, score) => ({ prompt: "1+1?", response, score }));
  const tuning = { model: SMALL.model, tune: "lora", loraRank: 2, learningRate: 0.05, holdOut: 0, threads: 1 };
  const policy = await trainPolicy({ ...tuning, data: dataFile("rows.jsonl", jsonLines(rows)), out: dataFolder() });
  await expectGeneratorsStates({ model: policy.out });
});

test("it learns a planted rule, scores the same once saved, and learns nothing from shuffled labels", async () => {
  const data = await written(planted({ count: 30, strength: 12 }));
  const evalData = await written(planted({ count: 20, first: 100, strength: 12 }));
  const options = { evalData, epochs: 3, learningRate: 0.01 };
  const result = await train(data, options);
  expect(result).toMatchObject({ architecture: "backbone", trainedStages: ["first"], probe: null });
  expect(result.withinQuestionAuc.value).toBeGreaterThan(0.9);
  const { seenQuestions, ...evaluation } = await evalPrm({ model: result.out, data: evalData, threads: 1 });
  expect(seenQuestions).toBe(0);
  expect(result).toMatchObject(evaluation);
  // Rank 8 on seven modules in each of two layers, and the head.
  const parameters = 2 * 8 * (2 * (32 + 32) + 2 * (32 + 16) + 3 * (32 + 64)) + 32;
  expect(await describePrm(result.out)).toMatchObject({ architecture: "backbone", stages: ["first"], parameters });
  // The planted mark dominates the vectors, so even a random network ranks by it, one way or the other. It cannot predict.
  const control = await train(data, { ...options, shuffleLabels: true });
  expect(result.brier / result.constantBrier).toBeLessThan(0.3);
  expect(control.brier / control.constantBrier).toBeGreaterThan(0.8);
});

test("the judger probe ranks the leaves only if it is better on validation", async () => {
  const probesOf = async (strength, judger) => {
    const data = await written(withStates(planted({ count: 20, strength }), { judger }));
    return Object.keys((await open((await train(data, { epochs: 2, learningRate: 0.01 })).out)).model.stateProbes);
  };
  expect(await probesOf(12, 0)).toEqual(["answer"]);
  expect(await probesOf(0, 8)).toEqual(["judger", "answer"]);
});

test("killed or stopped, a run resumes to the same bits", async () => {
  const data = await written();
  const run = { precision: "q8", epochs: 3, evalEvery: 2, learningRate: 0.01, loraRank: 2 };
  const outcome = (out) =>
    ["adapter_model.safetensors", "prm_config.json"].map((name) => readFileSync(join(out, name), "latin1"));
  const unbroken = await train(data, run);
  const [stopped, killed, stop] = [dataFolder(), dataFolder(), new AbortController()];
  const onProgress = ({ task, done }) => {
    if (task !== "Training" || done !== 3) return;
    cpSync(stopped, killed, { recursive: true, filter: (path) => !path.endsWith(".lock") });
    stop.abort();
  };
  await expect(train(data, { ...run, out: stopped, saveEvery: 2, signal: stop.signal, onProgress })).rejects.toThrow(
    /aborted/,
  );
  const other = { ...run, out: stopped, resume: true, model: "test/fixtures/models/qwen3" };
  expect(await refusal(train(data, other))).toContain("another --model");
  for (const out of [stopped, killed]) {
    expect(existsSync(join(out, "resume.safetensors"))).toBe(true);
    await train(data, { ...run, out, resume: true });
    expect(outcome(out)).toEqual(outcome(unbroken.out));
  }
});

test("solve prunes by the backbone's scores, on the weights that it generates with", async () => {
  const { result, questions } = await collect({ rows: sums(6), ...TREES, grader });
  // Without states, the backbone's score is the candidate's.
  const stateless = questions.map((question) => ({
    ...question,
    nodes: question.nodes.map((node) => ({
      ...node,
      judgerState: undefined,
      rollouts: node.rollouts.map((rollout) => ({ ...rollout, state: undefined })),
    })),
  }));
  const { out: prm } = await train(await written(stateless), { loss: "bce", learningRate: 0.01, validationShare: 0 });
  const [{ question, nodes }] = questions;
  const { score } = await loadPrm(await testStorage({ threads: 1 }), prm);
  const scores = await score(
    nodes.map((node) => chainOf(nodes, node)),
    { question, kind: "number" },
  );
  const leaves = nodes.filter(({ agent }) => agent === 2).sort((a, b) => scores[b.id] - scores[a.id]);

  const load = vi.spyOn(Model, "load");
  const { candidates } = await solve({ ...TREES, prm, question, keep: "2,2,2", maxNewTokens: 6, threads: 1 });
  expect(load).toHaveBeenCalledTimes(1);
  load.mockRestore();
  expect(candidates).toMatchObject(
    leaves
      .slice(0, 2)
      .map(({ id, rollouts }) => ({ text: rollouts[0].decodedAnswer, score: expect.closeTo(scores[id], 5) })),
  );
  const model = "test/fixtures/models/qwen3";
  expect(await refusal(solve({ prm, question, model, threads: 1 }))).toContain("has other weights");
  expect(await refusal(train(result.out, { model }))).toContain("other weights");
});

test("a changed adapter or a moved model is refused, and --overwrite leaves no adapter behind", async () => {
  const [data, model] = [await written(), join(dataFolder(), "model")];
  cpSync(SMALL.model, model, { recursive: true });
  const { out } = await train(data, { model });
  const file = join(out, "adapter_model.safetensors");
  const bytes = readFileSync(file);
  bytes[bytes.length - 2] ^= 1;
  writeFileSync(file, bytes);
  expect(await refusal(open(out))).toContain("the adapter has changed");
  renameSync(model, `${model}-moved`);
  expect(await refusal(open(out))).toContain("change backbone.model");
  await trainPrm({ data, out, overwrite: true, architecture: "probe", epochs: 1, threads: 1 });
  expect([file, join(out, "adapter_config.json")].filter(existsSync)).toEqual([]);
});

test.for([
  [{ width: 8 }, "--width needs --architecture transformer"],
  [{ dropout: 0 }, "--dropout needs --architecture transformer"],
  [{ architecture: "probe" }, "--model needs --architecture backbone"],
  [{ model: undefined }, "do not record their language model"],
  [{}, "other weights", planted({ size: 16 })],
  [{}, "over the model's limit", planted({ steps: 200, count: 2 })],
  [{}, "Plain samples have no latent vectors", asPlain(withStates(planted()))],
])("case %# is refused", async ([options, message, questions]) => {
  expect(await refusal(train(await written(questions), options))).toContain(message);
});
