// Word counts tell which words the training data holds, even when hashed, since anyone can hash a guess. So they stay
// in the user's cache, under a name that follows from the checkpoint, which gets only the length rule.
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { cacheFolder } from "../../base/cache-folder.js";
import { digest } from "../../base/digest.js";
import { InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { exists, isSystemError, readJsonObject, writeAtomically } from "../../formats/files.js";
import { readCard, type RewardCard, writeCard } from "../card.js";
import type { RewardModelSource } from "../load.js";
import type { Baselines } from "../metrics.js";

const VERSION = 1;
const Stored = z
  .object({
    format_version: z.literal(VERSION),
    features: z.array(z.int()),
    weights: z.array(z.number()),
    prompts: z.array(z.string()),
  })
  .refine(({ features, weights }) => features.length === weights.length);

const fileOf = (key: string): string => join(cacheFolder(), "word-counts", `${key}.json`);
const keyOf = ({ tensorHashes }: RewardCard): string => digest(Object.values(tensorHashes).sort());

/** `folder` holds the checkpoint that was trained on the same data. */
export async function keepBaselines(folder: string, baselines: Baselines, call: Call): Promise<void> {
  const card = await readCard(folder);
  if (!card) return;
  await writeCard(folder, { ...card, lengthRule: baselines.lengthRule });
  await keepWordCounts(keyOf(card), baselines, call);
}

/** `key` is a digest that the checkpoint gives too. */
export async function keepWordCounts(
  key: string,
  { wordCounts, prompts = new Set() }: Baselines,
  call: Call,
): Promise<void> {
  if (!wordCounts) return;
  const file = fileOf(key);
  const stored = {
    format_version: VERSION,
    features: [...wordCounts.keys()],
    weights: [...wordCounts.values()],
    prompts: [...prompts],
  };
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeAtomically(file, JSON.stringify(stored));
  } catch (error) {
    if (!(error instanceof InputError || isSystemError(error))) throw error;
    warn(call, `${dirname(file)} cannot be written, so eval reward will need --train-data for word counts.`);
  }
}

/** There are word counts only for the user who trained the model. */
export async function keptBaselines({ card, implicitReward }: RewardModelSource): Promise<Baselines> {
  const key = card ? keyOf(card) : implicitReward?.dataDigest;
  if (key === undefined) return {};
  const [file, lengthRule] = [fileOf(key), (card ?? implicitReward)?.lengthRule];
  if (!(await exists(file))) return { lengthRule };
  const values = await readJsonObject(file).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
  });
  // A damaged entry of a cache is a missing one.
  const { data } = Stored.safeParse(values);
  if (!data) return { lengthRule };
  const wordCounts = new Map(data.features.map((feature, i) => [feature, data.weights[i]!]));
  return { lengthRule, wordCounts, prompts: new Set(data.prompts) };
}
