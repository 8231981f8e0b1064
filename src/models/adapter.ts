import { resolve } from "node:path";
import { transposed } from "../base/matrix.js";
import { Random } from "../base/random.js";
import type { ModelFolder } from "../formats/hub/index.js";
import type { TensorToWrite } from "../formats/safetensors.js";
import type { LowRank } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { loraScale, type LoraShape } from "./adapter-config.js";
import { adapterPrefix, type Architecture, type LinearModule, linearModules } from "./architectures/architecture.js";
import { type Checkpoint, factorNames, floatTensor } from "./checkpoint.js";
import { refuseNonFinite } from "./weights.js";

/** LoRA: y = W x + scale · B A x on some linear modules. */
export class Adapter {
  readonly modules = new Map<string, LowRank>();

  private constructor(
    private readonly architecture: Architecture,
    readonly shape: LoraShape,
  ) {}

  /** On every linear module. A is uniform in ±1/√in and B is zero, so the model starts out unchanged. */
  static create(storage: Storage, architecture: Architecture, shape: LoraShape, seed: number): Adapter {
    const adapter = new Adapter(architecture, shape);
    for (const target of linearModules(architecture)) {
      const random = new Random(seed, "lora", target.module);
      const a = new Float32Array(shape.rank * target.inputs).map(
        () => (2 * random.uniform() - 1) / Math.sqrt(target.inputs),
      );
      adapter.add(storage, target, a, new Float32Array(target.outputs * shape.rank));
    }
    return adapter;
  }

  static async load(storage: Storage, checkpoint: Checkpoint): Promise<Adapter | undefined> {
    const { architecture, adapter: settings } = checkpoint.source;
    if (!settings) return undefined;
    const adapter = new Adapter(architecture, settings);
    for (const target of checkpoint.adapted) {
      const { a, b } = await checkpoint.factors(target);
      if (!storage.device.kernel.tuned)
        for (const factor of [a, b]) refuseNonFinite(factor, `LoRA of ${target.module}`);
      adapter.add(storage, target, a, b);
    }
    return adapter;
  }

  /** The same factors in new memory. */
  copy(storage: Storage): Adapter {
    const copy = new Adapter(this.architecture, this.shape);
    const held = (factor: Tensor): Tensor => storage.hold("f32", factor.shape, factor.read());
    for (const [module, { a, b, scale }] of this.modules) copy.modules.set(module, { a: held(a), b: held(b), scale });
    return copy;
  }

  parameters(): [string, Tensor][] {
    return [...this.modules].flatMap(([module, { a, b }]): [string, Tensor][] => [
      [`${module}.lora_A`, a],
      [`${module}.lora_B`, b],
    ]);
  }

  /** In PEFT's names and layout. `read` picks what is written of each parameter. */
  tensors(read = (parameter: Tensor): Float32Array => parameter.read()): TensorToWrite[] {
    const { rank } = this.shape;
    return [...this.modules].flatMap(([module, { a, b }]) => {
      const [nameA, nameB] = factorNames(adapterPrefix(this.architecture) + module);
      return [
        floatTensor(nameA!, [rank, a.width], () => read(a)),
        floatTensor(nameB!, [b.width, rank], () => transposed(read(b), rank)),
      ];
    });
  }

  /** The keys of adapter_config.json that do not depend on the task. */
  peftConfig(base: ModelFolder): Record<string, unknown> {
    const modules = [...this.modules.keys()];
    // A host's other parts have modules of the same short names.
    const isEverywhere = !this.architecture.host && modules.length === linearModules(this.architecture).length;
    const targets = modules.map((module) =>
      isEverywhere ? module.split(".").at(-1) : adapterPrefix(this.architecture) + module,
    );
    return {
      peft_type: "LORA",
      base_model_name_or_path: base.revision ? base.name : resolve(base.path),
      revision: base.revision ?? null,
      r: this.shape.rank,
      lora_alpha: this.shape.alpha,
      use_rslora: this.shape.rankStabilised,
      lora_dropout: 0,
      bias: "none",
      target_modules: [...new Set(targets)],
      fan_in_fan_out: this.architecture.transposedMatrices,
    };
  }

  private add(storage: Storage, { module, inputs, outputs }: LinearModule, a: Float32Array, b: Float32Array): void {
    const { rank } = this.shape;
    this.modules.set(module, {
      a: storage.hold("f32", [inputs, rank], a),
      b: storage.hold("f32", [outputs, rank], transposed(b, outputs)),
      scale: loraScale(this.shape),
    });
  }
}
