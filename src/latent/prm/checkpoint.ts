import { createHash } from "node:crypto";
import { join } from "node:path";
import { InputError, withRemedy } from "../../base/errors.js";
import { range } from "../../base/numbers.js";
import { type Call, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { dot } from "../../base/vectors.js";
import type { OutputFolder } from "../../runs/output-folder.js";
import { TensorFiles, writeSafetensors } from "../../formats/safetensors.js";
import { expectShape, floatTensor } from "../../models/checkpoint.js";
import { availableBytes } from "../../models/memory.js";
import { openSource } from "../../models/source.js";
import type { Storage } from "../../tensor/storage.js";
import { requireTrained } from "../../training/saved-config.js";
import type { WeightSpec } from "../../training/weights.js";
import type { Chain } from "../types.js";
import { Backbone, type Host, loadHost } from "./backbone.js";
import {
  type BackboneConfig,
  type Checks,
  PRM_WEIGHTS,
  type PrmConfig,
  readPrmConfig,
  writePrmConfig,
} from "./config.js";
import {
  backboneOf,
  buildModel,
  logitsOf,
  networksOf,
  type Predictor,
  type PrmModel,
  type PrmShape,
  scoreChains,
} from "./model.js";
import { scoreState, STATE_PROBES, type StateProbe } from "./state-probe.js";
import { BACKBONE_PRM_FILES, PRM_CONFIG, PRM_FILES } from "../../runs/stored-names.js";

const [INPUT_MEAN, INPUT_STD] = ["input_mean", "input_std"];

const CHECK_SEED = 1;
/** Nodes in each of the chains whose scores are stored. */
const CHECK_DEPTHS = [1, 2, 3, 3];
/** A share of the stored value, or of 1 if that is larger. A GPU may multiply in half precision. */
const TOLERANCE = { cpu: 1e-3, gpu: 0.05 };

/** What a checkpoint records of its training. */
type Provenance = Pick<
  PrmConfig,
  "loss" | "shuffledLabels" | "generator" | "answerKind" | "trainQuestions" | "validationQuestions"
>;

const hashOf = (values: Float32Array): string => createHash("sha256").update(values).digest("hex");

function storedTensors(
  shape: PrmShape & { stateProbes?: Partial<Record<string, object>> },
  backbone?: object,
): WeightSpec[] {
  const { hiddenSize, stateProbes = {} } = shape;
  const networks = networksOf(shape, backbone).flatMap(({ tensors }) => tensors);
  const statistics = [INPUT_MEAN, INPUT_STD].map((name) => ({ name, shape: [hiddenSize] }));
  const probes = STATE_PROBES.filter((name) => stateProbes[name]).map((name) => ({
    name: `${name}.weight`,
    shape: [1, hiddenSize],
  }));
  return [...(networks.length > 0 ? statistics : []), ...networks, ...probes];
}

/** Random chains at the scale of the training vectors, so that a shared checkpoint gives none of those away. */
async function runChecks(model: PrmModel, predictor: Predictor, seed: number): Promise<Checks> {
  // Its scores move with the precision. Its hash and its model's fingerprint stand in for them.
  if (predictor.network.name === "backbone") return [];
  const random = new Random(seed, "checks");
  const vector = (): Float32Array => model.mean.map((centre, i) => centre + model.std[i]! * random.normal());
  const chains: Chain[] = CHECK_DEPTHS.map((depth) => range(depth).map(() => range(model.latentSteps[0]!).map(vector)));
  const probabilities = await scoreChains(model, predictor, chains);
  return (await logitsOf(model, predictor, chains)).map((logit, i) => ({ logit, probability: probabilities[i]! }));
}

function checkStateProbe(probe: StateProbe, seed: number): Checks {
  const random = new Random(seed, "checks");
  const states = CHECK_DEPTHS.map(() => probe.weight.map(() => random.normal()));
  return states.map((state) => ({ logit: dot(probe.weight, state), probability: scoreState(probe, state) }));
}

export async function savePrm(out: OutputFolder, model: PrmModel, provenance: Provenance): Promise<void> {
  const values = new Map<string, Float32Array>();
  const backbone = backboneOf(model);
  if (networksOf(model, backbone).length > 0) values.set(INPUT_MEAN, model.mean).set(INPUT_STD, model.std);
  const predictors: PrmConfig["predictors"] = {};
  for (const predictor of model.predictors) {
    const { network, weights, calibration } = predictor;
    if (!backbone) for (const [name, tensor] of weights) values.set(name, tensor.read());
    predictors[network.name] = { calibration, checks: await runChecks(model, predictor, CHECK_SEED) };
  }
  let stateProbes: PrmConfig["stateProbes"];
  for (const name of STATE_PROBES) {
    const probe = model.stateProbes[name];
    if (!probe) continue;
    values.set(`${name}.weight`, probe.weight);
    const checks = checkStateProbe(probe, CHECK_SEED);
    stateProbes = { ...stateProbes, [name]: { calibration: probe.calibration, checks } };
  }
  const tensors = storedTensors(model, backbone).map(({ name, shape }) =>
    floatTensor(name, shape, () => values.get(name)!),
  );
  const tensorHashes = Object.fromEntries(Array.from(values, ([name, tensor]) => [name, hashOf(tensor)]));
  const { input, hiddenSize, latentSteps, encoder } = model;
  const config = {
    input,
    hiddenSize,
    latentSteps,
    encoder,
    backbone: backbone?.config(),
    predictors,
    stateProbes,
    checkSeed: CHECK_SEED,
    tensorHashes,
  };
  await out.publish(backbone ? BACKBONE_PRM_FILES : PRM_FILES, async (folder) => {
    await backbone?.save(folder);
    await writeSafetensors(join(folder, PRM_WEIGHTS), tensors, { format: "pt" });
    await writePrmConfig(folder, { ...config, ...provenance });
  });
}

async function recordedHost(storage: Storage, { model, precision }: BackboneConfig, call: Call): Promise<Host> {
  const source = await openSource(model, call).catch((error: unknown) => {
    throw withRemedy(
      error,
      `This PRM is an adapter on that model. If it has moved, change backbone.model in ${PRM_CONFIG}.`,
    );
  });
  return loadHost(storage, source, { precision, availableBytes: availableBytes(storage.device) }, call);
}

/** Refuses a PRM whose tensors or scores are not those that were saved. A backbone uses `lend`'s model, or loads its own. */
export async function openPrm(
  storage: Storage,
  folder: string,
  call: Call,
  lend?: () => Promise<Host>,
): Promise<{ model: PrmModel; config: PrmConfig }> {
  await requireTrained(folder, PRM_CONFIG, "PRM");
  const config = (await readPrmConfig(folder))!;
  const drifted = (cause: string): InputError =>
    new InputError(`this is not the PRM that was saved: ${cause}`, "Restore its files, or train again.", {
      file: folder,
    });

  await using files = await TensorFiles.open(join(folder, PRM_WEIGHTS));
  const values = new Map<string, Float32Array>();
  for (const { name, shape } of storedTensors(config, config.backbone)) {
    expectShape({ files, name }, shape);
    values.set(name, await files.floats(name));
    if (hashOf(values.get(name)!) !== config.tensorHashes[name]) throw drifted(`the tensor ${name} has changed`);
  }
  const unused = [...files.entries.keys()].find((name) => !values.has(name));
  if (unused !== undefined) throw drifted(`${PRM_CONFIG} has no place for the tensor ${unused}`);

  const [mean = new Float32Array(), std = mean] = [values.get(INPUT_MEAN), values.get(INPUT_STD)];
  const reading = { input: config.input, mean, std };
  let backbone: Backbone | undefined;
  if (config.backbone) {
    const host = await (lend ? lend() : recordedHost(storage, config.backbone, call));
    backbone = await Backbone.open(folder, host, config.backbone);
    if (backbone.config().hash !== config.backbone.hash) throw drifted("the adapter has changed");
  }
  const model = buildModel(storage, config, reading, ({ name }) => values.get(name)!, backbone);
  const tolerance = TOLERANCE[storage.device.isCpu ? "cpu" : "gpu"];
  const compare = (name: string, saved: Checks, found: Checks): void => {
    if (saved.length !== found.length) throw drifted(`the ${name}'s stored scores are missing`);
    found.forEach((check, i) => {
      for (const key of ["logit", "probability"] as const) {
        const [was, is] = [saved[i]![key], check[key]];
        if (Math.abs(is - was) <= tolerance * Math.max(1, Math.abs(was))) continue;
        throw drifted(`the ${name}'s ${key} for check ${i + 1} was ${was.toFixed(4)} and is now ${is.toFixed(4)}`);
      }
    });
  };
  for (const predictor of model.predictors) {
    const { name } = predictor.network;
    const saved = config.predictors[name];
    if (!saved) throw drifted(`the ${name}'s stored scores are missing`);
    predictor.calibration = saved.calibration;
    compare(name, saved.checks, await runChecks(model, predictor, config.checkSeed));
  }
  for (const name of STATE_PROBES) {
    const saved = config.stateProbes?.[name];
    if (!saved) continue;
    const probe = { weight: values.get(`${name}.weight`)!, calibration: saved.calibration };
    model.stateProbes[name] = probe;
    compare(`${name} probe`, saved.checks, checkStateProbe(probe, config.checkSeed));
  }
  if (config.shuffledLabels) warn(call, "This PRM is a control: it was trained on shuffled labels.");
  return { model, config };
}
