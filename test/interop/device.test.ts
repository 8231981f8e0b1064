// A GPU back end against the CPU. It fails if the device is missing.
import { join } from "node:path";
import { expect, test } from "vitest";
import { largest, range } from "../../src/base/numbers.js";
import { trainReward } from "../../src/index.js";
import { backpropagateSequences, continuing } from "../../src/inference/sequences.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { listGpus } from "../../src/tensor/device-list.js";
import { firstFitDevice } from "../../src/tensor/device-trial.js";
import { Device } from "../../src/tensor/device.js";
import { evaluate } from "../../src/tensor/run.js";
import { loadPolicy, rowsFile, tiny } from "../policy/policy-runs.js";
import { dataFolder } from "../support/data-files.js";
import { lackOps, watchOps } from "../support/devices.js";
import { cosine, forThisTest, largestDifference, readLines, scoresOf, testStorage } from "../support/engine.js";
import { collect } from "../support/latent.js";
import { gradientsOf } from "../support/training.js";

const GPU = process.env.REWARDTREE_TEST_DEVICE ?? "vulkan";
// ggml hides a software driver unless it is asked for by number.
if (!process.env.REWARDTREE_TEST_DEVICE) process.env.GGML_VK_VISIBLE_DEVICES ??= "0";
// On such small models, Mesa's software driver takes longer to optimise its shaders than to run them.
process.env.GALLIVM_PERF ??= "nopt";

/** As a share of a tensor's largest value. CUDA and Metal round the operands of an f32 product to 11 bits. */
const TOLERANCE = GPU.startsWith("vulkan") ? 1e-4 : 2e-2;
const PAIRS = [
  { prompt: "Tea?", chosen: "Yes, hot.", rejected: "No" },
  { prompt: "1+1?", chosen: "2", rejected: "3 or 4" },
];
const adapter = (family) => `test/fixtures/adapters/${family}`;
const storageOn = (device) => testStorage({ device, threads: 1 });
const encoding = { encoding: "plain" };

/** Runs `task` on the CPU and then on the GPU, where every matrix product must be made. */
async function onBoth(task) {
  const expected = await task("cpu");
  const ops = watchOps();
  const actual = await task(GPU);
  expect(ops.gpu).toContain("MUL_MAT");
  expect(ops.cpu).not.toContain("MUL_MAT");
  return { actual, expected, ops };
}

/** Both are maps from a name to values. `floor` is for tensors that are 0 but for rounding, such as a key's bias. */
function expectClose({ actual, expected }, annotate, { tolerance = TOLERANCE, floor = 1e-2 } = {}) {
  expect([...actual.keys()]).toEqual([...expected.keys()]);
  const size = (values) => largest(values.map(Math.abs));
  const whole = largest([...expected.values()].map(size));
  const errors = [...expected].map(([name, values]) => {
    const error = largestDifference(actual.get(name), values) / Math.max(size(values), floor * whole);
    expect(error, name).toBeLessThan(tolerance);
    return error;
  });
  return annotate(`largest relative error ${largest(errors).toExponential(1)}`);
}

const rewardGradients = async (device, family, options) =>
  (
    await gradientsOf(adapter(family), {
      data: rowsFile(PAIRS),
      storage: await storageOn(device),
      encoding,
      ...options,
    })
  ).gradients;

test("auto takes a GPU, but not a software driver", async () => {
  await using named = await Device.open({ device: GPU, threads: 1 });
  expect(listGpus().includes(named.name)).toBe(!/llvmpipe/.test(named.description));
});

test.for(["q8", "bf16", "f32"])(
  "auto's trial at %s trusts the device, and trains on it unless it is Metal",
  async (precision) => {
    const notes = [];
    const choose = (training) => firstFitDevice([GPU], { precision, training, onNote: (note) => notes.push(note) });
    expect([await choose(false), await choose(true)], notes.join()).toEqual([GPU, GPU === "metal" ? "cpu" : GPU]);
  },
);

