// The last layer of an encoder's head, as transformers and PEFT store it.
import { InputError } from "../../base/errors.js";
import { type Call, note } from "../../base/progress.js";
import { PEFT_PREFIX } from "../../models/adapter-config.js";
import type { Encoder } from "../../models/architectures/architecture.js";
import { type Checkpoint, expectShape } from "../../models/checkpoint.js";
import { classOf } from "../../models/own-code.js";
import { findPoolerTensor } from "../../models/pooler.js";

/** Buffers, and the layers of pretraining, which a classifier does not run. */
const UNUSED = /\.(position_ids|token_type_ids)$|(^|\.)pooler\.dense\.|^(cls|lm_head|decoder)\./;

/**
 * Undefined for any model but a sequence classifier, such as a masked language model. Of two labels, the score is the
 * log-odds of the second: its logit less the first's.
 */
export async function readClassifier(
  checkpoint: Checkpoint,
  { classifier, pooler }: Encoder,
): Promise<{ weight: Float32Array; bias: number } | undefined> {
  const { source, baseFiles, adapterFiles, extras } = checkpoint;
  const { config, adapter, architecture } = source;
  const name = classOf(config);
  const isInAdapter = adapter?.savesHead || adapterFiles?.entries.has(`${PEFT_PREFIX}${classifier}.weight`);
  const isInBase = name ? name.endsWith("ForSequenceClassification") : extras.includes(`${classifier}.weight`);
  if (!isInAdapter && !isInBase) return undefined;
  const [files, module] = isInAdapter ? [adapterFiles!, PEFT_PREFIX + classifier] : [baseFiles, classifier];
  const fail = (cause: string, remedy: string): InputError => new InputError(cause, remedy, { file: files.path });

  const lost = files.entries.has(`${module}.weight`)
    ? pooler.tensors.find((spec) => !findPoolerTensor(checkpoint, spec))?.name
    : `${module}.weight`;
  if (lost !== undefined) {
    const remedy = "Scores from a new layer would be noise. Restore the file, or save the model with its whole head.";
    throw fail(`there is no score head: the tensor ${lost} is missing`, remedy);
  }
  const known = [`${classifier}.weight`, `${classifier}.bias`, ...pooler.tensors.map((spec) => spec.name)];
  const other = isInAdapter ? undefined : extras.find((extra) => !known.includes(extra) && !UNUSED.test(extra));
  if (other !== undefined) {
    const cause = `this model needs its own Python code: the tensor ${other} has no place in transformers' classifier`;
    throw fail(cause, "Serve it with its own code and give an endpoint, or choose another model.");
  }

  const labels = files.entries.get(`${module}.weight`)!.shape[0] ?? 1;
  if (labels > 2 || (labels === 2 && config.text("problem_type", "single_label").match(/^(multi_label|regression)/))) {
    const remedy = "Use a model with one output, or with two labels that exclude each other.";
    throw fail(`this classifier has ${labels} outputs, which give no single score`, remedy);
  }
  const { hiddenSize } = architecture;
  const read = (part: string, ...shape: number[]): Promise<Float32Array> =>
    files.floats(expectShape({ files, name: `${module}.${part}` }, shape).name);
  const [weight, bias] = [await read("weight", labels || 1, hiddenSize), await read("bias", labels)];
  if (!isInAdapter) await checkpoint.adaptHead(classifier, weight, labels);
  if (labels === 1) return { weight, bias: bias[0]! };
  return { weight: weight.slice(hiddenSize).map((value, at) => value - weight[at]!), bias: bias[1]! - bias[0]! };
}

/** Only the labels' names show whether a high score is good. */
export function noteLabels(checkpoint: Checkpoint, call: Call): void {
  const { config, architecture } = checkpoint.source;
  const stored = architecture.encoder && checkpoint.findExtra(`${architecture.encoder.classifier}.weight`);
  if (stored?.files.entries.get(stored.name)!.shape[0] !== 2) return;
  const [no, yes] = [0, 1].map((id) => JSON.stringify(config.section("id2label").values[id] ?? `LABEL_${id}`));
  note(call, `This classifier has two labels, so its score is the log-odds of ${yes} against ${no}.`);
}
