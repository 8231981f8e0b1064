import { join, resolve } from "node:path";
import { InputError } from "../base/errors.js";
import { transposed } from "../base/matrix.js";
import { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import { exists } from "../formats/files.js";
import { type ModelFolder, resolveModel } from "../formats/hub/index.js";
import { TensorFiles, type TensorToWrite } from "../formats/safetensors.js";
import { loraScale, PEFT_PREFIX } from "./adapter-config.js";
import {
  adapterPrefix,
  asLinearModule,
  type LinearModule,
  linearModules,
  moduleOf,
  type TensorSpec,
} from "./architectures/architecture.js";
import { type ModelSource, refuseVisionModel } from "./source.js";
import { fingerprintOf, type Stored } from "./weights.js";

export const MODEL_WEIGHTS = "model.safetensors";
const FLOAT_TYPES = ["F32", "F16", "BF16"];
const LAYER_TENSOR = /(^|\.)(layers?|h)\.\d+\./;
/** Older checkpoints store these, though they follow from the config. */
const BUFFER = /\.(attn\.bias|attn\.masked_bias|rotary_emb\.inv_freq)$/;

/** The first BERT checkpoints keep TensorFlow's names. */
export function findTensor(files: TensorFiles, name: string): Stored {
  const old = name.replace(/Norm\.weight$/, "Norm.gamma").replace(/Norm\.bias$/, "Norm.beta");
  return { files, name: files.entries.has(old) ? old : name };
}

export function expectShape(stored: Stored, shape: readonly number[]): Stored {
  const { files, name } = stored;
  const entry = files.entries.get(name);
  const fail = (cause: string): InputError =>
    new InputError(cause, "Check that the weights and their config belong together.", { file: files.path });
  if (!entry) throw fail(`the tensor ${name} is missing`);
  if (entry.shape.join() !== shape.join()) {
    throw fail(`the tensor ${name} has the shape [${entry.shape.join(", ")}], not [${shape.join(", ")}]`);
  }
  if (!FLOAT_TYPES.includes(entry.dtype)) throw fail(`the tensor ${name} is ${entry.dtype}, not F32, F16 or BF16`);
  return stored;
}

export function floatTensor(
  name: string,
  shape: number[],
  values: () => Float32Array | Promise<Float32Array>,
): TensorToWrite {
  const bytes = async (): Promise<Uint8Array> => {
    const { buffer, byteOffset, byteLength } = await values();
    return new Uint8Array(buffer, byteOffset, byteLength);
  };
  return { name, shape, dtype: "F32", bytes };
}

/** Downloads the weights if need be. */
export async function openWeights(folder: ModelFolder, file: string, call: Call): Promise<TensorFiles> {
  const { path } = folder.revision ? await resolveModel(folder.name, { ...call, revision: folder.revision }) : folder;
  for (const candidate of [join(path, file), join(path, `${file}.index.json`)]) {
    if (await exists(candidate)) return TensorFiles.open(candidate);
  }
  const remedy = "Only safetensors weights are read. transformers' save_pretrained() writes them.";
  throw new InputError(`${file} is missing`, remedy, { file: path });
}

/** A model's weight files, open and checked against its architecture. */
export class Checkpoint implements AsyncDisposable {
  /** The modules that the adapter changes. */
  readonly adapted: LinearModule[];
  /** The base's tensors that are not part of the backbone. */
  readonly extras: string[];
  private readonly prefix: string;
  private readonly loraPrefix: string;

  private constructor(
    readonly source: ModelSource,
    readonly baseFiles: TensorFiles,
    readonly adapterFiles: TensorFiles | undefined,
  ) {
    const { prefix, visionPrefix, host, tokenTable, tensors } = source.architecture;
    // A bare backbone has no prefix, and TRL's value-head wrapper adds one.
    const prefixes = [prefix, "", `pretrained_model.${prefix}`, ...(host?.prefixes ?? [])];
    this.prefix = prefixes.find((start) => baseFiles.entries.has(start + tokenTable)) ?? prefix;
    const known = new Set(tensors.map((spec) => expectShape(this.locate(spec), spec.shape).name));
    const isForeign = (name: string): boolean =>
      !LAYER_TENSOR.test(name) || (visionPrefix !== undefined && name.startsWith(visionPrefix));
    const isExtra = (name: string): boolean => !known.has(name) && !BUFFER.test(name) && !host?.unused.test(name);
    refuseUnused(baseFiles, (name) => !isExtra(name) || isForeign(name));
    this.extras = [...baseFiles.entries.keys()].filter(isExtra);
    const factors = [...(adapterFiles?.entries.keys() ?? [])];
    const isInUse = (start: string): boolean =>
      factors.some((name) => name.startsWith(`${PEFT_PREFIX}${start}layers.`));
    // An adapter may also have been trained on the text model alone.
    this.loraPrefix = [...(host?.prefixes ?? []), prefix].find(isInUse) ?? adapterPrefix(source.architecture);
    this.adapted = adapterFiles ? this.checkAdapter(adapterFiles) : [];
  }

  /** Downloads the weights if need be. */
  static async open(source: ModelSource, call: Call = {}): Promise<Checkpoint> {
    await using owned = new Owned();
    const open = async (folder: ModelFolder, file: string): Promise<TensorFiles> =>
      owned.add(await openWeights(folder, file, call));
    const baseFiles = await open(source.base, MODEL_WEIGHTS);
    const checkpoint = new Checkpoint(
      source,
      baseFiles,
      source.adapter && (await open(source.folder, source.adapter.file)),
    );
    await noteSpareWeights(source, call);
    owned.move();
    return checkpoint;
  }

  /** The files of the folder that the user named. */
  get ownFiles(): TensorFiles {
    return this.adapterFiles ?? this.baseFiles;
  }

  locate(spec: TensorSpec): Stored {
    return findTensor(this.baseFiles, this.prefix + spec.name);
  }

  /** Finds a tensor outside the backbone, such as a head. An adapter's copy wins. */
  findExtra(name: string): Stored | undefined {
    if (this.adapterFiles?.entries.has(PEFT_PREFIX + name))
      return { files: this.adapterFiles, name: PEFT_PREFIX + name };
    return this.baseFiles.entries.has(name) ? { files: this.baseFiles, name } : undefined;
  }

  /** A is [rank, in] and B is [out, rank]. */
  async factors({ module }: LinearModule): Promise<{ a: Float32Array; b: Float32Array }> {
    const [a, b] = await Promise.all(this.factorNames(module).map((name) => this.adapterFiles!.floats(name)));
    return { a: a!, b: b! };
  }

  /** Adds the adapter's term, if it has one, to a head of the base. verl's "all-linear" covers a critic's head. */
  async adaptHead(module: string, weight: Float32Array, outputs = 1): Promise<void> {
    const { adapterFiles: files, source } = this;
    const names = factorNames(module);
    if (!files || !names.some((name) => files.entries.has(name))) return;
    const { rank } = source.adapter!;
    const a = await files.floats(expectShape({ files, name: names[0]! }, [rank, weight.length / outputs]).name);
    const b = await files.floats(expectShape({ files, name: names[1]! }, [outputs, rank]).name);
    addProduct(weight, b, a, rank, loraScale(source.adapter!));
  }

  isAdapted(spec: TensorSpec): boolean {
    return this.adapted.some(({ module }) => `${module}.weight` === spec.name);
  }

  /** A backbone tensor in its stored layout. With `merged`, it is W + scale · B A. */
  async floats(spec: TensorSpec, merged: boolean): Promise<Float32Array> {
    const values = await this.baseFiles.floats(this.locate(spec).name);
    if (!merged || !this.isAdapted(spec)) return values;
    const { architecture, adapter } = this.source;
    const module = asLinearModule(architecture, spec);
    const { a, b } = await this.factors(module);
    const [rank, scale] = [adapter!.rank, loraScale(adapter!)];
    if (architecture.transposedMatrices)
      addProduct(values, transposed(a, rank), transposed(b, module.outputs), rank, scale);
    else addProduct(values, b, a, rank, scale);
    return values;
  }

  /** The backbone with the adapter merged in. A tensor that the adapter leaves alone keeps its type. */
  mergedTensors(): TensorToWrite[] {
    refuseVisionModel(this.source);
    const { tensors, prefix } = this.source.architecture;
    return tensors.map((spec) => {
      if (this.isAdapted(spec)) return floatTensor(prefix + spec.name, spec.shape, () => this.floats(spec, true));
      const { files, name } = this.locate(spec);
      return { ...files.entries.get(name)!, name: prefix + spec.name, bytes: () => files.bytes(name) };
    });
  }

  fingerprint(): Promise<string> {
    return fingerprintOf(this.source.architecture.tensors, (spec) => this.floats(spec, true));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.baseFiles[Symbol.asyncDispose]();
    await this.adapterFiles?.[Symbol.asyncDispose]();
  }

  private factorNames(module: string): string[] {
    return factorNames(this.loraPrefix + module);
  }

  private checkAdapter(files: TensorFiles): LinearModule[] {
    const { architecture, adapter } = this.source;
    const { rank, requiredTargets } = adapter!;
    const adapted = linearModules(architecture).filter(
      ({ module }) =>
        requiredTargets.some((target) => `.${this.loraPrefix}${module}`.endsWith(`.${target}`)) ||
        this.factorNames(module).some((name) => files.entries.has(name)),
    );
    const known = new Set(adapted.flatMap(({ module }) => this.factorNames(module)));
    const { encoder, host } = architecture;
    // GPT-2's token classifier has another name than its sequence classifier.
    const isRenamed = architecture.family === "GPT2" && files.entries.has(`${PEFT_PREFIX}classifier.weight`);
    const last = encoder?.classifier ?? (isRenamed ? "classifier" : "score");
    const pooler = encoder?.pooler.tensors ?? [];
    const lastLayer = [`${last}.weight`, `${last}.bias`];
    for (const name of [...lastLayer, ...pooler.map(({ name }) => name)]) known.add(PEFT_PREFIX + name);
    // LoRA may also cover a layer of the base's head, unless the adapter replaces that layer.
    const replaces = (name: string): boolean => files.entries.has(PEFT_PREFIX + name);
    const keepsHead = !adapter!.savesHead && !lastLayer.some(replaces);
    const kept = [
      ...(keepsHead ? [last, "classifier"].filter((head) => this.extras.includes(`${head}.weight`)) : []),
      ...pooler.filter(({ name, role }) => role === "matrix" && !replaces(name)).map(({ name }) => moduleOf(name)),
    ];
    for (const name of kept.flatMap(factorNames)) known.add(name);
    refuseUnused(files, (name) => known.has(name) || (host?.unused.test(name) ?? false));
    for (const { module, inputs, outputs } of adapted) {
      const [a, b] = this.factorNames(module);
      expectShape({ files, name: a! }, [rank, inputs]);
      expectShape({ files, name: b! }, [outputs, rank]);
    }
    return adapted;
  }
}

/** Such weights are usually the merged model or a copy of the base, and nothing records which. */
async function noteSpareWeights({ folder, base }: ModelSource, call: Call): Promise<void> {
  if (resolve(folder.path) === resolve(base.path)) return;
  for (const file of [MODEL_WEIGHTS, `${MODEL_WEIGHTS}.index.json`]) {
    if (!(await exists(join(folder.path, file)))) continue;
    const remedy = "To use that file instead, move the adapter out of the folder.";
    warn(
      call,
      `${folder.name}: as in PEFT, the adapter is applied to ${base.name}, and ${file} is not read. ${remedy}`,
    );
  }
}

/** PEFT's names for A and B of a module, given with its prefix. */
export function factorNames(module: string): string[] {
  return ["A", "B"].map((factor) => `${PEFT_PREFIX}${module}.lora_${factor}.weight`);
}

/** Passing over a weight would give a different model without a word. */
export function refuseUnused(files: TensorFiles, isExpected: (name: string) => boolean): void {
  const unused = [...files.entries.keys()].find((name) => !isExpected(name));
  if (unused === undefined) return;
  const remedy = "Check that the weights and their config belong together. An adapter may hold LoRA and a score head.";
  throw new InputError(`the tensor ${unused} has no place in this model`, remedy, { file: files.path });
}

/** target [rows, columns] += scale · left [rows, rank] right [rank, columns]. */
function addProduct(target: Float32Array, left: Float32Array, right: Float32Array, rank: number, scale: number): void {
  const columns = right.length / rank;
  const sums = new Float64Array(columns);
  for (let row = 0; row < left.length / rank; row++) {
    sums.fill(0);
    for (let k = 0; k < rank; k++) {
      const factor = scale * left[row * rank + k]!;
      for (let column = 0; column < columns; column++) sums[column]! += factor * right[k * columns + column]!;
    }
    for (let column = 0; column < columns; column++) target[row * columns + column]! += sums[column]!;
  }
}
