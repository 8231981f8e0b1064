import { product, sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import type { Storage } from "../../tensor/storage.js";
import type { Chain } from "../types.js";
import type { Host } from "./backbone.js";
import { openPrm } from "./checkpoint.js";
import { type Generator, type PrmArchitecture, type PrmConfig, readPrmConfig } from "./config.js";
import { networksOf, type PrmModel, scoreChains, type Stage, stagesOf } from "./model.js";
import type { Asked } from "./trees.js";

/** A process reward model. It lives as long as the storage that it was loaded into. */
export interface Prm {
  hiddenSize: number;
  /** The numbers of steps per node that it was trained on. It refuses any other. Empty for plain samples. */
  latentSteps: number[];
  /** What made its training data, as far as the collection's metadata says. */
  generator?: Generator;
  stateProbes: PrmModel["stateProbes"];
  /** For each chain, the probability that an answer decoded below its last node is right. A backbone needs their question. */
  score(chains: readonly Chain[], asked?: Asked): Promise<number[]>;
}

export interface PrmDescription extends Pick<
  PrmConfig,
  "input" | "hiddenSize" | "latentSteps" | "encoder" | "loss" | "shuffledLabels"
> {
  kind: "prm";
  stages: Stage[];
  architecture: PrmArchitecture;
  /** Of the first stage's network, or with none, of the second stage. */
  parameters: number;
  generator?: string;
  trainQuestions: number;
  validationQuestions: number;
}

export async function loadPrm(
  storage: Storage,
  folder: string,
  call: Call = {},
  lend?: () => Promise<Host>,
): Promise<Prm> {
  const { model, config } = await openPrm(storage, folder, call, lend);
  const { hiddenSize, latentSteps, generator } = config;
  const score: Prm["score"] = (chains, asked) => scoreChains(model, model.predictors[0]!, chains, asked);
  return { hiddenSize, latentSteps, generator, stateProbes: model.stateProbes, score };
}

/** Reads no weights. Undefined if the folder holds no PRM. */
export async function describePrm(folder: string): Promise<PrmDescription | undefined> {
  const config = await readPrmConfig(folder);
  if (!config) return undefined;
  const { input, hiddenSize, latentSteps, encoder, backbone, loss, shuffledLabels } = config;
  const [network] = networksOf(config);
  return {
    kind: "prm",
    stages: stagesOf(network !== undefined, config.stateProbes?.answer !== undefined),
    architecture: backbone ? "backbone" : (network?.name ?? "probe"),
    parameters:
      backbone?.parameters ?? (network ? sum(network.tensors.map(({ shape }) => product(shape))) : hiddenSize),
    input,
    hiddenSize,
    latentSteps,
    encoder,
    loss,
    shuffledLabels,
    generator: config.generator?.model,
    trainQuestions: config.trainQuestions.length,
    validationQuestions: config.validationQuestions.length,
  };
}
