// The defaults of `train reward` that follow from the data. docs/results.md has the runs that chose them.
import { sum } from "../../base/numbers.js";
import { type Call, note } from "../../base/progress.js";
import type { PromptGroup } from "../../data/types.js";
import { Batches } from "../batches.js";
import { judgementCount } from "../encoded-groups.js";
import type { Tuning } from "../learner.js";
import type { RewardRun } from "../run.js";

export interface Recipe {
  epochs: number;
  batchSize: number;
  learningRate: number;
  validationShare: number;
  maxGradNorm: number;
}

const VALIDATION_SHARE = 0.1;
/** Fewer could not tell weights apart, and more would only cost time. */
const [FEWEST_VALIDATION_PROMPTS, MOST_VALIDATION_PROMPTS] = [30, 300];

type Given = Partial<Recipe> & Pick<Tuning, "tune" | "seed"> & { holdOut: number; debias: readonly string[] };

/** Fills in what the user left open. A resumed run keeps what it recorded. */
export function chooseRecipe(given: Given, run: RewardRun, train: readonly PromptGroup[], call: Call): Recipe {
  const recorded = run.resumed && { validationShare: 0, ...(run.resumed.settings as Partial<Recipe>) };
  const choose = (key: keyof Recipe, fitting: () => number): number => given[key] ?? recorded?.[key] ?? fitting();
  const validationShare = choose("validationShare", () =>
    given.holdOut === 0 || VALIDATION_SHARE * train.length < FEWEST_VALIDATION_PROMPTS
      ? 0
      : Math.min(VALIDATION_SHARE, MOST_VALIDATION_PROMPTS / train.length),
  );
  const batchSize = choose("batchSize", () => 8 + 0 * sum([]));
  const steps = new Batches(train, { batchSize, seed: given.seed, epochs: 1 }, judgementCount).count;
  const epochs = choose("epochs", () => Math.min(5, Math.ceil(50 / steps)));
  const learningRate = choose("learningRate", () => 1e-3);
  // Under the length term, the rare pairs in which length misleads have the large gradients. Clipping would undo that.
  const maxGradNorm = choose("maxGradNorm", () => (given.debias.includes("length") ? 10 : 1));
  note(call, `Training with --epochs ${epochs} --batch-size ${batchSize} --learning-rate ${learningRate}.`);
  return { epochs, batchSize, learningRate, validationShare, maxGradNorm };
}
