import { chunks, range, smallest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Random } from "../base/random.js";
import { decode } from "../inference/decode.js";
import { type LanguageModel, MAX_WAVE } from "../inference/language-model.js";
import { prefill, type Tip } from "../inference/prefill.js";
import { TreeCache } from "../inference/tree-cache.js";
import { sharedLength } from "../inference/tree.js";
import { continuing, type Sequence } from "../inference/sequences.js";

/** A reply, with the very tokens that were sampled. */
export interface Rollout {
  text: string;
  /** The token limit cut it off. */
  truncated: boolean;
  /** Its targets are the reply, with the end token if there was one. */
  sequence: Sequence;
}

interface RolloutRule {
  samples: number;
  /** 0 is greedy. No token is ever ruled out, since the update assumes the model's own distribution. */
  temperature: number;
  maxNewTokens: number;
  seed: number;
  /** Sets these samples apart from the run's others. */
  occasion: string | number;
}

/** A template may open the thought itself. The reply gets that tag, so that no grader takes its thought for an answer. */
async function openThought({ tokenizer }: LanguageModel, prompt: Int32Array): Promise<string> {
  const end = await tokenizer.decode(prompt.subarray(-16), { skipSpecialTokens: false });
  return /<think>\s*$/.exec(end)?.[0] ?? "";
}

/** The samples of each prompt. Several prompts are decoded together, below the opening that they all share. */
export async function rollOut(
  language: LanguageModel,
  prompts: readonly Int32Array[],
  rule: RolloutRule,
  { signal, onProgress }: Call,
): Promise<Rollout[][]> {
  const { samples, temperature, seed, occasion } = rule;
  const plans = prompts.map((ids) => language.plan(ids.length, rule));
  // A sample may have a prompt to itself, which the plan does not count.
  const room = plans.map(
    ({ fitting, maxNewTokens }, i) => (fitting * maxNewTokens) / (maxNewTokens + prompts[i]!.length),
  );
  const wave = Math.max(1, Math.floor(Math.min(MAX_WAVE, smallest(room))));
  const shared = smallest(prompts.map((ids) => Math.min(sharedLength(ids, prompts[0]!), ids.length - 1)));

  const openings = await Promise.all(prompts.map((ids) => openThought(language, ids)));

  await using cache = new TreeCache(language.model, language.adapter);
  const [opening] = shared > 0 ? await prefill(cache, [undefined], prompts[0]!.subarray(0, shared), { signal }) : [];
  const tips = new Map<number, Tip>();
  const groups = prompts.map((): Rollout[] => []);
  const wanted = range(prompts.length).flatMap((prompt) => range(samples).map((sample) => ({ prompt, sample })));
  for (const [index, part] of chunks(wanted, wave).entries()) {
    const starts = [];
    for (const { prompt, sample } of part) {
      const rest = prompts[prompt]!.subarray(shared);
      if (sample === 0) tips.set(prompt, (await prefill(cache, [opening?.node], rest, { logits: true, signal }))[0]!);
      const { node, logits } = tips.get(prompt)!;
      const random = new Random(seed, "rollout", occasion, prompt, sample);
      starts.push({ node, logits: logits!, random, maxNewTokens: plans[prompt]!.maxNewTokens });
    }
    const ends = part.map((): number[] => []);
    const decoded = await decode(cache, starts, {
      rule: { temperature, topP: 1, topK: 0 },
      stopIds: language.stopIds,
      signal,
      onStop: (id, start) => ends[start]!.push(id),
    });
    for (const [i, { prompt, sample }] of part.entries()) {
      const { tokenIds, finishReason } = decoded[i]!;
      const sequence = continuing(prompts[prompt]!, [...tokenIds, ...ends[i]!]);
      groups[prompt]!.push({
        text: openings[prompt]! + (await language.tokenizer.decode(tokenIds)),
        truncated: finishReason === "length",
        sequence,
      });
      if (sample < samples - 1) continue;
      cache.release(tips.get(prompt)!.node);
      tips.delete(prompt);
    }
    onProgress?.({
      kind: "advance",
      task: "Generating",
      done: index * wave + part.length,
      total: wanted.length,
      unit: "replies",
    });
  }
  return groups;
}
