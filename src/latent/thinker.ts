import { InputError, RunError } from "../base/errors.js";
import { chunks, largest, range, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Random } from "../base/random.js";
import type { AnswerKind } from "../grading/answers.js";
import { decode } from "../inference/decode.js";
import type { LanguageModel } from "../inference/language-model.js";
import { BLOCK_SLOTS } from "../inference/blocks.js";
import { prefill, PREFILL_TOKENS, type Tip } from "../inference/prefill.js";
import { tokenLogProbability } from "../inference/sampling.js";
import { CACHE_GROWTH, type NodeState, TreeCache } from "../inference/tree-cache.js";
import type { TreeNode } from "../inference/tree.js";
import { cacheBytesPerToken, graphBytes, requireMemory } from "../models/memory.js";
import { align, type Alignment } from "./alignment.js";
import { AnswerMeans, type AnswerStates, unitScale } from "./answer-states.js";
import { type Diversity, Perturbation } from "./diversity.js";
import { encodeAgentPrompt, type PromptMode, promptModeFor, THINK_TAG } from "./prompts.js";
import { embedMixtures, type Mixture, softMixture } from "./soft-thought.js";
import { AGENTS, type Feedback } from "./types.js";

export interface Thinking extends Diversity {
  promptMode?: PromptMode;
  think: boolean;
  topP: number;
  maxNewTokens: number;
  /** Answers per leaf. */
  rollouts: number;
  /** The most leaves that are decoded together. */
  generateBs: number;
  seed: number;
}

/** A language model, and the way in which its thoughts are fed back to it. */
export interface Reasoner {
  language: LanguageModel;
  feedback: Feedback;
  /** For hidden feedback. */
  alignment: Alignment;
}

export interface Question {
  /** With the seed, it decides all the noise. */
  index: number;
  question: string;
  kind: AnswerKind;
}

/** A place to go on from: the end of a branch in the cache, or the very start. */
export interface Branch {
  end?: TreeNode;
  /** Which child each node on the branch is of its parent. Noise follows from this, not from the order of work. */
  position: readonly number[];
  /** The end of the judger's prompt, if a leaf has read it ahead of its answers. */
  judger?: Tip;
}

interface Thought extends Branch {
  latents: Float32Array[];
  hidden: Float32Array;
  temperature: number;
}

export interface Answer extends AnswerStates {
  text: string;
  truncated: boolean;
}

export interface Judged {
  judgerState: Float32Array;
  answers: Answer[];
}

export const START: Branch = { position: [] };

/** The model at work on one question. All its agents and all its answers are one tree, on one cache. */
export class Thinker implements AsyncDisposable {
  private readonly cache: TreeCache;

  private constructor(
    private readonly reasoner: Reasoner,
    private readonly settings: Thinking,
    private readonly index: number,
    /** Each agent's, and last the judger's. */
    private readonly prompts: readonly Int32Array[],
    private readonly maxNewTokens: number,
  ) {
    this.cache = new TreeCache(reasoner.language.model, reasoner.language.adapter);
  }

  /** `levels` has the most nodes of each agent, and is empty for an answer with no latent work. Refuses what cannot fit. */
  static async open(
    reasoner: Reasoner,
    question: Question,
    levels: readonly number[],
    settings: Thinking,
  ): Promise<Thinker> {
    const roles = levels.length > 0 ? ([...AGENTS, "judger"] as const) : (["baseline"] as const);
    const wording = { promptMode: promptModeFor(reasoner.feedback, settings.promptMode), think: settings.think };
    const prompts = await Promise.all(
      roles.map((role) => encodeAgentPrompt(reasoner.language.tokenizer, role, question, wording)),
    );
    const lengths = prompts.map(({ length }) => length);
    const maxNewTokens = roomForAnswers(reasoner, lengths, levels, settings);
    return new Thinker(reasoner, settings, question.index, prompts, maxNewTokens);
  }

  /** One agent's nodes, family by family. Siblings share their prompt, and each latent step is one pass for all. */
  async think(agent: number, families: readonly { parent: Branch; count: number }[], call: Call): Promise<Thought[]> {
    const { cache, settings } = this;
    const { language, feedback, alignment } = this.reasoner;
    const logits = feedback === "soft";
    // Spare rows past the tokenizer's last token were never trained.
    const mixtureAfter = (state: NodeState, random: Random): Mixture | undefined =>
      state.logits && softMixture(state.logits.subarray(0, language.tokenizer.size), settings.noiseScale, random);
    const parents = families.map(({ parent }) => parent.end);
    const tips = await prefill(cache, parents, this.prompts[agent]!, { logits, signal: call.signal });
    const hasRivals = sum(families.map(({ count }) => count)) > 1;
    const nodes = families.flatMap(({ parent, count }, family) =>
      range(count).map((child) => {
        const position = [...parent.position, child];
        const random = new Random(settings.seed, "node", this.index, ...position);
        const noise = new Perturbation(settings, random, hasRivals);
        const { node: end, hidden } = tips[family]!;
        const mixture = mixtureAfter(tips[family]!, random);
        return { position, random, noise, end, hidden, mixture, latents: [] as Float32Array[] };
      }),
    );

    for (const step of range(settings.latentSteps, 1)) {
      for (const group of chunks(nodes, PREFILL_TOKENS)) {
        call.signal?.throwIfAborted();
        const inputs = logits
          ? await embedMixtures(
              language.model,
              group.map(({ mixture }) => mixture!),
            )
          : group.map(({ noise, hidden }) =>
              align(alignment, noise.apply(step === 1 ? noise.apply(hidden, 0) : hidden, step)),
            );
        for (const [i, node] of group.entries()) {
          const vectors = inputs[i]!;
          if (!vectors.every(Number.isFinite)) throw new RunError("A latent vector is not finite.");
          node.latents.push(vectors);
          node.end = { parent: node.end, input: { vectors } };
        }
        const states = await cache.extend(
          group.map(({ end }) => end),
          { logits },
        );
        for (const [i, node] of group.entries()) {
          node.hidden = states[i]!.hidden;
          node.mixture = mixtureAfter(states[i]!, node.random);
        }
      }
    }
    return nodes.map(({ position, end, latents, hidden, noise: { temperature } }) => ({
      position,
      end,
      latents,
      hidden,
      temperature,
    }));
  }

