import { InputError } from "../../base/errors.js";
import { largest } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { Adapter } from "../../models/adapter.js";
import { adapterNeed, graphBytes, requireMemory, weightNeed } from "../../models/memory.js";
import { openSource, refuseVisionModel } from "../../models/source.js";
import type { Precision } from "../../tensor/linear.js";
import type { Storage } from "../../tensor/storage.js";
import { initialValues } from "../../training/weights.js";
import { PROMPT_MODES, promptModeFor } from "../prompts.js";
import { Backbone, HEAD, loadHost } from "./backbone.js";
import type { Generator } from "./config.js";
import { chainsOf } from "./trees.js";
import type { TrainingData } from "./training-data.js";

export interface BackboneTuning {
  /** In place of the one that the collection records. */
  model?: string;
  precision: Precision;
  loraRank: number;
  loraAlpha: number;
  seed: number;
}

/** An untrained backbone on the model that made the data. It refuses whatever would fail later. */
export async function newBackbone(
  storage: Storage,
  { data, shape, spareBytes }: TrainingData,
  generator: Generator = {},
  { model = generator.model, precision, loraRank, loraAlpha, seed }: BackboneTuning,
  call: Call,
): Promise<Backbone> {
  if (shape.latentSteps.length === 0)
    throw new InputError("Plain samples have no latent vectors for a backbone to read.", "Leave out --architecture.");
  const remedy = "Name the model that made them with --model.";
  if (model === undefined) throw new InputError("The collections do not record their language model.", remedy);
  const source = await openSource(model, call);
  const { architecture } = source;
  refuseVisionModel(source);
  const mismatch = new InputError(`These vectors come from a model with other weights than ${model}.`, remedy);
  if (architecture.hiddenSize !== shape.hiddenSize) throw mismatch;
  const loading = { precision, train: "adapter", availableBytes: spareBytes } as const;
  const host = await loadHost(storage, source, loading, call);
  if (host.fingerprint !== (generator.fingerprint ?? host.fingerprint)) throw mismatch;

  const flags = generator.config ?? {};
  const recorded = PROMPT_MODES.find((mode) => mode === flags.prompt_mode);
  const promptMode = promptModeFor(flags.latent_feedback === "soft" ? "soft" : "hidden", recorded);
  // A model that is itself an adapter goes on with that one, so the PRM is always one adapter on a base.
  const lora = { rank: loraRank, alpha: loraAlpha, rankStabilised: false };
  const adapter = host.language.adapter ?? Adapter.create(storage, architecture, lora, seed);
  const head = initialValues({ name: HEAD, shape: [1, shape.hiddenSize], deviation: 1 / shape.hiddenSize }, seed);
  const backbone = new Backbone(host, adapter, head, { promptMode, think: flags.think === true });

  const { rank } = adapter.shape;
  const graphs: number[] = [];
  for (const tree of [...data.train, ...data.validation, ...data.test]) {
    const { tokens, depth } = await backbone.read(tree.asked, chainsOf(tree));
    graphs.push(graphBytes(architecture, { tokens, depth, rank, train: "adapter" }));
  }
  requireMemory(spareBytes, [
    weightNeed(architecture, loading),
    adapterNeed(architecture, rank),
    { what: "a question's token tree", bytes: largest(graphs), remedy: "Collect with a smaller --branching." },
  ]);
  return backbone;
}
