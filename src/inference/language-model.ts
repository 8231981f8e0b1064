import { InputError } from "../base/errors.js";
import { range } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Random } from "../base/random.js";
import type { Text } from "../base/text.js";
import { Turns } from "../base/turns.js";
import { Adapter } from "../models/adapter.js";
import { Checkpoint } from "../models/checkpoint.js";
import { cacheBytesPerToken, graphBytes, requireMemory, weightNeed } from "../models/memory.js";
import { type LoadOptions, Model } from "../models/model.js";
import { loadTokenizer, type ModelSource } from "../models/source.js";
import { readGenerationConfig, type GenerationConfig } from "../models/generation-config.js";
import { refusePrm } from "../models/step-head.js";
import { TextStream } from "../models/tokenizer/text-stream.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { Storage } from "../tensor/storage.js";
import { type BeamOptions, beamSearch } from "./beams.js";
import { decode } from "./decode.js";
import { BLOCK_SLOTS } from "./blocks.js";
import { prefill, PREFILL_TOKENS } from "./prefill.js";
import { CACHE_GROWTH, TreeCache } from "./tree-cache.js";
import type { Sample, Sampling } from "./types.js";
import type { SamplingParams } from "./generator.js";

/** The most samples that are decoded together. */
export const MAX_WAVE = 32;

/** A local model that writes text. All the samples of a prompt form one tree. */
export class LanguageModel {
  readonly stopIds: ReadonlySet<number>;
  private readonly turns = new Turns();

  constructor(
    readonly model: Model,
    readonly adapter: Adapter | undefined,
    readonly tokenizer: Tokenizer,
    readonly generation: GenerationConfig,
    /** What generation may use. Lower it when another model takes a part. */
    public spareBytes: number,
  ) {
    this.stopIds = generation.stopIds;
  }

  static async load(
    storage: Storage,
    source: ModelSource,
    { precision, availableBytes }: Pick<LoadOptions, "precision"> & { availableBytes: number },
    call: Call,
  ): Promise<LanguageModel> {
    const options = { precision, logits: true };
    const spareBytes = requireMemory(availableBytes, [weightNeed(source.architecture, options, storage)]);
    const tokenizer = await loadTokenizer(source);
    await using checkpoint = await Checkpoint.open(source, call);
    refuseRewardModel(checkpoint);
    const model = await Model.load(storage, checkpoint, options, call);
    const adapter = await Adapter.load(storage, checkpoint);
    return new LanguageModel(model, adapter, tokenizer, await readGenerationConfig(source, tokenizer), spareBytes);
  }

  /** The ids that a reply follows, in training as in generation. */
  encodePrompt(prompt: Text, think: boolean): Promise<Int32Array> {
    return this.tokenizer.encodePrompt(prompt, { think, separator: this.generation.separator });
  }

  /** The best reply that a beam search finds. */
  search(prompt: Text, options: Omit<BeamOptions, "stopIds"> & { think: boolean }): Promise<Sample> {
    return this.turns.take(async () => {
      const ids = await this.encodePrompt(prompt, options.think);
      const { maxNewTokens, fitting } = this.plan(ids.length, { ...options, samples: options.width });
      if (fitting < options.width)
        throw new InputError(`Only ${fitting} beams fit in memory.`, "Lower --beams or --max-new-tokens.");
      await using cache = new TreeCache(this.model, this.adapter);
      const [start] = await prefill(cache, [undefined], ids, { logits: true, signal: options.signal });
      const starts = [{ node: start!.node, logits: start!.logits! }];
      const [best] = await beamSearch(cache, starts, { ...options, maxNewTokens, stopIds: this.stopIds });
      return { text: await this.tokenizer.decode(best!.tokenIds), ...best! };
    });
  }

  /**
   * Each prompt gets `samples` for each of `paramSets`, in order. Calls wait for each other, since each may use
   * all the spare memory.
   */
  generate(
    prompts: readonly Text[],
    sampling: Required<Sampling>,
    call: Call,
    paramSets: readonly SamplingParams[] = [sampling],
  ): Promise<Sample[][]> {
    return this.turns.take(() => this.write(prompts, sampling, paramSets, call));
  }

