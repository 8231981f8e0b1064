import { readdir } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError } from "../base/errors.js";
import type { Call } from "../base/progress.js";
import { exists, readJsonObject, readTextFile, writeAtomically } from "../formats/files.js";
import { type ModelFolder, resolveModel, VERL_ADAPTER } from "../formats/hub/index.js";
import { refuseUnfinishedRun } from "../runs/unfinished-run.js";
import {
  ADAPTER_CONFIG,
  type AdapterSettings,
  readAdapterSettings,
  readVerlAdapterSettings,
} from "./adapter-config.js";
import type { Architecture } from "./architectures/architecture.js";
import { bert, roberta, xlmRoberta } from "./architectures/bert.js";
import { Config } from "./config.js";
import { gemma2, GEMMA3_HOST, gemma3Text, gemma3TextConfig } from "./architectures/gemma.js";
import { gpt2 } from "./architectures/gpt2.js";
import { idefics3, llama, mistral, qwen2, qwen3 } from "./architectures/llama.js";
import { modernBert } from "./architectures/modernbert.js";
import { refuseOwnCode } from "./own-code.js";
import { Tokenizer } from "./tokenizer/tokenizer.js";

type Architectures = Record<string, (config: Config) => Architecture>;

const ENCODERS: Architectures = { bert, roberta, "xlm-roberta": xlmRoberta, modernbert: modernBert };
const ARCHITECTURES: Architectures = {
  gpt2,
  llama,
  qwen2,
  qwen3,
  mistral,
  ministral: mistral,
  gemma2,
  gemma3_text: gemma3Text,
  gemma3: (config) => ({ ...gemma3Text(gemma3TextConfig(config)), host: GEMMA3_HOST }),
  idefics3,
  smolvlm: idefics3,
  ...ENCODERS,
};

export const isEncoder = (config: Config["values"]): boolean => Object.hasOwn(ENCODERS, String(config.model_type));

/** All that is known of a model before its weights are downloaded or read. */
export interface ModelSource {
  /** What the user named: a whole model, or an adapter. */
  folder: ModelFolder;
  /** Holds config.json and the backbone. The same as `folder`, unless that holds only an adapter. */
  base: ModelFolder;
  adapter?: AdapterSettings;
  /** Of a text model that has a host, its own part. */
  config: Config;
  /** The config's keys whose numbers are written as floats. */
  floatKeys: ReadonlySet<string>;
  architecture: Architecture;
}

export async function readConfig(file: string): Promise<Config> {
  return new Config(await readJsonObject(file), file);
}

export function readArchitecture(config: Config): Architecture {
  refuseOwnCode(config);
  config.only("model_type", ...Object.keys(ARCHITECTURES));
  config.only("quantization_config");
  config.only("is_causal", !isEncoder(config.values));
  return ARCHITECTURES[config.text("model_type")]!(config);
}

/** A language model, to generate from or to train as one. */
export async function openSource(name: string, call: Call = {}): Promise<ModelSource> {
  const source = await openAnySource(name, call);
  if (!source.architecture.encoder) return source;
  const cause = `this is an encoder (${source.config.text("model_type")}), which can score text but cannot write it`;
  throw new InputError(cause, "Choose a language model, such as HuggingFaceTB/SmolLM2-135M-Instruct.", { file: name });
}

/** A language model or an encoder. */
export async function openAnySource(name: string, call: Call = {}): Promise<ModelSource> {
  const parts = await findParts(await resolveModel(name, { ...call, weights: false }), call);
  const { folder, base, adapter } = parts;
  const configFile = join(base.path, "config.json");
  for (const { path } of new Set([folder, base])) await refuseUnfinishedRun(path);
  if (!(await exists(configFile))) {
    const at = { file: folder.path };
    if (adapter)
      throw new InputError(
        `its base model, ${base.name}, has no config.json`,
        "Restore the model that it was trained on.",
        at,
      );
    const remedy = "Name a folder that transformers or PEFT saved.";
    throw new InputError(`neither config.json nor ${ADAPTER_CONFIG} is here`, remedy, at);
  }
  const config = await readConfig(configFile);
  const floats = (await readTextFile(configFile)).matchAll(/"(\w+)"\s*:\s*-?\d+[.eE]/g);
  const floatKeys = new Set(Array.from(floats, ([, key]) => key!));
  const architecture = readArchitecture(config);
  return { ...parts, config: architecture.host ? gemma3TextConfig(config) : config, floatKeys, architecture };
}

/** JavaScript writes 2.0 as 2, which transformers refuses where it expects a float. */
export function writeConfig(
  folder: string,
  values: object,
  { floatKeys }: Pick<ModelSource, "floatKeys">,
): Promise<void> {
  const text = JSON.stringify(values, null, 2).replace(/^ *"(\w+)": -?\d+(?=,?$)/gm, (line, key: string) =>
    floatKeys.has(key) ? `${line}.0` : line,
  );
  return writeAtomically(join(folder, "config.json"), `${text}\n`);
}

