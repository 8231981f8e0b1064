import { join } from "node:path";
import { InputError } from "../base/errors.js";
import { exists, readJsonObject, writeJson } from "../formats/files.js";
import { checkVersion } from "../formats/versions.js";
import type { ModelSource } from "./source.js";
import type { Tokenizer } from "./tokenizer/tokenizer.js";
import { GENERATION_FILE, POLICY_FILE } from "../runs/stored-names.js";

const POLICY_VERSION = 1;

/** How a language model's reply starts and ends. */
export interface GenerationConfig {
  /** Follows the prompt, for a model without a chat template that was fine-tuned with one. */
  separator?: string;
  stopIds: ReadonlySet<number>;
}

/** Only the end tokens are taken from generation_config.json: sampling follows the caller. */
export async function readGenerationConfig(
  { folder, base, config }: ModelSource,
  tokenizer: Tokenizer,
): Promise<GenerationConfig> {
  // Gemma ends its turn with a token that its configs do not always list.
  const ids = [tokenizer.eosId, config.values.eos_token_id, tokenizer.idOf("<end_of_turn>")];
  for (const { path } of new Set([base, folder]))
    ids.push((await readIfThere(join(path, GENERATION_FILE)))?.eos_token_id);
  const stopIds = new Set(ids.flat().filter((id) => typeof id === "number"));

  const file = join(folder.path, POLICY_FILE);
  const card = await readIfThere(file);
  if (!card) return { stopIds };
  checkVersion(card.format_version, POLICY_VERSION, file);
  if (typeof card.separator === "string") return { stopIds, separator: card.separator };
  throw new InputError('"separator" must be a string', "Restore the file as it was saved.", { file });
}

export async function writeGenerationConfig(
  folder: string,
  { separator = "", stopIds }: GenerationConfig,
  padId?: number,
  /** Further keys of the policy's file. */
  more?: object,
): Promise<void> {
  await writeJson(join(folder, POLICY_FILE), { format_version: POLICY_VERSION, separator, ...more });
  await writeJson(join(folder, GENERATION_FILE), { eos_token_id: [...stopIds], pad_token_id: padId });
}

async function readIfThere(file: string): Promise<Record<string, unknown> | undefined> {
  return (await exists(file)) ? readJsonObject(file) : undefined;
}
