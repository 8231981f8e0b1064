// How a checkpoint was trained, as far as its folder says.
import { basename, join, normalize, resolve } from "node:path";
import { Checkpoint } from "../../models/checkpoint.js";
import type { RewardModelSource } from "../../reward/load.js";
import { readRun } from "../../runs/record.js";
import type { Options } from "./command-line.js";
import type { Situation } from "./remedies.js";

/** `defaults` has the options of `train reward` that a run records, each with its default. */
export async function trainingOf(
  source: RewardModelSource,
  defaults: Options,
): Promise<Pick<Situation, "training" | "epochs">> {
  const { folder, card, tokenizer, architecture } = source;
  // A model that scores is worth auditing, whatever has become of its record.
  const settings = card && (await readRun(folder.path).catch(() => undefined))?.settings;
  if (!card || !settings) return {};
  const { base, encoding } = card;
  const usualFormat = tokenizer.hasTemplate ? "chat" : architecture.encoder ? "pair" : "plain";
  const values: Options = {
    // A run that went on from an earlier adapter does not name it, and the base alone would lose what that had learned.
    model:
      source.adapter && (await baseFingerprint(source).catch(() => undefined)) !== settings.model
        ? folder.name
        : base.name,
    ...Object.fromEntries(Object.entries(settings).filter(([key]) => key !== "model" && Object.hasOwn(defaults, key))),
    // A critic counts its steps and batches otherwise.
    ...("warmupSteps" in settings && { epochs: undefined, batchSize: undefined }),
    maxLength: encoding.maxLengthChosen ? encoding.maxLength : undefined,
    encoding: encoding.format === usualFormat ? undefined : encoding.format,
    separator: encoding.separator === "\n" ? undefined : encoding.separator,
    ending: encoding.ending === "template" ? undefined : encoding.ending,
    pooling: encoding.pooling === "last-non-pad" || architecture.encoder ? undefined : encoding.pooling,
    keepMarkers: card.keepMarkers,
  };
  const training = Object.entries(values).filter(([key, value]) => value !== null && value !== defaults[key]);
  return {
    training: Object.fromEntries(training),
    epochs: typeof values.epochs === "number" ? values.epochs : undefined,
  };
}

async function baseFingerprint(source: RewardModelSource): Promise<string> {
  await using base = await Checkpoint.open({ ...source, folder: source.base, adapter: undefined });
  return await base.fingerprint();
}

/** New folders go beside a folder of the user's. */
export const stemBeside = (folder: string): string => join(normalize(folder), "..", basename(resolve(folder)));

/** For a hub model, or a name at a server. */
export const stemInRuns = (name: string): string => join("runs", basename(name).replace(/[^\w.-]+/g, "-"));
