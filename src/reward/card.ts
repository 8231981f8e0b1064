import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../base/errors.js";
import { camelKeys, snakeKeys } from "../base/names.js";
import { exists, readJsonObject, writeJson } from "../formats/files.js";
import { checkVersion } from "../formats/versions.js";
import { LEAST_DEFAULT_LENGTH } from "../models/memory.js";
import type { Calibration } from "../stats/calibration.js";
import type { Precision } from "../tensor/linear.js";
import type { EncodingSettings } from "./encoding.js";
import { ENDINGS, FORMATS, POOLINGS } from "./rendering.js";
import { CARD_FILE } from "../runs/stored-names.js";

const CARD_VERSION = 1;

/** An input with the ids and the score that it had when the model was saved. */
export interface Probe {
  prompt: string;
  response: string;
  ids: number[];
  score: number;
  precision: Precision;
}

/** What a checkpoint records about itself beyond the files of transformers and PEFT. */
export interface RewardCard {
  encoding: EncodingSettings;
  /** It was trained on responses that were not cleaned. */
  keepMarkers: boolean;
  base: { name: string; revision?: string };
  calibration?: Calibration;
  /** Which response its training data tends to prefer. */
  lengthRule?: "longer" | "shorter";
  /** The SHA-256 of each trained tensor's bytes, by its name in the weights file. */
  tensorHashes: Record<string, string>;
  probes: Probe[];
  /** Only a PRM has it: the keys of the questions that it has seen, and how their solutions were written. */
  steps?: { questions: string[]; generator?: Record<string, unknown> };
}

const StoredCard = z.object({
  encoding: z.object({
    format: z.enum(FORMATS),
    separator: z.string(),
    ending: z.enum(ENDINGS).default("template"),
    max_length: z.int().positive(),
    max_length_chosen: z.boolean().optional(),
    pooling: z.enum(POOLINGS),
    pad_id: z.int().nullable(),
  }),
  keep_markers: z.boolean(),
  base: z.object({ name: z.string(), revision: z.string().optional() }),
  calibration: z.object({ scale: z.number(), offset: z.number() }).optional(),
  length_rule: z.enum(["longer", "shorter"]).optional(),
  steps: z
    .object({ questions: z.array(z.string()), generator: z.record(z.string(), z.unknown()).optional() })
    .optional(),
  tensor_hashes: z.record(z.string(), z.string()),
  probes: z.array(
    z.object({
      prompt: z.string(),
      response: z.string(),
      ids: z.array(z.int()),
      score: z.number(),
      precision: z.enum(["q8", "bf16", "f32"]),
    }),
  ),
});

/** A checkpoint from another tool has none. */
export async function readCard(folder: string): Promise<RewardCard | undefined> {
  const file = join(folder, CARD_FILE);
  if (!(await exists(file))) return undefined;
  const values = await readJsonObject(file);
  checkVersion(values.format_version, CARD_VERSION, file);
  const { data, error } = StoredCard.safeParse(values);
  if (error) {
    const { path, message } = error.issues[0]!;
    throw new InputError(`${path.join(".")}: ${message}`, "Restore the file as it was saved.", { file });
  }
  const { tensor_hashes: tensorHashes, ...rest } = data;
  const card = camelKeys(rest) as Omit<RewardCard, "tensorHashes">;
  // A card that does not say had 1,024 as its default.
  const maxLengthChosen = data.encoding.max_length_chosen ?? card.encoding.maxLength !== LEAST_DEFAULT_LENGTH;
  return { ...card, encoding: { ...card.encoding, maxLengthChosen, keepMarkers: card.keepMarkers }, tensorHashes };
}

export function writeCard(folder: string, { tensorHashes, ...card }: RewardCard): Promise<void> {
  const { keepMarkers: _, ...encoding } = card.encoding;
  const values = {
    format_version: CARD_VERSION,
    ...(snakeKeys({ ...card, encoding }) as object),
    tensor_hashes: tensorHashes,
  };
  return writeJson(join(folder, CARD_FILE), values);
}
