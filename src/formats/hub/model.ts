import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { exists } from "../files.js";
import { DEFAULT_REVISION, looksLikeHubName, parseHubName } from "./names.js";
import { Snapshot } from "./snapshot.js";
import { readWeightMap } from "../safetensors.js";

export interface ModelFolder {
  path: string;
  /** As the user gave it, without a revision. */
  name: string;
  /** The commit, for a model from the hub. */
  revision?: string;
}

export interface ModelRequest extends Call {
  /** Takes the place of a revision in the name. */
  revision?: string;
  /** False leaves the weights out, so that a model can be refused before the large download. */
  weights?: boolean;
}

/** The subfolder in which verl's merger leaves LoRA. */
export const VERL_ADAPTER = "lora_adapter";
/** LLaMA-Factory's head, in the order in which it looks for them. */
export const VALUE_HEAD_FILES = ["value_head.safetensors", "value_head.bin"] as const;

const CONFIG_FILES = ["config.json", "adapter_config.json"];
const SMALL_FILES = [
  ...CONFIG_FILES,
  "generation_config.json",
  "tokenizer.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "added_tokens.json",
  "vocab.json",
  "merges.txt",
  "chat_template.jinja",
  "reward_config.json",
  "policy_config.json",
  `${VERL_ADAPTER}/adapter_config.json`,
];
const WEIGHTS = "model.safetensors";
const WEIGHT_INDEX = "model.safetensors.index.json";
const ADAPTER_WEIGHTS = "adapter_model.safetensors";
const ANY_WEIGHTS = /\.(safetensors|bin|gguf|pth?|ckpt|onnx|h5|msgpack)$/;

function noWeights(snapshot: Snapshot): Error {
  if (snapshot.partial) return snapshot.notCached(WEIGHTS);
  const others = snapshot.paths.filter((path) => ANY_WEIGHTS.test(path) && path !== "training_args.bin");
  const found = others.length > 0 ? `, only ${others.slice(0, 3).join(", ")}${others.length > 3 ? ", ..." : ""}` : "";
  const remedy = others.some((path) => path.endsWith(".gguf"))
    ? "Name the original model that the GGUF files were made from."
    : "Choose a model with safetensors weights, or convert this one with transformers' save_pretrained().";
  return new InputError(`model ${snapshot.repo.id} has no ${WEIGHTS}${found}`, remedy);
}

async function listShards(snapshot: Snapshot): Promise<string[]> {
  const [index] = await snapshot.fetch([WEIGHT_INDEX]);
  const shards = [...new Set((await readWeightMap(index!)).values())].sort();
  const absent = shards.find((shard) => !snapshot.has(shard));
  if (absent === undefined) return shards;
  if (snapshot.partial) throw snapshot.notCached(absent);
  throw new InputError(`model ${snapshot.repo.id} lacks ${absent}, which its index lists`, "Try another revision.");
}

async function listWeights(snapshot: Snapshot): Promise<string[]> {
  const whole = [WEIGHTS, ADAPTER_WEIGHTS].filter((path) => snapshot.has(path));
  const shards = snapshot.has(WEIGHT_INDEX) && !snapshot.has(WEIGHTS) ? await listShards(snapshot) : [];
  if (whole.length + shards.length === 0) throw noWeights(snapshot);
  const beside = [`${VERL_ADAPTER}/${ADAPTER_WEIGHTS}`, ...VALUE_HEAD_FILES].filter((path) => snapshot.has(path));
  return [...whole, ...shards, ...beside];
}

async function downloadModel(id: string, revision: string, options: ModelRequest): Promise<ModelFolder> {
  await using snapshot = await Snapshot.open({ kind: "model", id }, revision, options);
  if (!CONFIG_FILES.some((path) => snapshot.has(path))) {
    if (snapshot.partial) throw snapshot.notCached("config.json");
    if (snapshot.paths.some((path) => path.endsWith(".gguf"))) throw noWeights(snapshot);
    throw new InputError(`model ${id} has no config.json`, "Choose a model in the format of transformers or PEFT.");
  }
  const weights = options.weights === false ? [] : await listWeights(snapshot);
  // BERT's vocab.txt is read only where there is no tokenizer.json.
  const small = snapshot.has("tokenizer.json") ? SMALL_FILES : [...SMALL_FILES, "vocab.txt"];
  await snapshot.fetch([...small.filter((path) => snapshot.has(path)), ...weights]);
  await snapshot.remember();
  return { path: snapshot.folder, name: id, revision: snapshot.commit };
}

/** The folder that holds a model: the one given, or the model's place in the hub cache, downloaded if need be. */
export async function resolveModel(nameOrFolder: string, options: ModelRequest = {}): Promise<ModelFolder> {
  const at = { file: nameOrFolder };
  if (nameOrFolder === "") throw new InputError("the model's name is empty", "Name a folder or a hub model.");
  if (await exists(nameOrFolder)) {
    if ((await stat(nameOrFolder)).isDirectory()) return { path: nameOrFolder, name: nameOrFolder };
    throw new InputError("this is a file, not a model", "Name the folder that holds config.json and the weights.", at);
  }
  const name = looksLikeHubName(nameOrFolder) ? parseHubName(nameOrFolder) : undefined;
  if (!name || name.qualifiers.length > 0 || nameOrFolder.startsWith("hf://")) {
    throw new InputError("no such folder", "Check the path. A hub name looks like org/name or org/name@revision.", at);
  }
  const revision = options.revision ?? name.revision;
  // "runs/typo" has the form of a hub name, but the folder "runs" shows what was meant.
  if (revision === undefined && name.id.includes("/") && (await exists(`${dirname(name.id)}/.`))) {
    throw new InputError("no such folder", `Check the path. For the hub model, write ${name.id}@main.`, at);
  }
  return downloadModel(name.id, revision ?? DEFAULT_REVISION, options);
}
