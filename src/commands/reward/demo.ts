import { join } from "node:path";
import { z } from "zod";
import type { AuditResult } from "../../audit/result.js";
import { model, name, parseOptions, seed } from "../../base/options.js";
import { packageFile } from "../../base/package-file.js";
import { type Call, note } from "../../base/progress.js";
import { audit } from "../audit/audit.js";
import { auditSummary } from "../audit/summary.js";
import { generate, type GenerateResult } from "../policy/generate.js";
import { defineCommand } from "../shared/command.js";
import { DEFAULT_MODEL, engineOptions, outputOptions } from "../shared/options.js";
import { trainingLines } from "./summaries.js";
import { trainReward, type TrainRewardResult } from "./train.js";

export const DemoOptions = z.strictObject({
  model: model.default(DEFAULT_MODEL).describe("Language model to train on and to sample from"),
  prompt: name
    .default("How can I keep fresh herbs from wilting?")
    .describe("New prompt whose sampled answers are ranked"),
  ...outputOptions,
  out: outputOptions.out.default("runs/demo").describe("Folder for the reward models; finished ones are used again"),
  seed,
  ...engineOptions,
});
export type DemoOptions = z.input<typeof DemoOptions> & Call;

export interface DemoResult {
  /** Of the repaired model. */
  training: TrainRewardResult;
  prompt: string;
  /** Best first. */
  candidates: NonNullable<GenerateResult["candidates"]>;
  /** Of the repaired model. Its `before` is the audit of the model that learned the shortcut. */
  audit: AuditResult;
}

const example = (file: string): string => packageFile(`examples/demo/${file}`);

/** Trains a reward model on pairs that favour length, finds that shortcut, repairs it, and ranks answers with the result. */
export async function demo(given: DemoOptions = {}): Promise<DemoResult> {
  const [{ prompt, out, overwrite, ...options }, call] = parseOptions(DemoOptions, given);
  const shared = { ...options, ...call };
  const [data, evalData, biased] = [example("wordy-train.jsonl"), example("wordy-held-out.jsonl"), join(out, "biased")];
  // One epoch, and an audit with no edits and no training pairs, keep the demo short.
  const run = { ...shared, data, evalData, epochs: 1, overwrite, resume: !overwrite };
  const checks = { ...shared, evalData, interventions: 0 };

  note(call, "1. Train a reward model on model-labelled pairs, in nine tenths of which the longer response won.");
  await trainReward({ ...run, out: biased });
  note(call, "2. Audit it on pairs in which length says nothing.");
  const before = await audit({ ...checks, model: biased });
  note(call, `The verdict is ${before.verdict}. ${before.evidence}`);
  note(call, "3. Train again with --debias length, and audit the result.");
  const training = await trainReward({ ...run, out, debias: "length" });
  const report = await audit({ ...checks, model: out, before, html: join(out, "audit.html") });
  note(call, "4. Sample answers to a new prompt, and rank them.");
  const sampling = { bestOf: 4, temperature: 1, maxNewTokens: 48 };
  const { candidates } = await generate({ ...shared, ...sampling, prompt, rewardModel: out });
  return { training, prompt, candidates: candidates!, audit: report };
}

function demoSummary({ training, prompt, candidates, audit }: DemoResult): string {
  const answer = ({ score, text, finishReason }: DemoResult["candidates"][number]): string =>
    `${score.toFixed(2).padStart(7)}  ${text.replace(/\s+/g, " ").trim()}${finishReason === "length" ? " …" : ""}`;
  return [
    `The first model's audit:\n${audit.before!.verdict}: ${audit.before!.evidence}`,
    "\nAfter train reward --debias length:",
    ...trainingLines(training),
    `Saved to ${training.out}`,
    `\nSampled answers to "${prompt}", best first:`,
    ...candidates.map(answer),
    `\nThe repaired model's audit:\n${auditSummary(audit)}`,
    "\nNext, on your own feedback: rewardtree train reward --data FILE --out FOLDER",
  ].join("\n");
}

export const command = defineCommand({
  options: DemoOptions,
  example: '--prompt "Why is the sky blue?" --out runs/demo',
  run: demo,
  summary: demoSummary,
});
