// Which files of a folder are a training run's. Any others are the user's own, and outlast --overwrite.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../base/errors.js";
import { inputAt, type Inputs, type OutputFolder } from "./output-folder.js";
import { readRun } from "./record.js";
import {
  BACKBONE_PRM_FILES,
  CARD_FILE,
  CRITIC_RECORDS,
  FIXED_TEST_FILE,
  MODEL_FILES,
  POLICY_FILE,
  policyFilesWith,
  PRM_CONFIG,
  PRM_FILES,
  REPLIES_FILE,
  REPORT_FILE,
  RL_FOLDERS,
  RUN_FILE,
  RUN_FILES,
  SAMPLES_FILE,
  SAMPLES_FOLDER,
  SELECTOR_CONFIG,
  SELECTOR_FILES,
  STUDENT_FOLDER,
  TRAINING_PROMPTS_FILE,
} from "./stored-names.js";
import { isRealFolder } from "./swap.js";

type Names = (RegExp | string)[];

/** A file that only we write, with the files that come with it. */
const COMPANIONS: Record<string, Names> = {
  [RUN_FILE]: [RUN_FILES],
  [CARD_FILE]: [MODEL_FILES],
  [POLICY_FILE]: [policyFilesWith()],
  [TRAINING_PROMPTS_FILE]: CRITIC_RECORDS,
  [PRM_CONFIG]: [PRM_FILES],
  [SELECTOR_CONFIG]: [SELECTOR_FILES, RL_FOLDERS],
};

async function namesOfRunIn(folder: string): Promise<Names> {
  const present = await readdir(folder);
  const { method, architecture, joint, warmupSteps } = (await readRun(folder).catch(() => undefined))?.settings ?? {};
  return [
    ...Object.entries(COMPANIONS).flatMap(([marker, names]) => (present.includes(marker) ? names : [])),
    ...(method === "grpo" ? [REPORT_FILE, REPLIES_FILE] : []),
    ...(architecture === "backbone" ? [BACKBONE_PRM_FILES] : []),
    ...(joint ? [REPORT_FILE] : []),
    // An unfinished critic has some of its records.
    ...(warmupSteps === undefined ? [] : [FIXED_TEST_FILE, SAMPLES_FILE, SAMPLES_FOLDER]),
  ];
}

/** The earlier run's files, and any that would mix with those of the run in `next`. */
export async function replacedIn(folder: string, next: string, inputs: Inputs = []): Promise<string[]> {
  const names = [...(await namesOfRunIn(folder)), ...(await namesOfRunIn(next))];
  const replaced: string[] = [];
  for (const name of await readdir(folder)) {
    const path = join(folder, name);
    if (name === STUDENT_FOLDER && isRealFolder(path) && isRealFolder(join(next, name)))
      replaced.push(...(await replacedIn(path, join(next, name), inputs)).map((inner) => join(name, inner)));
    if (!names.some((own) => (typeof own === "string" ? own === name : own.test(name)))) continue;
    const isSpared = (await inputAt(path, inputs)) || (RL_FOLDERS.test(name) && !(await isOwnPhase(path)));
    if (!isSpared) replaced.push(name);
  }
  return replaced;
}

const OWN_FILES =
  /^(selector(_config\.json|\.safetensors)|run\.json|resume\.safetensors|metrics\.jsonl|events\.out\.tfevents\.rewardtree|\.lock|\..*\.tmp)$/;

/** Whether one of the `RL_FOLDERS` holds nothing but what a run put there. */
async function isOwnPhase(folder: string): Promise<boolean> {
  const names = await readdir(folder).catch(() => undefined);
  const run = names && (await readRun(folder));
  return (names?.every((name) => OWN_FILES.test(name)) ?? false) && (!run || "from" in run.settings);
}

export async function checkPhases(out: OutputFolder): Promise<void> {
  for (const file of (await out.list(RL_FOLDERS)).map((name) => join(out.path, name))) {
    if (await isOwnPhase(file)) continue;
    const remedy = "Move it, or choose another --out.";
    throw new InputError("this is in the way, and is not all a selector's run", remedy, { file });
  }
}