test.for([
  ["f32", TOLERANCE],
  ["bf16", 0.05],
  ["q8", 0.1],
])("scores at %s agree with the CPU's", async ([precision, tolerance], { annotate }) => {
  const rows = PAIRS.flatMap(({ prompt, chosen, rejected }) =>
    [chosen, rejected].map((response) => ({ prompt, response })),
  );
  const score = async (device) =>
    new Map([["scores", await scoresOf(adapter("qwen3"), { device, precision, threads: 1, ...encoding }, rows)]]);
  await expectClose(await onBoth(score), annotate, { tolerance });
});

test("a latent tree has the CPU's vectors and answers", async ({ annotate }) => {
  const options = { precision: "f32", branching: [1, 1, 2], maxNewTokens: 3 };
  const { actual, expected } = await onBoth((device) => collect({ ...options, device }));
  expect(actual.said).toContain(`Running on ${GPU}`);
  const vectors = ({ nodes }) =>
    new Map(
      nodes.flatMap(({ id, latents, hidden }) => [...latents, hidden].map((values, i) => [`${id}/${i}`, values])),
    );
  expect(expected.nodes).toHaveLength(4);
  await expectClose({ actual: vectors(actual), expected: vectors(expected) }, annotate);
  const answers = ({ nodes }) => nodes.flatMap(({ rollouts }) => rollouts.map(({ decodedAnswer }) => decodedAnswer));
  expect(answers(expected)).toHaveLength(2);
  // With coarser rounding, a draw may fall on the next token.
  if (TOLERANCE < 1e-3) expect(answers(actual)).toEqual(answers(expected));
});

test.for([
  ["lora", "qwen3"],
  ["full", "qwen3"],
  ["full", "gpt2"],
  ["lora", "gemma2"],
])("a reward model's gradients agree with the CPU's: %s, %s", async ([tune, family], { annotate }) => {
  await expectClose(await onBoth((device) => rewardGradients(device, family, { tune })), annotate);
});

test.for([
  ["roberta", "lora"],
  ["modernbert", "full"],
])("the encoder %s has the CPU's gradients under %s", async ([family, tune], { annotate }) => {
  const model = `test/fixtures/encoders/${family}/adapter`;
  const both = await onBoth(
    async (device) =>
      (await gradientsOf(model, { data: rowsFile(PAIRS), storage: await storageOn(device), tune })).gradients,
  );
  await expectClose(both, annotate);
  // CUDA has no attention for heads this small, and Metal lacks several gradients.
  if (GPU !== "metal") expect([...both.ops.cpu].filter((op) => op !== "FLASH_ATTN_EXT")).toEqual([]);
});

test("gradients through 8-bit weights point the way of the CPU's at f32", async () => {
  const { actual, expected } = await onBoth((device) =>
    rewardGradients(device, "qwen3", { precision: device === "cpu" ? "f32" : "q8" }),
  );
  for (const [name, values] of expected) expect(cosine(actual.get(name), values), name).toBeGreaterThan(0.97);
});

// A run frees its optimiser and then scores, which once made the software driver write to freed memory.
test.for(["lora", "full"])("%s: a whole run follows the CPU's loss curve", async (tune, { annotate }) => {
  const curves = await onBoth(async (device) => {
    const [data, out] = [rowsFile(PAIRS.slice(0, 1)), dataFolder()];
    const options = { epochs: 3, holdOut: 0, precision: "f32", learningRate: 1e-3, threads: 1, ...encoding };
    await trainReward({ model: adapter("qwen3"), data, out, tune, device, ...options });
    const steps = readLines(join(out, "metrics.jsonl"));
    return new Map(["loss", "gradient_norm"].map((key) => [key, steps.map((step) => step[key])]));
  });
  const [first, , last] = curves.expected.get("loss");
  expect(first - last).toBeGreaterThan(0.01);
  expect(curves.ops.gpu).toContain("OPT_STEP_ADAMW");
  await expectClose(curves, annotate);
});

