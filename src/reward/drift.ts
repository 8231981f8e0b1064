import { createHash } from "node:crypto";
import { InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import type { TensorFiles } from "../formats/safetensors.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { standardDeviation } from "../stats/correlation.js";
import type { Probe, RewardCard } from "./card.js";
import { CARD_FILE } from "../runs/stored-names.js";
import { type EncodedExample, encodeExample, type EncodingSettings } from "./encoding.js";
import { exampleFeatures, type RewardModel, scoreExamples } from "./model.js";
import { isForEncoder } from "./rendering.js";

// Fixed texts, so that a shared checkpoint gives none of its training data away.
export const PROBE_TEXTS = [
  { prompt: "What is 12 + 30?", response: "12 + 30 is 42." },
  { prompt: "What is 12 + 30?", response: "No idea, ask someone else" },
  { prompt: "Name a drink.", response: "Café au lait.\n\n1. Heat the milk." },
  { prompt: "Name a drink.", response: "A drink is a drink." },
];

const EXACT_TOLERANCE = 1e-3;
const ROUNDED_TOLERANCE = 0.05;

export const hashBytes = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

type ProbeText = Pick<Probe, "prompt" | "response">;

/** Under a limit that is shorter than a probe, the format stores the probe's last tokens, after any BOS. */
export async function encodeProbe(
  tokenizer: Tokenizer,
  encoding: EncodingSettings,
  text: ProbeText,
): Promise<EncodedExample> {
  if (isForEncoder(encoding)) return encodeExample(tokenizer, encoding, text);
  const { maxLength } = encoding;
  const whole = await encodeExample(tokenizer, { ...encoding, maxLength: Number.MAX_SAFE_INTEGER }, text);
  const dropped = whole.ids.length - maxLength;
  if (dropped <= 0) return whole;
  const first = Number(whole.ids[0] === tokenizer.bosId && maxLength > 1);
  const ids = Int32Array.of(...whole.ids.subarray(0, first), ...whole.ids.subarray(dropped + first));
  const [start, end] = [Math.max(first, whole.read[0] - dropped), whole.read[1] - dropped];
  return { ids, read: start < end ? [start, end] : [maxLength - 1, maxLength], truncated: true };
}

function encodeProbes({ tokenizer, encoding }: RewardModel, texts: readonly ProbeText[]): Promise<EncodedExample[]> {
  return Promise.all(texts.map((text) => encodeProbe(tokenizer, encoding, text)));
}

export async function makeProbes(reward: RewardModel): Promise<Probe[]> {
  const examples = await encodeProbes(reward, PROBE_TEXTS);
  const scores = await scoreExamples(reward, examples);
  const { precision } = reward.model;
  return PROBE_TEXTS.map((text, i) => ({ ...text, ids: [...examples[i]!.ids], score: scores[i]!, precision }));
}

function drifted(folder: string, cause: string): InputError {
  const remedy = `Restore the files as they were saved. If the change is meant, delete ${CARD_FILE}.`;
  return new InputError(`this is not the model that was saved: ${cause}`, remedy, { file: folder });
}

/** The trained tensors that are missing, or whose bytes are not those that were saved. */
export async function changedTensors(card: RewardCard, files: TensorFiles): Promise<string[]> {
  const changed: string[] = [];
  for (const [name, hash] of Object.entries(card.tensorHashes)) {
    if (!files.entries.has(name) || hashBytes(await files.bytes(name)) !== hash) changed.push(name);
  }
  return changed;
}

export async function checkHashes(card: RewardCard, files: TensorFiles): Promise<void> {
  const [name] = await changedTensors(card, files);
  if (name) throw drifted(files.path, `the tensor ${name} ${files.entries.has(name) ? "has changed" : "is missing"}`);
}

/**
 * Rounding errs by a share of a score's terms, however well they cancel. Training aligns them with the head, so that
 * their errors add up: on SmolLM2-135M, q8 moves a score by up to 2% of their summed sizes.
 */
export function scaleOfTerms(terms: readonly number[]): number {
  return 2 * sum(terms.map(Math.abs));
}

export async function scoresWithScale(
  reward: RewardModel,
  examples: readonly EncodedExample[],
): Promise<{ score: number; scale: number }[]> {
  const head = reward.head.read();
  return (await exampleFeatures(reward, examples, {})).map((features) => {
    const terms = [...features].map((value, column) => value * head[column]!);
    return { score: sum(terms) + reward.bias, scale: scaleOfTerms(terms) };
  });
}

/** How far a score may lie from its record. Give `roundingScale` if either came from 16-bit or quantised weights. */
export function scoreTolerance(recorded: readonly number[], roundingScale?: number): number {
  const share = roundingScale === undefined ? EXACT_TOLERANCE : ROUNDED_TOLERANCE;
  return share * Math.max(1, standardDeviation(recorded), roundingScale ?? 0);
}

/** Catches what hashes cannot: another tokenizer, template, config or base model. */
export async function checkProbes({ probes }: RewardCard, reward: RewardModel, folder: string): Promise<void> {
  const examples = await encodeProbes(reward, probes);
  if (probes.some(({ ids }, i) => ids.join() !== examples[i]!.ids.join())) {
    throw drifted(folder, "its tokenizer or chat template now gives other token ids");
  }
  const recorded = probes.map(({ score }) => score);
  (await scoresWithScale(reward, examples)).forEach(({ score, scale }, i) => {
    const saved = probes[i]!;
    const isExact = saved.precision === "f32" && reward.model.precision === "f32";
    if (Math.abs(score - saved.score) <= scoreTolerance(recorded, isExact ? undefined : scale)) return;
    const scores = `${saved.score.toFixed(4)} at ${saved.precision} and now scores ${score.toFixed(4)} at ${reward.model.precision}`;
    throw drifted(folder, `probe ${i + 1} scored ${scores}`);
  });
}