  /** The judger's prompt after each leaf. */
  readJudger(leaves: readonly Branch[], { signal }: Call): Promise<Tip[]> {
    const ends = leaves.map(({ end }) => end);
    return prefill(this.cache, ends, this.prompts.at(-1)!, { logits: true, signal });
  }

  /** The answers of each leaf, decoded from that leaf's own branch. */
  async answer(leaves: readonly Branch[], call: Call): Promise<Judged[]> {
    const { cache, settings, maxNewTokens } = this;
    const { language } = this.reasoner;
    const rule = { temperature: settings.temperature, topP: settings.topP, topK: 0 };
    const judged: Judged[] = [];
    for (const wave of chunks(leaves, settings.generateBs)) {
      const tips = wave[0]!.judger ? wave.map(({ judger }) => judger!) : await this.readJudger(wave, call);
      const starts = tips.flatMap(({ node, logits, inner }, leaf) =>
        range(settings.rollouts).map((rollout) => ({
          node,
          logits: logits!,
          maxNewTokens,
          means: new AnswerMeans(inner),
          random: new Random(settings.seed, "answer", this.index, ...wave[leaf]!.position, rollout),
        })),
      );
      const decoded = await decode(cache, starts, {
        rule,
        stopIds: language.stopIds,
        signal: call.signal,
        onRead: ({ inner, logProbability }, start) => starts[start]!.means.add(inner, logProbability),
        onStop: (id, start, logits) => starts[start]!.means.stop(tokenLogProbability(logits, id)),
      });
      const answers: Answer[] = [];
      for (const [start, { tokenIds, finishReason }] of decoded.entries()) {
        // The tag is in the prompt, and the grader must see that a thought was left open.
        const text = (settings.think ? THINK_TAG : "") + (await language.tokenizer.decode(tokenIds));
        answers.push({ text, truncated: finishReason === "length", ...starts[start]!.means.result() });
      }
      for (const [leaf, own] of chunks(answers, settings.rollouts).entries()) {
        judged.push({ judgerState: unitScale(tips[leaf]!.inner), answers: own });
        cache.release(tips[leaf]!.node);
      }
    }
    return judged;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.cache[Symbol.asyncDispose]();
  }
}

/** How long an answer may get. The wave is never narrowed to fit, since results would then depend on the free memory. */
function roomForAnswers(
  { language, feedback }: Reasoner,
  prompts: readonly number[],
  levels: readonly number[],
  settings: Thinking,
): number {
  const { architecture, precision } = language.model;
  const depth = sum(prompts) + levels.length * settings.latentSteps;
  if (depth >= architecture.maxPositions) {
    const cause = `The prompts and latent steps take ${depth} positions, and the model has ${architecture.maxPositions}.`;
    throw new InputError(cause, "Lower --latent-steps, or use a --model with a longer context.");
  }
  const maxNewTokens = Math.min(settings.maxNewTokens, architecture.maxPositions - depth);
  const perToken = CACHE_GROWTH * cacheBytesPerToken(architecture, precision);
  const treeTokens = sum(
    levels.map(
      (size, agent) => (levels[agent - 1] ?? 1) * prompts[agent]! + size * (settings.latentSteps + BLOCK_SLOTS),
    ),
  );
  const wave = Math.min(settings.generateBs, levels.at(-1) ?? 1);
  const perAnswer = perToken * (maxNewTokens + BLOCK_SLOTS) + 16 * architecture.vocabulary;
  const tokens = largest([PREFILL_TOKENS, wave * settings.rollouts]);
  const logitBytes = feedback === "soft" ? 8 * architecture.vocabulary * largest([0, ...levels]) : 0;
  requireMemory(language.spareBytes, [
    {
      what: "the tree",
      bytes: perToken * treeTokens + logitBytes + graphBytes(architecture, { tokens, depth: depth + maxNewTokens }),
      remedy: "Lower --num-paths or --branching.",
    },
    {
      what: "the answers",
      bytes: wave * (perToken * prompts.at(-1)! + settings.rollouts * perAnswer),
      remedy: `Lower --max-new-tokens${settings.rollouts > 1 ? ", --rollouts" : ""} or --generate-bs.`,
    },
  ]);
  return maxNewTokens;
}
