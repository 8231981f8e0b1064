// Every command that writes a folder, on the tiny models. `options` makes the inputs that it needs.
import { join } from "node:path";
import { range } from "../../src/base/numbers.js";
import * as rewardtree from "../../src/index.js";
import { rowsFile, teacherRows } from "../critic/critic-runs.js";
import { plantedCollection } from "../latent/prm-data.js";
import { plantedTask } from "../selector/selector-data.js";
import { latentTask, responsesTask, shotTask, withSelector } from "./collections.js";
import { dataFolder } from "./data-files.js";
import { RANKED } from "./engine.js";
import { sums } from "./latent.js";

const { collectLatent, collectResponses, collectShotBeams, collectShots, merge } = rewardtree;
const { trainCritic, trainPolicy, trainPrm, trainReward, trainSelector } = rewardtree;
const tiny = (name) => `test/fixtures/models/${name}`;
const QUICK = { precision: "f32", threads: 1, saveEvery: 1, loraRank: 1 };
const RESUME = { resume: true };

const critic = (options) => ({
  ...{ ...QUICK, model: tiny("llama"), student: tiny("gpt2"), data: rowsFile(teacherRows(4)), encoding: "plain" },
  ...{ warmupSteps: 1, batchSize: 1, maxNewTokens: 2, samples: 2, temperatures: 0.8, holdOut: 0.25 },
  ...options,
});

async function shardsOf(collect, task) {
  const shards = [dataFolder(), dataFolder()];
  for (const [i, out] of shards.entries()) await collect({ ...task, out, shard: `${i}/2` });
  return { shards };
}

/** `other` gives other results, and `goOn` takes up a run that was cut short. */
const writer = (run, options, goOn = {}, other = { seed: 7 }) => ({ run, options, goOn, other });

export const WRITERS = {
  "train reward": writer(trainReward, () => ({ ...QUICK, model: tiny("llama"), data: RANKED, epochs: 2 }), RESUME),
  "train critic": writer(trainCritic, () => critic(), RESUME),
  "train critic --joint": writer(trainCritic, () => critic({ joint: true, jointSteps: 1 }), RESUME),
  "train policy": writer(
    trainPolicy,
    () => ({ ...QUICK, model: tiny("gpt2"), data: rowsFile([{ prompt: "Hi", response: "a", score: 1 }]), epochs: 2 }),
    RESUME,
  ),
  "train policy --method grpo": writer(
    trainPolicy,
    () => ({
      ...{ ...QUICK, model: tiny("gpt2"), method: "grpo", data: rowsFile(range(4).map((i) => ({ prompt: `Q ${i}` }))) },
      ...{ reward: ({ response }) => response.length, steps: 2, samples: 2, maxNewTokens: 2, batchSize: 1 },
      holdOut: 0.25,
    }),
    RESUME,
  ),
  "train prm": writer(
    trainPrm,
    async () => ({
      data: await plantedCollection({ count: 5, size: 4 }),
      architecture: "probe",
      epochs: 1,
      threads: 1,
    }),
    RESUME,
  ),
  "train selector --beam-data": writer(
    trainSelector,
    () => {
      const { inputs, at } = plantedTask(4);
      return { ...inputs, beamData: at("beams.json"), width: 4, epochs: 1, threads: 1 };
    },
    RESUME,
  ),
  "train selector --rl-data": writer(
    trainSelector,
    async () => {
      const { supervise, at } = plantedTask(4);
      await supervise({ width: 4 });
      return { rlData: at("rl.json"), selector: at("v2"), rceEpochs: 1, grpoEpochs: 1, threads: 1 };
    },
    RESUME,
  ),
  "collect latent": writer(collectLatent, () => ({ ...latentTask(sums(2)), branching: "1,1,1", maxNewTokens: 1 })),
  "collect responses": writer(collectResponses, () => ({ ...responsesTask(2), maxNewTokens: 2 })),
  "collect shot-beams": writer(collectShotBeams, () => ({ ...shotTask(), sampleNum: 2, poolSize: 2, shots: 1 })),
  "collect shots": writer(collectShots, async () => {
    const task = { ...shotTask(), sampleNum: 2, poolSize: 2, shots: 1, noStrictEval: true };
    const { noStrictEval, ...beams } = task;
    const made = await withSelector(beams);
    const beamData = join(made, "generated_data/beam_data_SimSampler.json");
    return { ...task, beamData, selector: join(made, "model_cpk/v2") };
  }),
  "merge --model": writer(merge, () => ({ model: "test/fixtures/stored/v1/finished" }), { overwrite: true }, {}),
  "merge --shards": writer(merge, () => shardsOf(collectResponses, { ...responsesTask(2), maxNewTokens: 2 }), {}, {}),
};