async function findParts(folder: ModelFolder, call: Call): Promise<Pick<ModelSource, "folder" | "base" | "adapter">> {
  await refuseShards(folder.path);
  const adapterFile = join(folder.path, ADAPTER_CONFIG);
  if (!(await exists(adapterFile))) return { folder, base: folder, adapter: await findVerlAdapter(folder) };
  const config = await readConfig(adapterFile);
  const path = resolve(folder.path);
  if (basename(path) === VERL_ADAPTER && !config.has("base_model_name_or_path")) {
    const whole = { path: dirname(path), name: dirname(path) };
    const adapter = await findVerlAdapter(whole);
    if (adapter) return { folder: whole, base: whole, adapter };
  }
  const adapter = readAdapterSettings(config);
  return { folder, base: await resolveBase(folder, adapter, call), adapter };
}

async function findVerlAdapter({ path }: ModelFolder): Promise<AdapterSettings | undefined> {
  const has = (name: string): Promise<boolean> => exists(join(path, name));
  if (!(await has(VERL_ADAPTER)) || !(await has("config.json"))) return undefined;
  // A model or an adapter that rewardtree saved stands alone, whatever lies around it.
  for (const place of [".", VERL_ADAPTER])
    for (const record of ["reward_config.json", "policy_config.json"])
      if (await has(join(place, record))) return undefined;
  const config = await readConfig(join(path, VERL_ADAPTER, ADAPTER_CONFIG));
  const named = config.text("base_model_name_or_path", "");
  // verl names no base. Other tools do, and may have merged the adapter into these weights already.
  if (named === "" || resolve(named) === resolve(path)) return readVerlAdapterSettings(config);
  throw config.fault(
    "base_model_name_or_path",
    "is another model, so the weights beside this adapter may or may not include it",
    `If they do, move ${VERL_ADAPTER} out of the model's folder. If they do not, set this key to null.`,
  );
}

/** For whatever trains or saves a model: its vision half would be lost, and transformers could not open the rest. */
export function refuseVisionModel({ architecture, base }: ModelSource): void {
  if (architecture.visionPrefix === undefined) return;
  const cause = "this is a vision-language model, which can answer but cannot be trained or merged here";
  throw new InputError(cause, "Choose a text model.", { file: base.name });
}

/** verl saves one file for each GPU, in a folder for each role, which may also hold a config.json. */
export async function refuseShards(folder: string): Promise<void> {
  const namesIn = (path: string): Promise<string[]> => readdir(path).catch(() => []);
  if ((await namesIn(folder)).some((name) => name.endsWith(".safetensors"))) return;
  for (const path of [folder, join(folder, "critic"), join(folder, "actor")]) {
    if (!(await namesIn(path)).some((name) => /^model_world_size_\d+_rank_\d+\.pt$/.test(name))) continue;
    const remedy =
      "Merge it first, where verl is installed, and name the merged folder:\n" +
      `  python -m verl.model_merger merge --backend fsdp --local_dir ${path} --target_dir MERGED`;
    throw new InputError("this is a sharded checkpoint of verl's, not a whole model", remedy, { file: path });
  }
}

/** An adapter's own tokenizer wins, since it may have been given a pad token or a template. */
export async function loadTokenizer({ folder, base, architecture }: ModelSource): Promise<Tokenizer> {
  const files = await Promise.all(
    ["tokenizer.json", "vocab.json", "vocab.txt"].map((file) => exists(join(folder.path, file))),
  );
  const path = files.includes(true) ? folder.path : base.path;
  const tokenizer = await Tokenizer.load(path);
  // All sizes of Gemma 3 share a tokenizer, and those that see no images have no embedding for its last token.
  const spare = Number(tokenizer.idOf("<image_soft_token>") === architecture.vocabulary);
  if (tokenizer.size - spare <= architecture.vocabulary) return tokenizer;
  const cause = `the tokenizer has ${tokenizer.size} tokens, but the model's vocab_size is ${architecture.vocabulary}`;
  throw new InputError(cause, "Use the tokenizer files that belong to this model.", { file: path });
}

async function resolveBase(folder: ModelFolder, adapter: AdapterSettings, call: Call): Promise<ModelFolder> {
  const beside = resolve(folder.path, adapter.base);
  const name = !(await exists(adapter.base)) && (await exists(beside)) ? beside : adapter.base;
  try {
    return await resolveModel(name, { ...call, revision: adapter.revision, weights: false });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const remedy = `If it has moved, change base_model_name_or_path in ${ADAPTER_CONFIG}.`;
    throw new InputError(`cannot open this adapter's base model. ${error.message}`, remedy, { file: folder.path });
  }
}
