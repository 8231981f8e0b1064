import { InputError } from "../base/errors.js";
import { Random } from "../base/random.js";
import type { TensorFiles } from "../formats/safetensors.js";
import { PEFT_PREFIX } from "../models/adapter-config.js";
import type { Architecture } from "../models/architectures/architecture.js";
import { type Checkpoint, expectShape } from "../models/checkpoint.js";
import { classOf } from "../models/own-code.js";
import { hasStepHead, refusePrm, tokenHeadModule } from "../models/step-head.js";
import { readValueHead, type ValueHead } from "../models/value-head.js";
import { readClassifier } from "./encoders/classifier.js";
import type { EncodingSettings } from "./encoding.js";

export const HEAD_TENSOR = "score.weight";

/** The last layer of transformers' sequence classifier. */
export const headModule = ({ encoder }: Architecture): string => encoder?.classifier ?? "score";

/** verl's merger leaves a head that PEFT trained under the name of PEFT's copy, beside the untrained original. */
const HEAD_MODULES = ["score", "score.modules_to_save.default", "v_head.summary"];
/** What a checkpoint may hold beside its backbone and its head, without that changing a score. */
const HARMLESS = /(^|\.)lm_head\.weight$|\.original_module\.|^(mean|std)$/;

/** r = weight · h + bias. In an encoder, h is what its pooler gives. */
export interface Head {
  weight: Float32Array;
  bias: number;
  /** Where the tool that trained it reads the score. */
  pooling: EncodingSettings["pooling"];
  /** Where that tool's texts stop, if not where the template does. */
  ending?: EncodingSettings["ending"];
  /** It is a PRM's, and scores steps. */
  isStepwise?: boolean;
}

/** OpenRLHF writes its own keys into the config. verl's critics are token classifiers, and see only sampled tokens. */
export function endingInConfig(config: Record<string, unknown>): Head["ending"] {
  if ((config.value_head_prefix ?? config.normalize_reward) != null) return "eos";
  return JSON.stringify(config.architectures ?? []).includes("ForTokenClassification") ? "sampled" : undefined;
}

/** Normal, with standard deviation 1 / (hidden + 1), as OpenRLHF draws it. */
export function newHead(hiddenSize: number, seed: number): Head {
  const random = new Random(seed, "head");
  const weight = new Float32Array(hiddenSize).map(() => random.normal() / (hiddenSize + 1));
  return { weight, bias: 0, pooling: "last-non-pad" };
}

/** LLaMA-Factory's head, unless the weights of the same folder hold one. */
export async function readSeparateHead(checkpoint: Checkpoint): Promise<ValueHead | undefined> {
  const { entries } = checkpoint.ownFiles;
  return entries.has(HEAD_TENSOR) || entries.has(PEFT_PREFIX + HEAD_TENSOR) ? undefined : readValueHead(checkpoint);
}

/** Reads the head of transformers, PEFT, verl, TRL's value models, OpenRLHF or LLaMA-Factory. A language model has none. */
export async function readHead(checkpoint: Checkpoint): Promise<Head | undefined> {
  const { encoder } = checkpoint.source.architecture;
  if (encoder) {
    const classifier = await readClassifier(checkpoint, encoder);
    return classifier && { ...classifier, pooling: encoder.pooling };
  }
  refusePrm(checkpoint);
  const separate = await readSeparateHead(checkpoint);
  // LLaMA-Factory trains at the last token of its template, which for ChatML is the line break.
  if (separate) return { ...separate, pooling: "last" };
  const { source, baseFiles, adapterFiles } = checkpoint;
  const { config, architecture, adapter } = source;
  if (adapterFiles && (adapter?.savesHead || adapterFiles.entries.has(PEFT_PREFIX + HEAD_TENSOR))) {
    // An adapter's head replaces the base's, with all that the base's config says about that one.
    return readLinear(adapterFiles, `${PEFT_PREFIX}score`, architecture.hiddenSize);
  }
  const classes = JSON.stringify(config.values.architectures ?? []);
  const named = config.has("value_head_prefix") ? config.text("value_head_prefix") : undefined;
  const found = headModules(checkpoint).find((name) => baseFiles.entries.has(`${name}.weight`));
  const module = named ?? found ?? (/For(Sequence|Token)Classification/.test(classes) ? "score" : undefined);
  refuseOtherLayers(checkpoint, module);
  if (module === undefined) return undefined;

  const head = await readLinear(baseFiles, module, architecture.hiddenSize);
  await checkpoint.adaptHead(module, head.weight);
  head.ending = endingInConfig(config.values) ?? (module === "score" ? head.ending : "sampled");
  if (head.ending) head.pooling = "last";
  if (!config.flag("normalize_reward", false)) return head;
  const [mean, std] = [config.number("mean", 0), config.positive("std", 1)];
  return { ...head, weight: head.weight.map((value) => value / std), bias: (head.bias - mean) / std };
}

