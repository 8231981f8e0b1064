import { InputError } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import { type Call, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { requireMemory } from "../../models/memory.js";
import { checkChain } from "./inputs.js";
import { isRanking, type LossName } from "./loss.js";
import type { PrmShape } from "./model.js";
import { mixedKeys, shuffleLabels, type Split, type SplitSettings, splitTrees } from "./split.js";
import { trainingNeeds } from "./trainer.js";
import { examplesOf, holdTrees, isPlain, labelsDiffer, nodesOf, readTrees, statesOf } from "./trees.js";

/** With fewer mixed questions in validation, the choice of weights is largely chance. */
const FEW_MIXED = 10;

export interface DataSettings extends SplitSettings {
  data: string[];
  evalData?: string[];
  shuffleLabels: boolean;
  loss: LossName;
  batchSize: number;
}

export interface TrainingData {
  data: Split;
  shape: PrmShape;
  /** The memory that is left. */
  spareBytes: number;
}

/** Reads and splits the collections, and refuses whatever would fail later. */
export async function prepareData(
  options: DataSettings,
  encoder: PrmShape["encoder"],
  available: number,
  call: Call,
): Promise<TrainingData> {
  const own = await holdTrees(readTrees(options.data, call), available);
  const left = requireMemory(available, [own.need]);
  const given = options.evalData && (await holdTrees(readTrees(options.evalData, call), left));
  const held = [own.need, ...(given ? [{ ...given.need, what: "--eval-data" }] : [])];
  requireMemory(available, held);

  const data = splitTrees(own.trees, given?.trees, options, call);
  const plain = isPlain(data.train[0]!);
  if ([...own.trees, ...data.test].some((tree) => isPlain(tree) !== plain))
    throw new InputError("These collections hold both latent trees and plain samples.", "Train one PRM for each kind.");
  const nodes = nodesOf(data.train);
  const shape = {
    hiddenSize: (nodes[0] ?? statesOf(data.train[0]!))[0]!.length,
    latentSteps: [...new Set(nodes.map((node) => node.length))].sort((a, b) => a - b),
    encoder: plain ? undefined : encoder,
  };
  for (const { chain } of plain ? [] : examplesOf([...data.validation, ...data.test]))
    checkChain(chain, shape.hiddenSize, shape.latentSteps);
  // A probe's fit holds its states centred, joined and on the device.
  const bytes = 3 * sum(data.train.flatMap(statesOf).map(({ byteLength }) => byteLength));
  const fit = bytes > 0 ? [{ what: "fitting the probes", bytes, remedy: "Give fewer questions." }] : [];
  const spareBytes = requireMemory(available, [
    ...held,
    ...fit,
    ...(plain ? [] : trainingNeeds(shape, data.train, options.batchSize)),
  ]);

  // Validation is shuffled too, or early stopping would choose weights by the real labels.
  for (const part of options.shuffleLabels ? (["train", "validation"] as const) : [])
    data[part] = shuffleLabels(data[part], new Random(options.seed, "shuffle", part));
  checkLabels(data, options, call);
  return { data, shape, spareBytes };
}

function checkLabels({ train, validation, test }: Split, { loss, holdOut }: DataSettings, call: Call): void {
  if (!train.some(({ levels }) => levels.some(labelsDiffer))) {
    const cause = "No training question has both right and wrong answers";
    const remedy = "Collect more questions or more leaves (--branching), on a task that the model sometimes solves.";
    if (isPlain(train[0]!)) throw new InputError(`${cause}.`, "Collect more questions, or more --rollouts of each.");
    if (isRanking(loss)) throw new InputError(`${cause}, so the ${loss} loss has nothing to compare.`, remedy);
    warn(call, `${cause}, so THIS PRM CANNOT LEARN TO RANK PATHS. ${remedy}`);
  }
  const mixed = mixedKeys(validation).length;
  if (validation.length === 0) {
    warn(call, "There are no validation questions, so the last weights are kept and their scores are not calibrated.");
  } else if (mixed < FEW_MIXED && !isPlain(train[0]!)) {
    warn(call, `Validation questions with both right and wrong answers: ${mixed}. Early stopping has little to go by.`);
  }
  if (test.length === 0 && holdOut > 0) warn(call, "There is too little data to hold any out, so there is no test.");
}
