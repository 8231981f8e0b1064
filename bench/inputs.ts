// The benchmark's models and token ids.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Random } from "../src/base/random.js";
import { DEFAULT_MODEL } from "../src/commands/shared/options.js";
import { resolveModel } from "../src/formats/hub/index.js";
import { loadFeedback } from "../src/data/load.js";
import { asPlainText } from "../src/models/tokenizer/plain-text.js";
import { encodeGroups } from "../src/reward/encoded-groups.js";
import { chooseEncoding, openRewardModelSource } from "../src/reward/load.js";
import { interpreter } from "../test/support/python.js";
import type { Group } from "./jobs.js";

const MADE = "runs/bench-models";

export const smallModel = (await resolveModel(DEFAULT_MODEL)).path;

export const NO_PYTHON = "its model is made by PyTorch, which `.ci/install` installs";

export const canMakeModels = (): boolean =>
  existsSync(MADE) || spawnSync(interpreter, ["-c", "import gguf, torch, transformers"]).status === 0;

/** Made once, by `peer/make_models.py`. */
export function madeModel(name: "qwen3" | "reward"): string {
  if (!existsSync(MADE)) {
    rmSync(`${MADE}.part`, { recursive: true, force: true });
    execFileSync(interpreter, ["bench/peer/make_models.py", `${MADE}.part`, smallModel], { stdio: "pipe" });
    renameSync(`${MADE}.part`, MADE);
  }
  return join(MADE, name);
}

/** Clear of the special tokens, which come first in the vocabulary. */
export function tokens(count: number, ...name: (string | number)[]): number[] {
  const random = new Random(1, "bench", ...name);
  return Array.from({ length: count }, () => 100 + random.below(30_000));
}

/** The first response is preferred to the second. */
export function randomGroup(index: number, promptLength: number, responseLengths: number[]): Group {
  const prompt = tokens(promptLength, index);
  const sequences = responseLengths.map((length, response) => [...prompt, ...tokens(length, index, response)]);
  return { sequences, promptLength, pairs: [{ chosen: 0, rejected: 1 }] };
}

export const RANKED_DATA = join(process.env.REWARDTREE_TEST_DATA ?? "../shared/data", "qa-feedback/train.jsonl");
export const NO_DATA = "REWARDTREE_TEST_DATA does not name a folder with qa-feedback/train.jsonl";

/** Questions of about ten tokens, each followed by its answers of up to a few hundred. */
export async function mixedTexts(count: number): Promise<string[]> {
  const { groups } = await loadFeedback(RANKED_DATA);
  return groups.flatMap(({ prompt, responses }) => [prompt, ...responses].map(asPlainText)).slice(0, count);
}

export async function rankedGroups(count: number): Promise<Group[]> {
  const source = await openRewardModelSource(smallModel);
  const groups = (await loadFeedback(RANKED_DATA)).groups.slice(0, count);
  const encoded = await encodeGroups(source.tokenizer, chooseEncoding(source, undefined), groups);
  return encoded.map(({ examples, pairs }) => ({ sequences: examples.map(({ ids }) => [...ids]), pairs }));
}
