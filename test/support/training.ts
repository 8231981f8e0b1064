import { Checkpoint } from "../../src/models/checkpoint.js";
import { loadFeedback } from "../../src/data/load.js";
import { encodeGroups } from "../../src/reward/encoded-groups.js";
import { headModule, newHead, readHead } from "../../src/reward/head.js";
import { chooseEncoding, openRewardModelSource } from "../../src/reward/load.js";
import { scoreExamples } from "../../src/reward/model.js";
import { RewardTrainer } from "../../src/reward/trainer.js";
import { AdamW } from "../../src/tensor/adamw.js";
import { forThisTest, RANKED, testStorage } from "./engine.js";

/** Runs one batch of all the rows, and gives its loss and its gradients under their names in a checkpoint. */
export async function gradientsOf(model, { data = RANKED, storage = undefined, encoding: changes = {}, ...options }) {
  storage ??= await testStorage();
  const source = await openRewardModelSource(model);
  await using checkpoint = await Checkpoint.open(source);
  const head = (await readHead(checkpoint)) ?? newHead(source.architecture.hiddenSize, 1);
  const encoding = chooseEncoding(source, head, changes);
  const train = await encodeGroups(source.tokenizer, encoding, (await loadFeedback(data)).groups);
  const defaults = { tune: "lora", precision: "f32", loraRank: 8, loraAlpha: 16, centreWeight: 0, maxTreeTokens: 2048 };
  const settings = { ...defaults, batchSize: 1e6, epochs: 1, seed: 1, ...options };
  const trainer = await RewardTrainer.load(
    storage,
    { source, checkpoint, head, encoding },
    { train, heldOut: [] },
    settings,
  );
  forThisTest(await AdamW.create(storage.device, trainer.parameters));
  const { loss } = await trainer.accumulate(0, {});

  const { reward } = trainer;
  const gradients = new Map([
    [
      `${reward.adapter ? "base_model.model." : ""}${headModule(source.architecture)}.weight`,
      reward.head.gradient.read(),
    ],
  ]);
  const parts = reward.adapter ? [reward.adapter] : [reward.model, ...(reward.pooler ? [reward.pooler] : [])];
  for (const tensor of parts.flatMap((part) => part.tensors((parameter) => parameter.gradient.read()))) {
    gradients.set(tensor.name, new Float32Array((await tensor.bytes()).buffer));
  }
  const scores = () =>
    scoreExamples(
      reward,
      train.flatMap(({ examples }) => examples),
    );
  return { loss, gradients, scores, source, train, settings };
}
