// A policy that DPO trained, as a scorer: r = β (ln π - ln π_ref).
import { resolve } from "node:path";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { sum } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, note } from "../../base/progress.js";
import { printable } from "../../base/words.js";
import { cleanResponse } from "../../data/clean.js";
import type { Engine } from "../../inference/engine.js";
import { readReplyFormat } from "../../inference/reply-format.js";
import type { Predictor } from "../../inference/sequences.js";
import type { Scorer, Usage } from "../../inference/types.js";
import { Adapter } from "../../models/adapter.js";
import { Checkpoint } from "../../models/checkpoint.js";
import { FLOAT, weightNeed } from "../../models/memory.js";
import { Model } from "../../models/model.js";
import { type ModelSource, openSource } from "../../models/source.js";
import { POLICY_FILE } from "../../runs/stored-names.js";
import { CHUNK_LOGITS } from "../../tensor/targets.js";
import type { RewardModelSource } from "../load.js";
import { reserveTree, type ScorerSettings } from "../open.js";
import { checkedRows } from "../scorer.js";
import { type EncodedResponse, encodeResponse, probeDigest, responseLogProbs, rewardScale } from "./replies.js";

/** `reading` is what decides the scores besides the weights. It adds the tokens that it reads to `usage`. */
export async function openImplicitScorer(
  engine: Engine,
  source: RewardModelSource,
  settings: ScorerSettings,
  opening: Call,
  usage?: Usage,
): Promise<Scorer & { reading: () => unknown[] }> {
  const { tokenizer, folder } = source;
  const record = source.implicitReward!;
  const stray = (["encoding", "separator", "ending", "pooling"] as const).find((key) => settings[key] !== undefined);
  if (stray) {
    const cause = `this is a DPO policy, which reads text as it writes it, and takes no ${flagName(stray)}`;
    throw new InputError(cause, "Leave it out.", { file: folder.name });
  }
  const format = await readReplyFormat(source, tokenizer);
  if ((await probeDigest(format, record.think)) !== record.probeDigest) {
    const cause = "this is not the policy that was saved: its tokenizer or chat template now gives other token ids";
    throw new InputError(cause, "Restore the files as they were saved.", { file: folder.name });
  }
  const chosenLength = settings.maxLength ?? record.maxLength;
  const { policy, reference, maxLength } = await loadBoth(
    engine,
    source,
    { ...settings, maxLength: chosenLength },
    opening,
  );
  const { keepMarkers = false, precision } = settings;
  return {
    reading: () => [tokenizer.fingerprint(), format.generation.separator, chosenLength, keepMarkers, precision],
    async score(rows, call = {}) {
      const responses: EncodedResponse[] = [];
      for (const row of checkedRows(rows)) {
        call.signal?.throwIfAborted();
        const response = keepMarkers ? row.response : cleanResponse(row.response, tokenizer.eosToken).response;
        responses.push(await encodeResponse(format, { ...record, maxLength }, { ...row, response }));
      }
      if (usage) usage.inputTokens += sum(responses.map(({ ids }) => ids.length + 1));
      const before = await responseLogProbs(reference, responses, call, "Scoring with the reference");
      return (await responseLogProbs(policy, responses, call, "Scoring")).map((logProb, i) => ({
        score: rewardScale(record, responses[i]!) * (logProb - before[i]!),
        truncated: responses[i]!.truncated,
      }));
    },
  };
}

/** The two share their frozen weights if they have one base. */
async function loadBoth(
  engine: Engine,
  source: RewardModelSource,
  settings: ScorerSettings,
  call: Call,
): Promise<Record<"policy" | "reference", Predictor> & { maxLength: number }> {
  await using own = await Checkpoint.open(source, call);
  await using start = await openReference(source, call);
  const isShared = resolve(start.source.base.path) === resolve(source.base.path);
  const weights = weightNeed(source.architecture, { ...settings, logits: true }, engine.storage);
  // A chunk of logits exists beside its softmax.
  const bytes = (isShared ? 1 : 2) * weights.bytes + 2 * FLOAT * CHUNK_LOGITS;
  const maxLength = reserveTree(engine, source.architecture, settings, "this model", [{ ...weights, bytes }]);
  const against = printable(start.source.folder.name);
  note(call, `${source.folder.name} is a DPO policy. Its score is the implicit reward, against ${against}.`);

  const { precision, maxTreeTokens } = settings;
  const load = async (checkpoint: Checkpoint, loaded?: Model): Promise<Predictor> => ({
    model: loaded ?? (await Model.load(engine.storage, checkpoint, { precision, logits: true }, call)),
    adapter: await Adapter.load(engine.storage, checkpoint),
    temperature: 1,
    maxTreeTokens,
  });
  const policy = await load(own);
  return { policy, reference: await load(start, isShared ? policy.model : undefined), maxLength };
}

/** Against any other weights, the reward would be noise that looks like a score. */
async function openReference(source: RewardModelSource, call: Call): Promise<Checkpoint> {
  const { reference: name, referenceFingerprint } = source.implicitReward!;
  const fail = (cause: string): InputError =>
    new InputError(
      `this DPO policy scores against the model that it started from, ${cause}`,
      `Restore that model, or name its new place as implicit_reward.reference in ${POLICY_FILE}.`,
      { file: source.folder.name },
    );
  const start: ModelSource =
    name === undefined
      ? { ...source, folder: source.base, adapter: undefined }
      : await openSource(name, call).catch((error: unknown) => {
          throw error instanceof InputError ? fail(`which cannot be opened. ${error.message.split("\n")[0]}`) : error;
        });
  await using owned = new Owned();
  const checkpoint = owned.add(await Checkpoint.open(start, call));
  if ((await checkpoint.fingerprint()) !== referenceFingerprint)
    throw fail(`and ${printable(start.folder.name)} now has other weights`);
  owned.move();
  return checkpoint;
}
