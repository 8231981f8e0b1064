import { join } from "node:path";
import { range } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { writeJson } from "../formats/files.js";
import type { OutputFolder } from "../runs/output-folder.js";
import { type TensorToWrite, writeSafetensors } from "../formats/safetensors.js";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, PEFT_PREFIX } from "../models/adapter-config.js";
import type { Adapter } from "../models/adapter.js";
import { floatTensor, MODEL_WEIGHTS } from "../models/checkpoint.js";
import { writeConfig } from "../models/source.js";
import { tokenHeadModule } from "../models/step-head.js";
import { type RewardCard, writeCard } from "./card.js";
import { hashBytes } from "./drift.js";
import { headModule } from "./head.js";
import type { RewardModelSource } from "./load.js";
import { MODEL_FILES } from "../runs/stored-names.js";

export interface RewardToSave extends Pick<
  RewardCard,
  "encoding" | "keepMarkers" | "calibration" | "probes" | "steps"
> {
  source: RewardModelSource;
  head: Float32Array;
  /** A decoder's sequence classifier has none, so with one a whole decoder is saved as a token classifier. */
  bias?: number;
  /** The layers of an encoder's head before its last. */
  pooler?: TensorToWrite[];
  /** An adapter is saved for PEFT; a whole backbone, for transformers. */
  body: { adapter: Adapter } | { backbone: TensorToWrite[] };
  /** Writes a critic's saved pairs and training prompts, which hold for these weights alone and so arrive with them. */
  writeRecords?: (folder: string) => Promise<void>;
}

export async function saveRewardModel(
  out: OutputFolder,
  { source, head, bias = 0, pooler = [], body, writeRecords, ...card }: RewardToSave,
  call: Call,
): Promise<void> {
  await out.publish(MODEL_FILES, async (folder) => {
    await writeRecords?.(folder);
    const isAdapter = "adapter" in body;
    const { encoder } = source.architecture;
    const isTokenClassifier = (bias !== 0 || card.steps !== undefined) && !encoder;
    const module = (isTokenClassifier ? tokenHeadModule : headModule)(source.architecture);
    // A PRM has TRL's two labels. The logit of the first is 0, so the softmax gives σ(score) for the second.
    const labels = card.steps ? 2 : 1;
    const inLastRow = (values: ArrayLike<number>): Float32Array => {
      const rows = new Float32Array(labels * values.length);
      rows.set(values, rows.length - values.length);
      return rows;
    };
    const headTensors = [
      ...pooler,
      floatTensor(`${module}.weight`, [labels, head.length], () => inLastRow(head)),
      ...(encoder || isTokenClassifier ? [floatTensor(`${module}.bias`, [labels], () => inLastRow([bias]))] : []),
    ];
    const tensors = isAdapter
      ? [...body.adapter.tensors(), ...headTensors.map((tensor) => ({ ...tensor, name: PEFT_PREFIX + tensor.name }))]
      : [...body.backbone, ...headTensors];
    // An encoder keeps its own pad token, from which RoBERTa counts positions.
    const padId = encoder ? undefined : card.encoding.padId;

    const tensorHashes: RewardCard["tensorHashes"] = {};
    let done = 0;
    const hashing = tensors.map((tensor) => ({
      ...tensor,
      async bytes() {
        call.signal?.throwIfAborted();
        const bytes = await tensor.bytes();
        tensorHashes[tensor.name] = hashBytes(bytes);
        call.onProgress?.({ kind: "advance", task: "Saving", done: ++done, total: tensors.length, unit: "tensors" });
        return bytes;
      },
    }));
    await writeSafetensors(join(folder, isAdapter ? ADAPTER_WEIGHTS : MODEL_WEIGHTS), hashing, { format: "pt" });

    if (isAdapter) {
      const saved = encoder ? [...new Set(["classifier", encoder.pooler.module])] : [module];
      const task = card.steps ? "TOKEN_CLS" : "SEQ_CLS";
      const config = { ...body.adapter.peftConfig(source.base), task_type: task, modules_to_save: saved };
      await writeJson(join(folder, ADAPTER_CONFIG), config);
    } else await writeConfig(folder, classifierConfig(source, padId, isTokenClassifier, labels), source);
    await source.tokenizer.saveTo(folder, padId ?? undefined);
    await writeCard(folder, {
      ...card,
      base: { name: source.base.name, revision: source.base.revision },
      tensorHashes,
    });
  });
}

function classifierConfig(
  { config, architecture }: RewardModelSource,
  padId: number | null | undefined,
  isTokenClassifier: boolean,
  labels: number,
): Record<string, unknown> {
  // These describe a head, a label count or code that the saved model no longer has.
  const stale = ["num_labels", "_num_labels", "value_head_prefix", "normalize_reward", "mean", "std", "auto_map"];
  if (architecture.encoder) stale.push("problem_type");
  return {
    ...Object.fromEntries(Object.entries(config.values).filter(([key]) => !stale.includes(key))),
    architectures: [
      `${architecture.classifierFamily ?? architecture.family}For${isTokenClassifier ? "Token" : "Sequence"}Classification`,
    ],
    id2label: Object.fromEntries(range(labels).map((id) => [id, `LABEL_${id}`])),
    label2id: Object.fromEntries(range(labels).map((id) => [`LABEL_${id}`, id])),
    ...(padId !== undefined && { pad_token_id: padId }),
    dtype: "float32",
    ...(config.has("torch_dtype") && { torch_dtype: "float32" }),
  };
}
