import { InputError } from "../base/errors.js";
import type { Call } from "../base/progress.js";
import { OutputFolder } from "../runs/output-folder.js";
import { Checkpoint } from "../models/checkpoint.js";
import { readGenerationConfig } from "../models/generation-config.js";
import { poolerTensors } from "../models/pooler.js";
import { mergedBody, savePolicy } from "./save.js";
import { MODEL_FILES, policyFilesWith } from "../runs/stored-names.js";
import { checkHashes } from "../reward/drift.js";
import { readAnyHead, readSeparateHead, requireHead } from "../reward/head.js";
import { lastingName } from "../reward/implicit/record.js";
import { chooseEncoding, openRewardModelSource, refuseCorrected } from "../reward/load.js";
import { saveRewardModel } from "../reward/save.js";
import { Claim } from "../runs/claim.js";

/** Adds an adapter into its base's published weights, giving a whole model that transformers opens without PEFT. */
export async function mergeAdapter(
  options: { model: string; out: string; overwrite: boolean },
  call: Call,
): Promise<void> {
  const source = await openRewardModelSource(options.model, call);
  refuseCorrected(source);
  const at = { file: options.model };
  if (!source.adapter) throw new InputError("this is a whole model, with no adapter to merge", "Use it as it is.", at);
  await using checkpoint = await Checkpoint.open(source, call);
  // A PPO policy has such a head too, so the model keeps its output matrix, as in LLaMA-Factory's own export.
  const valueHead = await readSeparateHead(checkpoint);
  const head = valueHead ? undefined : await readAnyHead(checkpoint);
  // Neither an encoder nor a reward model that has lost its head may pass for a language model.
  if (!head && (source.card || source.architecture.encoder)) await requireHead(checkpoint);
  if (source.card) await checkHashes(source.card, checkpoint.ownFiles);

  await using out = await OutputFolder.open(options.out, [source.folder.path, source.base.path]);
  const results = head ? MODEL_FILES : policyFilesWith();
  await using claim = await new Claim(out, { results }).take({ ...options, resume: false }, call);
  if (head) {
    const { card } = source;
    const model = { source, head: head.weight, bias: head.bias, body: { backbone: checkpoint.mergedTensors() } };
    const reading = { encoding: chooseEncoding(source, head), keepMarkers: card?.keepMarkers ?? false };
    // The adapter's probes carry over, so loading the merged model checks the merge.
    const steps = head.isStepwise ? (card?.steps ?? { questions: [] }) : undefined;
    const checks = { calibration: card?.calibration, probes: card?.probes ?? [], steps };
    await saveRewardModel(claim.folder, { ...model, pooler: poolerTensors(checkpoint), ...reading, ...checks }, call);
  } else {
    const generation = await readGenerationConfig(source, source.tokenizer);
    const { implicitReward: own } = source;
    // The merged model has no base, so it names its reference.
    const implicitReward = own && { ...own, reference: own.reference ?? lastingName(source.base) };
    const body = { ...mergedBody(checkpoint), valueHead };
    await savePolicy(claim.folder, { ...source, generation }, body, call, implicitReward);
  }
  await claim.replace();
}
