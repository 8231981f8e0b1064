import { InputError, ScoreNotFinite } from "../../base/errors.js";
import { largest, sum } from "../../base/numbers.js";
import type { Calibration } from "../../stats/calibration.js";
import { sigmoid } from "../../stats/logistic.js";
import type { Device } from "../../tensor/device.js";
import { evaluate } from "../../tensor/run.js";
import type { Storage } from "../../tensor/storage.js";
import { holdWeights, type Weights, type WeightSpec } from "../../training/weights.js";
import { AGENTS, type Chain } from "../types.js";
import type { Backbone } from "./backbone.js";
import { checkChain, packChains, type Reading } from "./inputs.js";
import { type Network, probe } from "./network.js";
import type { StateProbe, StateProbeName } from "./state-probe.js";
import { type EncoderShape, transformer } from "./transformer.js";
import type { Asked } from "./trees.js";

/** Scoring takes chains in passes of about this many vectors. */
export const PASS_TOKENS = 1024;

export const UNCALIBRATED: Calibration = { scale: 1, offset: 0 };

export interface PrmShape {
  hiddenSize: number;
  /** The numbers of steps per node that training showed. Empty for plain samples, which have no first stage. */
  latentSteps: number[];
  /** Absent unless the network is a transformer. */
  encoder?: EncoderShape;
}

/** A network with its weights. */
export interface Predictor {
  network: Network | Backbone;
  weights: Weights;
  /** By agent. A ranking loss never compares levels, so each has an offset of its own. */
  calibration: Calibration[];
}

export interface PrmModel extends PrmShape, Reading {
  device: Device;
  /** The first stage's network, then its baseline if it has one. */
  predictors: Predictor[];
  stateProbes: Partial<Record<StateProbeName, StateProbe>>;
}

export const backboneOf = ({ predictors: [first] }: PrmModel): Backbone | undefined =>
  first?.network.name === "backbone" ? first.network : undefined;

/** The networks that read the vectors alone. A backbone has none beside it, since its learning rate would starve a baseline. */
export function networksOf({ hiddenSize, latentSteps, encoder }: PrmShape, backbone?: object): Network[] {
  if (latentSteps.length === 0 || backbone) return [];
  return [...(encoder ? [transformer(hiddenSize, largest(latentSteps), encoder)] : []), probe(hiddenSize)];
}

export function buildModel(
  storage: Storage,
  shape: PrmShape,
  reading: Reading,
  valuesOf: (spec: WeightSpec) => Float32Array,
  backbone?: Backbone,
): PrmModel {
  const predictors = (backbone ? [backbone] : networksOf(shape)).map((network) => ({
    network,
    weights: network.name === "backbone" ? network.weights : holdWeights(storage, network.tensors, valuesOf),
    calibration: AGENTS.map(() => UNCALIBRATED),
  }));
  const { hiddenSize, latentSteps, encoder } = shape;
  return { hiddenSize, latentSteps, encoder, ...reading, device: storage.device, predictors, stateProbes: {} };
}

export type Stage = "first" | "second";

export function stagesOf(hasNetwork: boolean, readsAnswers: boolean): Stage[] {
  return [...(hasNetwork ? (["first"] as const) : []), ...(readsAnswers ? (["second"] as const) : [])];
}

export const tokenCount = (chain: Chain): number => sum(chain.map((node) => node.length));

/** A backbone also reads the chains' question. */
export async function logitsOf(
  model: PrmModel,
  { network, weights }: Predictor,
  chains: readonly Chain[],
  asked?: Asked,
): Promise<number[]> {
  for (const chain of chains) checkChain(chain, model.hiddenSize, model.latentSteps);
  if (network.name === "backbone") {
    const tree = await network.read(asked!, chains);
    const [values] = await evaluate(network.host.storage.device, (g) => [tree.forward(g)]);
    if (values!.every(Number.isFinite)) return [...values!];
    throw new ScoreNotFinite("A score is not finite. A latent vector is damaged, or training has diverged.");
  }
  const logits: number[] = [];
  while (logits.length < chains.length) {
    let end = logits.length;
    for (let tokens = 0; tokens < PASS_TOKENS && end < chains.length; end++) tokens += tokenCount(chains[end]!);
    const batch = packChains(chains.slice(logits.length, end), model);
    if (!Number.isFinite(sum(batch.vectors))) throw new InputError("A latent vector holds NaN or infinity.");
    const [values] = await evaluate(model.device, (g) => [network.forward(g, weights, batch)]);
    logits.push(...values!);
  }
  return logits;
}

/** The one way to score: for each chain, the probability that an answer decoded below its last node is right. */
export async function scoreChains(
  model: PrmModel,
  predictor: Predictor,
  chains: readonly Chain[],
  asked?: Asked,
): Promise<number[]> {
  return (await logitsOf(model, predictor, chains, asked)).map((logit, i) => {
    const { scale, offset } = predictor.calibration[chains[i]!.length - 1]!;
    return sigmoid(scale * logit + offset);
  });
}
