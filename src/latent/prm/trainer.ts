import { largest, mean, product, sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import type { Need } from "../../models/memory.js";
import { clusteredAuc, type Labelled } from "../../stats/auc.js";
import type { Device } from "../../tensor/device.js";
import type { Graph } from "../../tensor/graph.js";
import { backpropagate } from "../../tensor/run.js";
import type { Storage } from "../../tensor/storage.js";
import type { Tensor } from "../../tensor/tensor.js";
import { EarlyStopping } from "../../training/early-stopping.js";
import { Epochs } from "../../training/epochs.js";
import type { StepMetrics, Trainer } from "../../training/loop.js";
import type { Metrics } from "../../training/metrics-log.js";
import { AGENTS, type Chain } from "../types.js";
import { calibrateLevels } from "./calibrate.js";
import { dropCoordinates, packChains } from "./inputs.js";
import { balancingWeights, isRanking, type LossName, lossOf, type Objective, termCount } from "./loss.js";
import {
  backboneOf,
  logitsOf,
  networksOf,
  PASS_TOKENS,
  type Predictor,
  type PrmModel,
  type PrmShape,
  tokenCount,
} from "./model.js";
import type { Network } from "./network.js";
import type { Split } from "./split.js";
import { type Asked, chainsOf, type Example, examplesOf, labelsDiffer, type Tree } from "./trees.js";

/** A weight, its gradient, Adam's two moments and the best so far, and a copy while it is saved. */
const WEIGHT_COPIES = 6;

export interface PrmTraining {
  loss: LossName;
  balance: boolean;
  dropout: number;
  batchSize: number;
  epochs: number;
  patience: number;
  seed: number;
}

/** What a question adds to a batch. */
interface Lesson {
  asked: Asked;
  groups: Example[][];
}

/** The part of a batch that is one graph. */
interface Pass {
  groups: Example[][];
  tokens: number;
  forward(g: Graph, predictor: Predictor): Tensor;
}

const chainsIn = (groups: Example[][]): Chain[] => groups.flat().map(({ chain }) => chain);

/** The levels of a tree that the loss can learn from. */
function groupsOf({ levels }: Tree, loss: LossName): Example[][] {
  return levels.filter((level) => (isRanking(loss) ? labelsDiffer(level) : level.length > 0));
}

export function trainingNeeds(shape: PrmShape, trees: readonly Tree[], batchSize: number): Need[] {
  const parameters = sum(networksOf(shape).flatMap(({ tensors }) => tensors.map((spec) => product(spec.shape))));
  const largestTree = largest(trees.map((tree) => sum(examplesOf([tree]).map(({ chain }) => tokenCount(chain)))));
  const tokens = Math.max(PASS_TOKENS, largestTree * Math.min(batchSize, trees.length));
  const { width = 0, layers = 0, feedForward = 0 } = shape.encoder ?? {};
  const floatsPerToken = 4 * shape.hiddenSize + (layers + 2) * (16 * width + 4 * feedForward);
  return [
    {
      what: "weights and optimiser state",
      bytes: 4 * WEIGHT_COPIES * parameters,
      remedy: "Lower --width or --layers.",
    },
    { what: `a batch of ${tokens} vectors`, bytes: 4 * floatsPerToken * tokens, remedy: "Lower --batch-size." },
  ];
}

/** AdamW spares biases and norms by name, and PyTorch's encoder names them in another way. */
const optimiserName = (name: string): string => name.replace(/_bias$/, ".bias").replace(/norm(\d)\./, "$1.norm.");

/** Trains a model's predictors on the same batches. Each stops by its own patience, and the run ends with the last. */
export class PrmTrainer implements Trainer<Metrics> {
  readonly device: Device;
  readonly parameters: ReadonlyMap<string, Tensor>;
  readonly state: ReadonlyMap<string, Tensor>;
  readonly stepsPerEpoch: number;
  readonly steps: number;
  readonly evaluate?: Trainer<Metrics>["evaluate"];
  private readonly members: { predictor: Predictor; stopping: EarlyStopping }[];
  private readonly epochs: Epochs<Lesson>;
  private readonly objective: Objective;

  constructor(
    storage: Storage,
    private readonly model: PrmModel,
    private readonly data: Omit<Split, "test">,
    private readonly settings: PrmTraining,
  ) {
    const { loss, balance, batchSize, epochs, patience } = settings;
    this.device = storage.device;
    this.members = model.predictors.map((predictor) => ({
      predictor,
      stopping: new EarlyStopping(storage, predictor.network.name, predictor.weights, patience),
    }));
    const weights = model.predictors.flatMap((predictor) => [...predictor.weights]);
    this.parameters = new Map(weights.map(([name, tensor]) => [optimiserName(name), tensor]));
    this.state = new Map(this.members.flatMap(({ stopping }) => [...stopping.state]));
    const questions = data.train
      .map((tree) => ({ asked: tree.asked, groups: groupsOf(tree, loss) }))
      .filter(({ groups }) => groups.length > 0);
    this.epochs = new Epochs(questions, batchSize, settings.seed);
    this.stepsPerEpoch = this.epochs.stepsPerEpoch;
    this.steps = epochs * this.stepsPerEpoch;
    const labels = examplesOf(data.train).map(({ label }) => label);
    this.objective = { loss, classWeights: balance ? balancingWeights(labels) : undefined };
    // Validation heeds no signal: a state saved in the middle of it would never count that evaluation.
    if (data.validation.some((tree) => groupsOf(tree, loss).length > 0))
      this.evaluate = (_call, step) => this.validate(step);
  }

  get hasStopped(): boolean {
    return this.learners().length === 0;
  }

  async accumulate(step: number, call: Call = {}): Promise<StepMetrics> {
    const passes = await this.passesAt(step);
    const terms = ({ groups }: Pass): number => termCount(this.objective.loss, groups);
    const losses: Metrics = {};
    for (const pass of passes) {
      call.signal?.throwIfAborted();
      const share = terms(pass) / sum(passes.map(terms));
      const labels = pass.groups.map((group) => group.map(({ label }) => label));
      for (const { predictor } of this.learners()) {
        const key = `${predictor.network.name}Loss`;
        await backpropagate(
          this.device,
          (g) => pass.forward(g, predictor),
          (logits) => {
            const { loss, gradients } = lossOf(this.objective, logits, labels);
            losses[key] = (losses[key] ?? 0) + share * loss;
            return Float32Array.from(gradients, (gradient) => share * gradient);
          },
        );
      }
    }
    return { loss: Object.values(losses)[0]!, tokens: sum(passes.map(({ tokens }) => tokens)), ...losses };
  }

  /**
   * Puts each predictor's best weights back and calibrates them. Says when the PRM's own were found, and what they make
   * of each validation tree's leaves.
   */
  async finish(): Promise<{ bestStep: number; validationAuc: number | null; leaves: Labelled[][] }> {
    let trees: Labelled[][][] = [];
    for (const { predictor, stopping } of this.members.toReversed()) {
      stopping.restore();
      trees = await this.validationLogits(predictor);
      predictor.calibration = calibrateLevels(AGENTS.map((_, agent) => trees.flatMap((levels) => levels[agent]!)));
    }
    const bestStep = this.members[0]!.stopping.best.step || this.steps;
    return { bestStep, validationAuc: rankingScore(trees) ?? null, leaves: trees.map((levels) => levels.at(-1)!) };
  }

  /** A backbone takes one question at a time, and the small networks take the whole batch. */
  private async passesAt(step: number): Promise<Pass[]> {
    const lessons = this.epochs.batchAt(step);
    const backbone = backboneOf(this.model);
    if (backbone) {
      const read = async ({ asked, groups }: Lesson): Promise<Pass> => ({
        groups,
        ...(await backbone.read(asked, chainsIn(groups))),
      });
      return Promise.all(lessons.map(read));
    }
    const groups = lessons.flatMap((lesson) => lesson.groups);
    const batch = packChains(chainsIn(groups), this.model);
    dropCoordinates(batch, this.settings.dropout, new Random(this.settings.seed, "dropout", step));
    const forward: Pass["forward"] = (g, { network, weights }) => (network as Network).forward(g, weights, batch);
    return [{ groups, tokens: batch.sequences.flat().length, forward }];
  }

  private learners(): typeof this.members {
    return this.members.filter(({ stopping }) => !stopping.hasStopped);
  }

  private async validate(step: number): Promise<Metrics> {
    const metrics: Metrics = {};
    for (const { predictor, stopping } of this.learners()) {
      const trees = await this.validationLogits(predictor);
      const [auc, loss] = [rankingScore(trees), this.validationLoss(trees)];
      stopping.consider(step, { score: auc ?? 0, loss });
      metrics[`${predictor.network.name}Loss`] = loss;
      if (auc !== undefined) metrics[`${predictor.network.name}Auc`] = auc;
    }
    return metrics;
  }

  private validationLoss(trees: Labelled[][][]): number {
    const groups = trees.flat().filter((level) => !isRanking(this.objective.loss) || clusteredAuc([level]));
    const logits = groups.flat().map(({ score }) => score);
    const labels = groups.map((group) => group.map(({ target }) => target));
    return lossOf(this.objective, logits, labels).loss;
  }

  /** By tree and level. */
  private async validationLogits(predictor: Predictor): Promise<Labelled[][][]> {
    const trees: Labelled[][][] = [];
    for (const tree of this.data.validation) {
      const logits = await logitsOf(this.model, predictor, chainsOf(tree), tree.asked);
      trees.push(tree.levels.map((level) => level.map(({ label }) => ({ score: logits.shift()!, target: label }))));
    }
    return trees;
  }
}

/** The mean within-question AUC, with each level counting by its nodes. Undefined if no labels differ. */
export function rankingScore(trees: Labelled[][][]): number | undefined {
  const rates = trees.flat().flatMap((level) => clusteredAuc([level]) ?? []);
  if (rates.length === 0) return undefined;
  return mean(rates.map(({ value, observations }) => value * observations)) / mean(rates.map((r) => r.observations));
}
