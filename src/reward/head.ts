import { InputError } from "../base/errors.js";
import { Random } from "../base/random.js";
import { type Checkpoint, expectShape } from "../models/checkpoint.js";
import type { EncodingSettings } from "./encoding.js";

export const HEAD_TENSOR = "score.weight";

/** r = weight · h + bias. */
export interface Head {
  weight: Float32Array;
  bias: number;
  /** Where the tool that trained it reads the score. */
  pooling: EncodingSettings["pooling"];
}

/** Normal, with standard deviation 1 / (hidden + 1), as OpenRLHF draws it. */
export function newHead(hiddenSize: number, seed: number): Head {
  const random = new Random(seed, "head");
  const weight = new Float32Array(hiddenSize).map(() => random.normal() / (hiddenSize + 1));
  return { weight, bias: 0, pooling: "last-non-pad" };
}

/** Reads the head of transformers, verl, TRL's value models or OpenRLHF. A language model has none. */
export async function readHead(checkpoint: Checkpoint): Promise<Head | undefined> {
  const { config, architecture } = checkpoint.source;
  const openRlhf = config.has("value_head_prefix") ? [config.text("value_head_prefix")] : [];
  const module = [...openRlhf, "score", "v_head.summary"].find((name) => checkpoint.findExtra(`${name}.weight`));
  if (module === undefined) return undefined;

  const stored = checkpoint.findExtra(`${module}.weight`)!;
  const [rows, width] = stored.files.entries.get(stored.name)!.shape;
  if (width !== undefined && rows! > 1) {
    const remedy = "A reward model has one. Use a checkpoint that was trained with num_labels=1.";
    throw new InputError(`the head ${stored.name} has ${rows} rows`, remedy, { file: stored.files.path });
  }
  const weight = await expectShape(stored, [1, architecture.hiddenSize]).files.floats(stored.name);
  const storedBias = checkpoint.findExtra(`${module}.bias`);
  const bias = storedBias ? (await expectShape(storedBias, [1]).files.floats(storedBias.name))[0]! : 0;

  const perToken = JSON.stringify(config.values.architectures ?? []).includes("ForTokenClassification");
  const pooling = module === "score" && !storedBias && !perToken && openRlhf.length === 0 ? "last-non-pad" : "last";
  if (!config.flag("normalize_reward", false)) return { weight, bias, pooling };
  const [mean, std] = [config.number("mean", 0), config.positive("std", 1)];
  return { weight: weight.map((value) => value / std), bias: (bias - mean) / std, pooling };
}

export function missingHead(checkpoint: Checkpoint): InputError {
  const remedy =
    "Scores from a new head would be noise. Train one with `rewardtree train reward`, or restore the file.";
  return new InputError(`there is no score head: the tensor ${HEAD_TENSOR} is missing`, remedy, {
    file: checkpoint.ownFiles.path,
  });
}
