import { createHash } from "node:crypto";
import { join } from "node:path";
import { InputError } from "../../base/errors.js";
import { TensorFiles, writeSafetensors } from "../../formats/safetensors.js";
import { expectShape, floatTensor } from "../../models/checkpoint.js";
import type { OutputFolder } from "../../runs/output-folder.js";
import { SELECTOR_FILES } from "../../runs/stored-names.js";
import type { Device } from "../../tensor/device.js";
import { backpropagate, evaluate } from "../../tensor/run.js";
import type { Storage } from "../../tensor/storage.js";
import { holdWeights, initialValues, type Weights, type WeightSpec } from "../../training/weights.js";
import type { ItemEncoder } from "../types.js";
import { readSelectorConfig, SELECTOR_WEIGHTS, type SelectorConfig, writeSelectorConfig } from "./config.js";
import { NETWORKS, type PoolInput, selectorTensors } from "./networks.js";
import { outputsOf, type Policy } from "./plackett-luce.js";
import type { Dropout } from "./pointer.js";
import { SCALE, SHIFT } from "./reranker.js";

/** Scores the members of a query's pool. It lives as long as the storage that it was made in. */
export class Selector {
  readonly weights: Weights;
  readonly device: Device;

  private constructor(
    storage: Storage,
    public config: SelectorConfig,
    valuesOf: (spec: WeightSpec) => Float32Array,
  ) {
    this.device = storage.device;
    this.weights = holdWeights(storage, selectorTensors(config), valuesOf);
  }

  /** Untrained. Given a trained selector's config and seed, this is what its training began with. */
  static create(storage: Storage, config: Omit<SelectorConfig, "stage">, seed: number): Selector {
    return new Selector(storage, { ...config, stage: "untrained" }, (spec) => initialValues(spec, seed));
  }

  /** Refuses a tensor that is missing, extra, misshapen or changed, and an encoder other than its own. */
  static async load(storage: Storage, folder: string, encoder?: ItemEncoder): Promise<Selector> {
    const { weightsSha256, ...config } = await readSelectorConfig(folder);
    if (encoder) checkEncoder(config, encoder, folder);
    await using files = await TensorFiles.open(join(folder, SELECTOR_WEIGHTS));
    const refusal = (cause: string): InputError =>
      new InputError(cause, "Restore the selector's files, or train again.", { file: files.path });
    const specs = selectorTensors(config);
    const extra = [...files.entries.keys()].find((name) => !specs.some((spec) => spec.name === name));
    if (extra !== undefined) {
      const missing = specs.find(({ name }) => !files.entries.has(name));
      throw refusal(`a selector has no tensor ${extra}${missing ? `, and ${missing.name} is missing` : ""}`);
    }
    const values = new Map<string, Float32Array>();
    for (const { name, shape } of specs) {
      expectShape({ files, name }, shape);
      values.set(name, await files.floats(name));
    }
    const selector = new Selector(storage, config, ({ name }) => values.get(name)!);
    if (selector.sha256 !== weightsSha256) throw refusal("these are not the weights that were saved");
    return selector;
  }

  /** The weights that training may change. */
  get parameters(): Weights {
    return new Map([...this.weights].filter(([name]) => name !== SHIFT && name !== SCALE));
  }

  /** Of the weights as they are now. */
  get sha256(): string {
    const hash = createHash("sha256");
    for (const tensor of this.weights.values()) hash.update(tensor.readBytes());
    return hash.digest("hex");
  }

  copy(storage: Storage, changes: Partial<SelectorConfig> = {}): Selector {
    return new Selector(storage, { ...this.config, ...changes }, ({ name }) => this.weights.get(name)!.read());
  }

  async policy(input: PoolInput): Promise<Policy> {
    return (await this.policies([input]))[0]!;
  }

  /** One pass, without dropout. */
  async policies(batch: readonly PoolInput[]): Promise<Policy[]> {
    const { embeddingWidth } = this.config;
    const odd = batch.flatMap(({ query, pool }) => [query, ...pool]).find(({ length }) => length !== embeddingWidth);
    if (odd) throw new InputError(`An embedding has ${odd.length} values, and this selector takes ${embeddingWidth}.`);
    const network = NETWORKS[this.config.network];
    const [values] = await evaluate(this.device, (g) => [network.forward(g, this.weights, batch)]);
    return network.split(values!, batch);
  }

  /** Adds the gradient of a loss to the trained weights. `gradientOf` gives dL/d(output) for one row of the batch. */
  addGradient(
    batch: readonly PoolInput[],
    dropout: Dropout | undefined,
    gradientOf: (policy: Policy, row: number) => ArrayLike<number>,
  ): Promise<void> {
    const network = NETWORKS[this.config.network];
    return backpropagate(
      this.device,
      (g) => network.forward(g, this.weights, batch, dropout),
      (values) => {
        const gradient = new Float32Array(values.length);
        const rows = network.split(gradient, batch).map(outputsOf) as Float32Array[];
        network.split(values, batch).forEach((policy, row) => rows[row]!.set(gradientOf(policy, row)));
        return gradient;
      },
    );
  }

  /** Into a folder that holds no selector yet. `home` is where the files will lie, if `folder` only stages them. */
  async save(folder: string, home = folder): Promise<void> {
    const tensors = selectorTensors(this.config).map(({ name, shape }) =>
      floatTensor(name, shape, () => this.weights.get(name)!.read()),
    );
    await writeSafetensors(join(folder, SELECTOR_WEIGHTS), tensors, { format: "pt" });
    await writeSelectorConfig(folder, home, { ...this.config, weightsSha256: this.sha256 });
  }

  /** Replaces the folder's selector, which stays until this one is whole. */
  publish(out: OutputFolder): Promise<void> {
    return out.publish(SELECTOR_FILES, (staging) => this.save(staging, out.path));
  }
}

export function checkEncoder(
  { encoder: own, embeddingWidth }: SelectorConfig,
  encoder: ItemEncoder,
  folder: string,
): void {
  if (encoder.identity === own.identity && encoder.width === embeddingWidth) return;
  const other = encoder.name === own.name ? "which has changed since" : `not ${encoder.name}`;
  const remedy = "Use the encoder that it was trained with, or train another selector.";
  throw new InputError(`this selector was trained with the encoder ${own.name}, ${other}`, remedy, { file: folder });
}