/** One step on two replies. It gives the log-probabilities, the gradients and the optimiser's state, by kind. */
async function policyStep(device, tune, slope = -1) {
  const storage = await storageOn(device);
  const policy = await loadPolicy(tiny("qwen3"), { tune }, storage);
  const optimiser = forThisTest(await AdamW.create(storage.device, policy.parameters));
  const sequences = [range(9, 40), range(6, 70)].map((reply) => continuing(Int32Array.of(11, 12, 13), reply));
  const slopes = ({ logProbs }, index) => logProbs.map(() => slope / (index + 1));
  const { predictions } = await backpropagateSequences(policy.at(0.8), sequences, slopes, {});
  const read = (tensors) => new Map([...tensors].map(([name, tensor]) => [name, tensor.read()]));
  const gradients = read([...policy.parameters].map(([name, { gradient }]) => [name, gradient]));
  await optimiser.step(1, 1e-5, 100, 0.5);
  const state = (kind) => read([...optimiser.state].filter(([name]) => name.startsWith(kind)));
  const logProbs = new Map(predictions.map((prediction, index) => [index, prediction.logProbs]));
  return { logProbs, gradients, m: state("m/"), v: state("v/"), weights: state("weight/") };
}

async function expectSameStep({ actual, expected }, annotate) {
  for (const kind of Object.keys(expected))
    await expectClose({ actual: actual[kind], expected: expected[kind] }, (text) => annotate(`${kind}: ${text}`));
}

test.for(["lora", "full"])("%s: a policy's training step agrees with the CPU's", async (tune, { annotate }) => {
  await expectSameStep(await onBoth((device) => policyStep(device, tune)), annotate);
});

test("gradients far below f16's range survive", async ({ annotate }) => {
  await expectClose(await onBoth(async (device) => (await policyStep(device, "full", -1e-9)).gradients), annotate);
});

test("a back end that has only matrix products takes the same training step", async ({ annotate }) => {
  lackOps((op) => op !== "MUL_MAT");
  const steps = await onBoth((device) => policyStep(device, "full"));
  expect([...steps.ops.cpu]).toEqual(expect.arrayContaining(["SET_ROWS", "FLASH_ATTN_EXT", "FILL", "OPT_STEP_ADAMW"]));
  await expectSameStep(steps, annotate);
});

test("an op on the CPU reads and writes views in place, leaves their gaps alone, and is named once", async () => {
  const notes = [];
  const storage = await testStorage({ device: GPU, threads: 1, onNote: (message) => notes.push(message) });
  const table = storage.hold("f32", [3, 2], Float32Array.of(1, 2, 3, 4, 5, 6));
  lackOps((op) => op === "CPY" || op === "CONT");
  const [doubled] = await evaluate(storage.device, ({ ops }) => {
    ops.copy(ops.slice(table, 0, 0, 1), ops.slice(table, 0, 2, 1));
    ops.copy(ops.scale(ops.cont(ops.slice(table, 0, 2, 1)), 10), ops.slice(table, 0, 0, 1));
    return [ops.scale(ops.transpose(table), 2)];
  });
  expect([...table.read()]).toEqual([10, 2, 1, 40, 5, 4]);
  expect([...doubled]).toEqual([20, 80, 4, 10, 2, 8]);
  expect(notes.map((note) => /CPY|CONT/.exec(note)[0])).toEqual(["CPY", "CONT"]);
});

test("a view at an odd offset does not abort the back end", async () => {
  const { device } = await storageOn(GPU);
  const [shares] = await evaluate(device, (g) => {
    const row = g.ops.slice(g.constant(Float32Array.of(9, 9, 9, 1, 2, 5).map(Math.log), 3), 1, 1, 1);
    return [g.ops.unary("soft_max", row)];
  });
  expect(largestDifference(shares, [1 / 8, 2 / 8, 5 / 8])).toBeLessThan(1e-5);
});

test("a tensor with more values than one launch covers does not abort the back end", async () => {
  const storage = await storageOn(GPU);
  const large = storage.zeros("f32", [512, 2 ** 16]);
  await evaluate(storage.device, ({ ops }) => (ops.unary("fill_inplace", large, 3), []));
  expect(large.read().at(-1)).toBe(3);
});