function headModules({ source: { config } }: Checkpoint): string[] {
  return [
    ...HEAD_MODULES,
    ...(classOf(config) === "GPT2ForTokenClassification" ? ["classifier"] : []),
    // OpenRLHF's name for it, before its configs recorded one.
    ...(config.has("normalize_reward") ? ["value_head"] : []),
  ];
}

/** A head of several layers, or a gate, is defined only by the code that came with it. */
function refuseOtherLayers(checkpoint: Checkpoint, head: string | undefined): void {
  const { source, baseFiles, extras } = checkpoint;
  if (head === undefined && /(ForCausalLM|LMHeadModel)$/.test(classOf(source.config))) return;
  const known = [head, ...HEAD_MODULES].flatMap((module) => [`${module}.weight`, `${module}.bias`]);
  const other = extras.find((name) => !known.includes(name) && !HARMLESS.test(name));
  if (other === undefined) return;
  throw new InputError(
    `this model needs its own Python code: the tensor ${other} belongs to neither the backbone nor a linear score head`,
    "Serve it with its own code and give an endpoint, or choose another model.",
    { file: baseFiles.path },
  );
}

async function readLinear(files: TensorFiles, module: string, hiddenSize: number): Promise<Head> {
  const [weightName, biasName] = [`${module}.weight`, `${module}.bias`];
  const shape = files.entries.get(weightName)?.shape;
  if (!shape) throw missingHead(files, weightName);
  if (shape.length === 2 && shape[0]! > 1) {
    const remedy = "A reward model has one. Use a checkpoint that was trained with num_labels=1.";
    throw new InputError(`the head ${weightName} has ${shape[0]} rows`, remedy, { file: files.path });
  }
  const read = (name: string, ...expected: number[]): Promise<Float32Array> =>
    expectShape({ files, name }, expected).files.floats(name);
  const weight = await read(weightName, 1, hiddenSize);
  // Only a token classifier has a bias.
  if (files.entries.has(biasName))
    return { weight, bias: (await read(biasName, 1))[0]!, pooling: "last", ending: "sampled" };
  return { weight, bias: 0, pooling: "last-non-pad" };
}

/** Of two labels the second is good. Its probability is σ of the difference of their logits, which is one linear head. */
export async function readTwoClasses(checkpoint: Checkpoint, module: string): Promise<Head> {
  const width = checkpoint.source.architecture.hiddenSize;
  const read = (name: string, ...shape: number[]): Promise<Float32Array> => {
    const stored = expectShape(checkpoint.findExtra(name) ?? { files: checkpoint.ownFiles, name }, shape);
    return stored.files.floats(stored.name);
  };
  const [rows, [bad, good]] = [await read(`${module}.weight`, 2, width), await read(`${module}.bias`, 2)];
  await checkpoint.adaptHead(module, rows, 2);
  return { weight: rows.slice(width).map((value, i) => value - rows[i]!), bias: good! - bad!, pooling: "last-non-pad" };
}

/** The head of a PRM as TRL saves it. Undefined for any other model. */
export async function readStepHead(checkpoint: Checkpoint): Promise<Head | undefined> {
  if (!hasStepHead(checkpoint)) return undefined;
  return { ...(await readTwoClasses(checkpoint, tokenHeadModule(checkpoint.source.architecture))), isStepwise: true };
}

export const readAnyHead = async (checkpoint: Checkpoint): Promise<Head | undefined> =>
  (await readStepHead(checkpoint)) ?? readHead(checkpoint);

export async function requireHead(checkpoint: Checkpoint): Promise<Head> {
  const head = await readHead(checkpoint);
  if (!head) throw missingHead(checkpoint.ownFiles, `${headModule(checkpoint.source.architecture)}.weight`);
  return head;
}

function missingHead(files: TensorFiles, name: string): InputError {
  const remedy =
    "Scores from a new head would be noise. Train a language model with `rewardtree train reward`, or restore the file.";
  return new InputError(`there is no score head: the tensor ${name} is missing`, remedy, { file: files.path });
}
