// The language model itself as the first stage: LoRA and a score head, on the prompts and vectors that it once read.
import { createHash } from "node:crypto";
import { join, resolve } from "node:path";
import { InputError } from "../../base/errors.js";
import { largest, sum } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { writeJson } from "../../formats/files.js";
import { writeSafetensors } from "../../formats/safetensors.js";
import { forwardTree, Layout } from "../../inference/forward.js";
import { refuseRewardModel } from "../../inference/language-model.js";
import { mergeSequences } from "../../inference/tree.js";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, PEFT_PREFIX, readAdapterSettings } from "../../models/adapter-config.js";
import { Adapter } from "../../models/adapter.js";
import { Checkpoint, expectShape, floatTensor } from "../../models/checkpoint.js";
import { requireMemory, weightNeed } from "../../models/memory.js";
import { type LoadOptions, Model } from "../../models/model.js";
import { loadTokenizer, type ModelSource, readConfig } from "../../models/source.js";
import type { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import type { Graph } from "../../tensor/graph.js";
import type { Storage } from "../../tensor/storage.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Weights } from "../../training/weights.js";
import { encodeAgentPrompt } from "../prompts.js";
import { AGENTS, type Chain } from "../types.js";
import type { BackboneConfig } from "./config.js";
import type { Asked } from "./trees.js";

export const HEAD = "score.weight";

/** The language model that made the vectors. Its weights stay frozen, so a generator can share them. */
export interface Host {
  storage: Storage;
  source: ModelSource;
  language: { model: Model; adapter: Adapter | undefined; tokenizer: Tokenizer };
  fingerprint: string;
}

export async function loadHost(
  storage: Storage,
  source: ModelSource,
  options: LoadOptions & { availableBytes: number },
  call: Call,
): Promise<Host> {
  requireMemory(options.availableBytes, [weightNeed(source.architecture, options, storage)]);
  const tokenizer = await loadTokenizer(source);
  await using checkpoint = await Checkpoint.open(source, call);
  refuseRewardModel(checkpoint);
  const model = await Model.load(storage, checkpoint, options, call);
  const language = { model, adapter: await Adapter.load(storage, checkpoint), tokenizer };
  return { storage, source, language, fingerprint: await checkpoint.fingerprint() };
}

/** The chains of one question as one token tree. */
export interface TokenTree {
  tokens: number;
  /** The longest branch. */
  depth: number;
  /** -> [1, chains]. */
  forward(g: Graph): Tensor;
}

export class Backbone {
  readonly name = "backbone";
  readonly weights: Weights;

  constructor(
    readonly host: Host,
    private readonly adapter: Adapter,
    head: Float32Array,
    private readonly wording: BackboneConfig["wording"],
  ) {
    this.weights = new Map([...adapter.parameters(), [HEAD, host.storage.hold("f32", [head.length, 1], head)]]);
  }

  static async open(folder: string, host: Host, config: BackboneConfig): Promise<Backbone> {
    if (host.fingerprint !== config.fingerprint) {
      const cause = `This PRM is an adapter on ${config.model}, and ${host.source.folder.name} has other weights.`;
      throw new InputError(cause, "Use the model that it was trained on, or train it again.");
    }
    const adapter = readAdapterSettings(await readConfig(join(folder, ADAPTER_CONFIG)));
    await using checkpoint = await Checkpoint.open({ ...host.source, folder: { path: folder, name: folder }, adapter });
    const shape = [1, host.source.architecture.hiddenSize];
    const { files, name } = expectShape({ files: checkpoint.ownFiles, name: PEFT_PREFIX + HEAD }, shape);
    const lora = (await Adapter.load(host.storage, checkpoint))!;
    return new Backbone(host, lora, await files.floats(name), config.wording);
  }

  /** Each node follows its agent's prompt, and is scored at its last vector. */
  async read(asked: Asked, chains: readonly Chain[]): Promise<TokenTree> {
    const { model, tokenizer } = this.host.language;
    const prompts = await Promise.all(AGENTS.map((agent) => encodeAgentPrompt(tokenizer, agent, asked, this.wording)));
    const { nodes, ends } = mergeSequences(
      chains.map((chain) =>
        chain.flatMap((node, agent) => [{ ids: prompts[agent]! }, ...node.map((vectors) => ({ vectors }))]),
      ),
    );
    const layout = new Layout(nodes, model.architecture);
    const pass = { keepRows: ends.map((end) => layout.lastRow(end)), adapter: this.adapter };
    return {
      tokens: layout.positions.length,
      depth: 1 + largest(pass.keepRows.map((row) => layout.positions[row]!)),
      forward: (g) => g.matmul(forwardTree(g, model, layout, pass), this.weights.get(HEAD)!),
    };
  }

  /** What the PRM records of it, with the weights as they are now. */
  config(): BackboneConfig {
    const {
      source: { folder },
      language,
      fingerprint,
    } = this.host;
    const hash = createHash("sha256").update([...this.adapter.modules.values()].map(({ scale }) => scale).join());
    for (const tensor of this.weights.values()) hash.update(tensor.read());
    return {
      model: folder.revision ? `${folder.name}@${folder.revision}` : resolve(folder.path),
      fingerprint,
      precision: language.model.precision,
      wording: this.wording,
      parameters: sum([...this.weights.values()].map(({ size }) => size)),
      hash: hash.digest("hex"),
    };
  }

  /** As PEFT saves a sequence classifier. */
  async save(folder: string): Promise<void> {
    const head = this.weights.get(HEAD)!;
    const tensors = [...this.adapter.tensors(), floatTensor(PEFT_PREFIX + HEAD, [1, head.width], () => head.read())];
    await writeSafetensors(join(folder, ADAPTER_WEIGHTS), tensors, { format: "pt" });
    const config = this.adapter.peftConfig(this.host.source.base);
    await writeJson(join(folder, ADAPTER_CONFIG), { ...config, task_type: "SEQ_CLS", modules_to_save: ["score"] });
  }
}
