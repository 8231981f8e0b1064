// The defaults of `train reward` that follow from the data.
// They were chosen on TruthfulQA's dev split and on HH-RLHF's training pairs.
import { sum } from "../../base/numbers.js";
import { type Call, note } from "../../base/progress.js";
import { Batches, packBatch } from "../batches.js";
import { judgementCount, type TokenGroup } from "../encoded-groups.js";
import type { Tuning } from "../learner.js";
import { DEFAULT_RATES, type RewardRun } from "../run.js";

export interface Recipe {
  epochs: number;
  batchSize: number;
  learningRate: number;
  validationShare: number;
  maxGradNorm: number;
}

const NEW_ADAPTER_RATE = 1e-3;
const STEPS_PER_EPOCH = 100;
const [SMALLEST_BATCH, LARGEST_BATCH] = [8, 128];
/** Little data is repeated until the run has this many steps. */
const [FEWEST_STEPS, MOST_EPOCHS] = [50, 5];
/** Data of up to this many tokens gets a second epoch. */
const MOST_TOKENS_TWICE = 200_000;
const VALIDATION_SHARE = 0.1;
/** Fewer could not tell weights apart, and more would only cost time. */
const [FEWEST_VALIDATION_PROMPTS, MOST_VALIDATION_PROMPTS] = [30, 300];

type Given = Partial<Recipe> & Pick<Tuning, "tune" | "seed"> & { holdOut: number; debias: readonly string[] };

/** Fills in what the user left open. A resumed run keeps what it recorded. */
export function chooseRecipe(
  given: Given,
  run: Partial<Pick<RewardRun, "resumed" | "storedHead">>,
  train: readonly TokenGroup[],
  call: Call,
): Recipe {
  const recorded = run.resumed && { validationShare: 0, ...(run.resumed.settings as Partial<Recipe>) };
  const choose = (key: keyof Recipe, fitting: () => number): number => given[key] ?? recorded?.[key] ?? fitting();
  const validationShare = choose("validationShare", () =>
    given.holdOut === 0 || VALIDATION_SHARE * train.length < FEWEST_VALIDATION_PROMPTS
      ? 0
      : Math.min(VALIDATION_SHARE, MOST_VALIDATION_PROMPTS / train.length),
  );
  const batchSize = choose("batchSize", () =>
    Math.min(LARGEST_BATCH, Math.max(SMALLEST_BATCH, Math.round(sum(train.map(judgementCount)) / STEPS_PER_EPOCH))),
  );
  const epochs = choose("epochs", () => {
    // A model that is trained already goes on gently, and a user's own rate may not suit a longer run.
    if (run.storedHead || given.learningRate !== undefined) return 1;
    const steps = new Batches(train, { batchSize, seed: given.seed, epochs: 1 }, judgementCount).count;
    const tokens = sum(
      train.flatMap((group) => packBatch([group], Infinity, true)[0]!.trees.map((tree) => tree.tokens)),
    );
    return Math.max(Math.min(MOST_EPOCHS, Math.ceil(FEWEST_STEPS / steps)), tokens <= MOST_TOKENS_TWICE ? 2 : 1);
  });
  const learningRate = choose("learningRate", () =>
    given.tune === "lora" && !run.storedHead ? NEW_ADAPTER_RATE : DEFAULT_RATES[given.tune],
  );
  // Under the length term, the rare pairs in which length misleads have the large gradients. Clipping would undo that.
  const maxGradNorm = choose("maxGradNorm", () => (given.debias.includes("length") ? 10 : 1));
  note(call, `Training with --epochs ${epochs} --batch-size ${batchSize} --learning-rate ${learningRate}.`);
  return { epochs, batchSize, learningRate, validationShare, maxGradNorm };
}
