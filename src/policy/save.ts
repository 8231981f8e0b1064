import { join } from "node:path";
import type { Call } from "../base/progress.js";
import { writeJson } from "../formats/files.js";
import { VALUE_HEAD_FILES } from "../formats/hub/index.js";
import type { OutputFolder } from "../runs/output-folder.js";
import { type TensorToWrite, writeSafetensors } from "../formats/safetensors.js";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS } from "../models/adapter-config.js";
import type { Adapter } from "../models/adapter.js";
import { type Checkpoint, MODEL_WEIGHTS } from "../models/checkpoint.js";
import { locateOutput, locateTokenTable, OUTPUT_TENSOR } from "../models/model.js";
import { writeGenerationConfig } from "../models/generation-config.js";
import { writeConfig } from "../models/source.js";
import { type ValueHead, valueHeadTensors } from "../models/value-head.js";
import { type ImplicitReward, storedImplicitReward } from "../reward/implicit/record.js";
import type { Policy, PolicySource } from "./policy.js";
import { policyFilesWith } from "../runs/stored-names.js";

/** An adapter is saved for PEFT; whole weights, for transformers. */
type Body = { adapter: Adapter } | { weights: TensorToWrite[]; valueHead?: ValueHead };

export function trainedBody({ language: { adapter, model } }: Policy): Body {
  return adapter ? { adapter } : { weights: model.tensors() };
}

/** The base's published weights, with the checkpoint's adapter added in. */
export function mergedBody(checkpoint: Checkpoint): Body {
  const { files, name } = locateOutput(checkpoint);
  const output = { ...files.entries.get(name)!, name: OUTPUT_TENSOR, bytes: () => files.bytes(name) };
  return { weights: [...checkpoint.mergedTensors(), ...(name === locateTokenTable(checkpoint).name ? [] : [output])] };
}

export async function savePolicy(
  out: OutputFolder,
  source: Omit<PolicySource, "endId">,
  body: Body,
  call: Call,
  implicitReward?: ImplicitReward,
): Promise<void> {
  await out.publish(policyFilesWith(), async (folder) => {
    call.signal?.throwIfAborted();
    if ("adapter" in body) {
      await writeSafetensors(join(folder, ADAPTER_WEIGHTS), body.adapter.tensors(), { format: "pt" });
      await writeJson(join(folder, ADAPTER_CONFIG), {
        ...body.adapter.peftConfig(source.base),
        task_type: "CAUSAL_LM",
      });
    } else {
      await writeSafetensors(join(folder, MODEL_WEIGHTS), body.weights, { format: "pt" });
      if (body.valueHead)
        await writeSafetensors(join(folder, VALUE_HEAD_FILES[0]), valueHeadTensors(body.valueHead), { format: "pt" });
      const config = {
        ...source.config.values,
        auto_map: undefined,
        architectures: [
          source.architecture.family === "GPT2" ? "GPT2LMHeadModel" : `${source.architecture.family}ForCausalLM`,
        ],
        tie_word_embeddings: body.weights.every(({ name }) => name !== OUTPUT_TENSOR),
        dtype: "float32",
        ...(source.config.has("torch_dtype") && { torch_dtype: "float32" }),
      };
      await writeConfig(folder, config, source);
    }
    await source.tokenizer.saveTo(folder);
    const padId = source.tokenizer.padId ?? source.tokenizer.eosId;
    await writeGenerationConfig(folder, source.generation, padId, storedImplicitReward(implicitReward));
  });
}