  private async write(
    prompts: readonly Text[],
    sampling: Required<Sampling>,
    paramSets: readonly SamplingParams[],
    call: Call,
  ): Promise<Sample[][]> {
    const { tokenizer } = this;
    const wanted = paramSets.flatMap(({ temperature, seed }) =>
      range(sampling.samples).map((sample) => ({ temperature, seed, sample })),
    );
    const encoded = await Promise.all(prompts.map((prompt) => this.encodePrompt(prompt, sampling.think)));
    const plans = encoded.map((ids) => this.plan(ids.length, { ...sampling, samples: wanted.length }));
    const total = prompts.length * wanted.length;
    const stream = total === 1 && call.onProgress ? new TextStream(tokenizer) : undefined;
    const emit = (text: string): void => {
      if (text) call.onProgress?.({ kind: "text", text });
    };
    const onToken = stream && (async (id: number) => emit(await stream.push(id)));

    await using cache = new TreeCache(this.model, this.adapter);
    const results: Sample[][] = [];
    for (const [prompt, ids] of encoded.entries()) {
      const { maxNewTokens, fitting } = plans[prompt]!;
      const wave = Math.min(MAX_WAVE, fitting);
      const start = (await prefill(cache, [undefined], ids, { logits: true, signal: call.signal }))[0]!;
      const samples: Sample[] = [];
      while (samples.length < wanted.length) {
        const starts = wanted.slice(samples.length, samples.length + wave).map(({ temperature, seed, sample }) => ({
          node: start.node,
          logits: start.logits!,
          maxNewTokens,
          temperature,
          random: new Random(seed, "sample", prompt, sample),
        }));
        const decoded = await decode(cache, starts, {
          rule: sampling,
          stopIds: this.stopIds,
          signal: call.signal,
          onToken,
        });
        for (const sample of decoded) samples.push({ text: await tokenizer.decode(sample.tokenIds), ...sample });
        const done = prompt * wanted.length + samples.length;
        if (stream) emit(await stream.flush());
        else call.onProgress?.({ kind: "advance", task: "Generating", done, total, unit: "samples" });
      }
      cache.release(start.node);
      results.push(samples);
    }
    return results;
  }

  /** How long a sample may get, and how many fit in memory at once. */
  plan(
    promptTokens: number,
    sampling: { samples: number; maxNewTokens: number },
  ): { maxNewTokens: number; fitting: number } {
    const { architecture, precision } = this.model;
    if (promptTokens >= architecture.maxPositions) {
      const cause = `The prompt has ${promptTokens} tokens, and the model takes ${architecture.maxPositions} with the reply.`;
      throw new InputError(cause, "Shorten the prompt.");
    }
    const maxNewTokens = Math.min(sampling.maxNewTokens, architecture.maxPositions - promptTokens);
    const perToken = CACHE_GROWTH * cacheBytesPerToken(architecture, precision);
    const perSample = perToken * (maxNewTokens + BLOCK_SLOTS) + 16 * architecture.vocabulary;
    const promptScratch = graphBytes(architecture, {
      tokens: Math.min(promptTokens, PREFILL_TOKENS),
      depth: promptTokens,
    });
    const replyScratch = graphBytes(architecture, {
      tokens: Math.min(sampling.samples, MAX_WAVE),
      depth: promptTokens + maxNewTokens,
    });
    const spare = requireMemory(this.spareBytes, [
      { what: "the prompt", bytes: perToken * promptTokens + promptScratch, remedy: "Shorten the prompt." },
      { what: "one reply", bytes: perSample + replyScratch, remedy: "Lower --max-new-tokens." },
    ]);
    return { maxNewTokens, fitting: 1 + Math.floor(spare / perSample) };
  }
}

export function refuseRewardModel(checkpoint: Checkpoint): void {
  refusePrm(checkpoint);
  if (!checkpoint.findExtra("score.weight")) return;
  const remedy = "Generate with a language model, and name this one with --reward-model.";
  throw new InputError("this is a reward model, which scores text and does not write it", remedy, {
    file: checkpoint.source.folder.name,
  });
}
