import { join } from "node:path";
import { z } from "zod";
import { camelKeys, snakeKeys } from "../../base/names.js";
import { exists, readJsonObject, writeJson } from "../../formats/files.js";
import { checkVersion } from "../../formats/versions.js";
import { parseSavedConfig } from "../../training/saved-config.js";
import { PROMPT_MODES } from "../prompts.js";
import { AGENTS } from "../types.js";
import { PRM_CONFIG } from "../../runs/stored-names.js";

export const PRM_WEIGHTS = "prm.safetensors";
/** Version 2 adds the state probes and the backbone. A PRM that has neither is still written as version 1. */
const VERSION = 2;

export const MAX_WIDTH = 4096;
export const MAX_LAYERS = 64;

const count = (limit: number): z.ZodInt => z.int().min(1).max(limit);

const Encoder = z
  .object({ width: count(MAX_WIDTH), layers: count(MAX_LAYERS), heads: count(MAX_WIDTH), feedForward: count(2 ** 16) })
  .refine(({ width, heads }) => width % heads === 0, "the heads must divide the width");

const Backbone = z.object({
  /** A hub name or an absolute path, and the fingerprint of that model's weights. */
  model: z.string(),
  fingerprint: z.string(),
  precision: z.enum(["q8", "bf16", "f32"]),
  wording: z.object({ promptMode: z.enum(PROMPT_MODES), think: z.boolean() }),
  /** The number of weights in the adapter and the head, and their hash. */
  parameters: z.int(),
  hash: z.string(),
});
export type BackboneConfig = z.output<typeof Backbone>;

export const ARCHITECTURES = ["transformer", "probe", "backbone"] as const;
export type PrmArchitecture = (typeof ARCHITECTURES)[number];

const Calibration = z.object({ scale: z.number().positive(), offset: z.number() });
/** What the inputs drawn from `checkSeed` scored when it was saved. */
const Checks = z.array(z.object({ logit: z.number(), probability: z.number() }));
export type Checks = z.output<typeof Checks>;

const StoredPredictor = z.object({ calibration: z.array(Calibration).length(AGENTS.length), checks: Checks });
const StoredStateProbe = z.object({ calibration: Calibration, checks: Checks });

const Generator = z.object({
  model: z.string().optional(),
  /** Of the model's weights, which a name does not pin down. */
  fingerprint: z.string().optional(),
  /** Every resolved flag of the collection, in snake_case. */
  config: z.record(z.string(), z.unknown()).optional(),
});
export type Generator = z.output<typeof Generator>;

const PrmConfig = z
  .object({
    input: z.enum(["chain", "node"]),
    hiddenSize: count(2 ** 20),
    latentSteps: z.array(count(2 ** 16)),
    encoder: Encoder.optional(),
    backbone: Backbone.optional(),
    loss: z.string(),
    shuffledLabels: z.boolean(),
    generator: Generator.optional(),
    /** Absent unless most training questions were multiple-choice. */
    answerKind: z.literal("choice").optional(),
    predictors: z.partialRecord(z.enum(ARCHITECTURES), StoredPredictor),
    stateProbes: z.object({ judger: StoredStateProbe.optional(), answer: StoredStateProbe.optional() }).optional(),
    checkSeed: z.int(),
    tensorHashes: z.record(z.string(), z.string()),
    /** Hashes of the question texts. */
    trainQuestions: z.array(z.string()),
    validationQuestions: z.array(z.string()),
  })
  .refine(({ latentSteps, stateProbes }) => latentSteps.length > 0 || stateProbes?.answer, {
    path: ["latentSteps"],
    error: "it is empty, and there is no second stage",
  });
export type PrmConfig = z.output<typeof PrmConfig>;

export function writePrmConfig(folder: string, { generator, tensorHashes, ...config }: PrmConfig): Promise<void> {
  const stored = snakeKeys({ formatVersion: config.stateProbes || config.backbone ? VERSION : 1, ...config }) as object;
  return writeJson(join(folder, PRM_CONFIG), { ...stored, generator, tensor_hashes: tensorHashes });
}

/** Undefined if the folder has none. */
export async function readPrmConfig(folder: string): Promise<PrmConfig | undefined> {
  const file = join(folder, PRM_CONFIG);
  if (!(await exists(file))) return undefined;
  // The keys inside these two are data, and keep their spelling.
  const { generator, tensor_hashes: tensorHashes, ...stored } = await readJsonObject(file);
  checkVersion(stored.format_version, VERSION, file);
  return parseSavedConfig(PrmConfig, { ...(camelKeys(stored) as object), generator, tensorHashes }, file);
}
