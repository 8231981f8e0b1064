import { join, resolve } from "node:path";
import { mapConcurrently } from "../../base/concurrent.js";
import { InputError, RunError } from "../../base/errors.js";
import { splitRows } from "../../base/matrix.js";
import type { Call } from "../../base/progress.js";
import { type ModelFolder, resolveModel } from "../../formats/hub/index.js";
import { readImage } from "../../formats/image.js";
import type { Precision } from "../../tensor/linear.js";
import type { Storage } from "../../tensor/storage.js";
import { MODEL_WEIGHTS, openWeights } from "../checkpoint.js";
import type { Config } from "../config.js";
import { refuseOwnCode } from "../own-code.js";
import { readConfig } from "../source.js";
import { Tokenizer } from "../tokenizer/tokenizer.js";
import { clipVision, vit } from "./image-towers.js";
import { readImageConfig, readSquareRule, squarePixels } from "./pixels.js";
import { POOLS, readSentenceRule, type TextRule } from "./pooling.js";
import { bertText, clipText } from "./text-towers.js";
import { loadTower, type Tower, towerBytes, towerFingerprint } from "./tower.js";
import type { Embedder } from "./types.js";

/** Fills the matrix kernels, and bounds the scratch memory. */
const TOKENS_PER_PASS = 1024;

interface EncoderSource {
  /** Opens it again from any working folder. */
  name: string;
  folder: ModelFolder;
  config: Config;
  family: "bert" | "vit" | "clip";
}

export interface EncoderHost {
  precision: Precision;
  /** Is asked only once there is something to embed, so a run that finds all its vectors cached loads no weights. */
  storageFor(bytes: number): Promise<Storage>;
}

/** Downloads no weights yet. */
export async function openEncoderSource(name: string, call: Call): Promise<EncoderSource> {
  const folder = await resolveModel(name, { ...call, weights: false });
  const config = await readConfig(join(folder.path, "config.json"));
  refuseOwnCode(config);
  config.only("model_type", "bert", "vit", "clip");
  config.only("quantization_config");
  const family = config.text("model_type") as EncoderSource["family"];
  return { name: folder.revision === undefined ? resolve(name) : name, folder, config, family };
}

async function openTower<Input>(
  { name, folder, family }: EncoderSource,
  tower: Tower<Input>,
  preparation: unknown,
  host: EncoderHost,
  call: Call,
): Promise<Pick<Embedder, "name" | "identity" | "width"> & { run: (input: Input) => Promise<Float32Array> }> {
  const load = async (): Promise<(input: Input) => Promise<Float32Array>> => {
    const storage = await host.storageFor(towerBytes(tower, host.precision));
    await using weights = await openWeights(folder, MODEL_WEIGHTS, {});
    return await loadTower(storage, weights, tower, host.precision, {});
  };
  let loaded: ReturnType<typeof load> | undefined;
  await using files = await openWeights(folder, MODEL_WEIGHTS, call);
  return {
    name,
    identity: `${family}-${await towerFingerprint(files, tower, preparation)}`,
    width: tower.width,
    run: async (input) => (await (loaded ??= load()))(input),
  };
}

function finite({ folder }: EncoderSource, vector: Float32Array): Float32Array {
  if (vector.every(Number.isFinite)) return vector;
  throw new RunError(`The encoder ${folder.name} gave a value that is not finite. Its weights may be damaged.`);
}

export async function openTextEmbedder(source: EncoderSource, host: EncoderHost, call: Call): Promise<Embedder> {
  const { folder, config, family } = source;
  const tower = family === "clip" ? clipText(config) : bertText(config);
  const rule: TextRule =
    family === "clip"
      ? { pooling: "end", maxTokens: tower.maxPositions, lowerCase: false }
      : await readSentenceRule(folder, tower.maxPositions, call);
  const tokenizer = await Tokenizer.load(folder.path);
  if (tokenizer.size > tower.vocabulary || (await tokenizer.encode("", { addSpecialTokens: true })).length !== 2) {
    const cause = "the tokenizer has too many tokens for this model, or does not add a start and an end token";
    throw new InputError(cause, "Use the tokenizer files that belong to this model.", { file: folder.path });
  }
  const { run, ...facts } = await openTower(source, tower, rule, host, call);

  const tokenise = async (text: string): Promise<Int32Array> => {
    const ids = await tokenizer.encode(rule.lowerCase ? text.toLowerCase() : text, { addSpecialTokens: true });
    return ids.length <= rule.maxTokens ? ids : ids.slice(0, rule.maxTokens).with(-1, ids.at(-1)!);
  };
  return {
    ...facts,
    batchSize: 256,
    async embed(texts, { signal }) {
      const passes = [...inPasses(await Promise.all(texts.map(tokenise)))];
      // One pass is pooled while the next runs.
      const vectors = await mapConcurrently(passes, { limit: 2, signal }, async (sequences) => {
        const states = splitRows(await run(sequences), tower.width);
        return sequences.map((ids) => finite(source, POOLS[rule.pooling](states.splice(0, ids.length), ids).slice()));
      });
      return vectors.flat();
    },
  };
}

function* inPasses(sequences: readonly Int32Array[]): Iterable<Int32Array[]> {
  let [pass, tokens]: [Int32Array[], number] = [[], 0];
  for (const ids of sequences) {
    pass.push(ids);
    if ((tokens += ids.length) < TOKENS_PER_PASS) continue;
    yield pass;
    [pass, tokens] = [[], 0];
  }
  if (pass.length > 0) yield pass;
}

export async function openImageEmbedder(source: EncoderSource, host: EncoderHost, call: Call): Promise<Embedder> {
  const isClip = source.family === "clip";
  const tower = isClip ? clipVision(source.config) : vit(source.config);
  const rule = readSquareRule(await readImageConfig(source.folder, call), isClip ? "clip" : "vit", tower.size);
  const { run, ...facts } = await openTower(source, tower, rule, host, call);
  return {
    ...facts,
    batchSize: 1,
    embed: (paths) =>
      Promise.all(paths.map(async (path) => finite(source, await run(squarePixels(await readImage(path), rule))))),
  };
}
