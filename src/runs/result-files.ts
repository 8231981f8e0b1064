// Tells a result from a file of the user's that only has a result's name. Folders hold no list of what was written.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { InputError } from "../base/errors.js";
import { openingOf } from "../formats/file-start.js";
import { isRealFolder } from "./swap.js";

/** A row states its version last, so this must hold a whole one. */
const OPENING_BYTES = 2 ** 25;

/** By name, what a result has in it. The first name that fits counts. */
const SIGNS: [name: RegExp, content: RegExp][] = [
  [/^config\.json$/, /"model_type"/],
  [/^adapter_config\.json$/, /"peft_type"/],
  [/^generation_config\.json$/, /"eos_token_id"/],
  [/^dataset_index\.json$/, /"files"/],
  [/^report\.html$/, /<meta name="generator" content="rewardtree">/],
  [/^metrics\.jsonl$/, /^\{"step":\d+,"split":/],
  [
    /^(run|job|length_correction|training_prompts|(prompt|steps)_\d+|(reward|policy|prm|selector)_config)\.json$|\.jsonl$/,
    /"format_version"/,
  ],
];

const WHOLE_MODEL = /^(config\.json|model\.safetensors)$/;
const SAVED_WITH_MODEL =
  /^((adapter_|tokenizer_|generation_)?config\.json|(adapter_)?model\.safetensors|tokenizer\.json|chat_template\.jinja)$/;
const NEVER_SAVED =
  /^(special_tokens_map\.json|added_tokens\.json|(adapter_)?model(-\d+-of-\d+\.safetensors|.*\.index\.json))$/;
/** A model that we saved has one of these beside it. */
const MODEL_RECORDS = ["reward_config.json", "policy_config.json", "run.json"];

const isBeside = (path: string, other: string): boolean => existsSync(join(dirname(path), other));

/** Whether the file is part of a model that another tool saved. */
export function isOfOtherModel(path: string): boolean {
  return SAVED_WITH_MODEL.test(basename(path)) && !MODEL_RECORDS.some((record) => isBeside(path, record));
}

/** `path` is there, under a name that some command's results have. */
export async function isUsersFile(path: string): Promise<boolean> {
  const name = basename(path);
  if (NEVER_SAVED.test(name)) return true;
  // We save an adapter or a whole model, and never both.
  if (WHOLE_MODEL.test(name) && isBeside(path, "adapter_model.safetensors")) return true;
  const sign = SIGNS.find(([pattern]) => pattern.test(name))?.[1];
  if (!sign) return false;
  if (isRealFolder(path)) return true;
  const opening = await openingOf(path, OPENING_BYTES);
  return opening !== "" && !sign.test(opening);
}

export function usersFileInTheWay(path: string): InputError {
  const cause = `the results would replace files that rewardtree did not write, such as ${basename(path)}`;
  return new InputError(cause, "Move them, or choose another --out.", { file: dirname(path) });
}
