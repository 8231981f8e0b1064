import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { exists, readTextFile, staysInsideFolder } from "../../formats/files.js";
import { fetchExtras } from "../../formats/hub/extras.js";
import type { ModelFolder } from "../../formats/hub/index.js";
import { Config } from "../config.js";
import { readConfig } from "../source.js";

type Pool = (states: readonly Float32Array[], ids: Int32Array) => Float32Array;

/** A text's states -> its vector. */
export const POOLS = {
  mean(states) {
    const sums = new Float64Array(states[0]!.length);
    for (const state of states) for (let at = 0; at < sums.length; at++) sums[at]! += state[at]!;
    return new Float32Array(sums.map((total) => total / states.length));
  },
  max(states) {
    const most = states[0]!.slice();
    for (const state of states) for (let at = 0; at < most.length; at++) most[at] = Math.max(most[at]!, state[at]!);
    return most;
  },
  cls: (states) => states[0]!,
  /** CLIP reads the first end token, which the text itself may hold. */
  end: (states, ids) => states[ids.indexOf(ids.at(-1)!)]!,
} satisfies Record<string, Pool>;

export interface TextRule {
  pooling: keyof typeof POOLS;
  /** A longer text loses its end. */
  maxTokens: number;
  lowerCase: boolean;
}

const [MODULES, SETTINGS] = ["modules.json", "sentence_bert_config.json"];
const Modules = z.array(z.object({ path: z.string(), type: z.string() }));
const POOLING_FLAGS: Record<string, TextRule["pooling"]> = {
  pooling_mode_cls_token: "cls",
  pooling_mode_max_tokens: "max",
  pooling_mode_mean_tokens: "mean",
  // It differs from the mean only in length.
  pooling_mode_mean_sqrt_len_tokens: "mean",
};

/** What sentence-transformers does with this folder. It takes the mean for a plain BERT model too. */
export async function readSentenceRule(folder: ModelFolder, maxPositions: number, call: Call): Promise<TextRule> {
  await fetchExtras(folder, [MODULES, SETTINGS], call);
  const file = join(folder.path, SETTINGS);
  const settings = (await exists(file)) ? await readConfig(file) : new Config({}, file);
  const tokenizer = join(folder.path, "tokenizer_config.json");
  const limit = (await exists(tokenizer)) ? (await readConfig(tokenizer)).positive("model_max_length", 1e9) : 1e9;
  const poolingFile = await findPoolingFile(folder.path);
  if (poolingFile) await fetchExtras(folder, [poolingFile], call);
  return {
    pooling: poolingFile ? readPooling(await readConfig(join(folder.path, poolingFile))) : "mean",
    maxTokens: Math.min(maxPositions, settings.has("max_seq_length") ? settings.count("max_seq_length") : limit),
    lowerCase: settings.flag("do_lower_case", false),
  };
}

async function findPoolingFile(folder: string): Promise<string | undefined> {
  const file = join(folder, MODULES);
  if (!(await exists(file))) return undefined;
  const text = await readTextFile(file);
  let modules: z.output<typeof Modules>;
  try {
    modules = Modules.parse(JSON.parse(text));
  } catch {
    throw new InputError("expected a JSON list of {path, type}", "Mend the file, or fetch it again.", { file });
  }
  const other = modules.find(({ type }) => !/\.(Transformer|Pooling|Normalize)$/.test(type));
  if (other) {
    const remedy =
      "Choose a model of Transformer, Pooling and Normalize modules, or give its vectors with --embeddings.";
    throw new InputError(`the module ${other.type} is not supported`, remedy, { file });
  }
  const path = modules.find(({ type }) => type.endsWith(".Pooling"))?.path;
  if (path === undefined || staysInsideFolder(path)) return path && `${path}/config.json`;
  throw new InputError("the pooling module lies outside the model's folder", "Mend its path.", { file });
}

function readPooling(config: Config): TextRule["pooling"] {
  config.only("pooling_mode", "mean", "max", "cls");
  if (config.has("pooling_mode")) return config.text("pooling_mode") as TextRule["pooling"];
  const [first, second] = Object.keys(config.values).filter(
    (key) => key.startsWith("pooling_mode_") && config.flag(key, false),
  );
  const pooling = first === undefined ? "mean" : POOLING_FLAGS[first];
  if (pooling && second === undefined) return pooling;
  throw config.fault(second ?? first!, "is not supported", "Supported: one of mean, max and CLS pooling.");
}
