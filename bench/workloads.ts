import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range, sum } from "../src/base/numbers.js";
import { partition } from "../src/inference/tree.js";
import { linearModules } from "../src/models/architectures/architecture.js";
import { loadTokenizer, openAnySource } from "../src/models/source.js";
import {
  type Contestant,
  llamaBench,
  ourFirstScore,
  ours,
  pyTorch,
  pyTorchFirstScore,
  type Setting,
  transformersJs,
} from "./contestants.js";
import {
  canMakeModels,
  madeModel,
  mixedTexts,
  NO_DATA,
  NO_PYTHON,
  randomGroup,
  RANKED_DATA,
  rankedGroups,
  smallModel,
  tokens,
} from "./inputs.js";
import type { Group, Work } from "./jobs.js";

export interface Race {
  ours(setting: Setting): Contestant;
  /** Settings of one program, of which the fastest is the peer. The first was the fastest on the documented machine. */
  peers: Contestant[];
  /** Shown, but not part of the ratio. */
  asides?: Contestant[];
  /** Of the products with weights on our tree, two to a multiply-add. */
  operations: number;
}

export interface Workload {
  name: string;
  about: string;
  /** Workloads that name the same work share our timings. */
  work?: string;
  /** `--quick` runs each side once. */
  isLong?: boolean;
  /** Gives the reason, if it cannot run. */
  prepare(): Promise<Race | string>;
}

async function operationsOf(model: string, rows: number, logitRows = 0): Promise<number> {
  const { architecture } = await openAnySource(model);
  const sizes = linearModules(architecture).map(({ inputs, outputs }) => inputs * outputs);
  if (architecture.encoder) return 2 * rows * sum(sizes);
  // The last layer's output projection and MLP run only on the rows that are read.
  const [always, whenRead] = [sum(sizes.slice(0, -4)), sum(sizes.slice(-4))];
  return 2 * (rows * always + logitRows * (whenRead + architecture.vocabulary * architecture.hiddenSize));
}

function treeTokens(prompts: Group[]): number {
  const trees = prompts.flatMap(({ sequences }) =>
    partition(
      sequences.map((ids) => Int32Array.from(ids)),
      Infinity,
    ),
  );
  return sum(trees.map((tree) => tree.tokens));
}

async function latentRace(label: string, mode: string): Promise<Race | string> {
  if (!canMakeModels()) return NO_PYTHON;
  const [model, agents, paths, steps, promptLength, newTokens] = [madeModel("qwen3"), 3, 10, 5, 120, 256];
  const prompts = range(agents + 1).map((agent) => tokens(promptLength, "agent", agent));
  const work: Work = { kind: "latent", model, prompts, paths, steps, newTokens, temperature: 0.7, topP: 0.95 };
  const rows = promptLength + paths * (agents * (promptLength + steps) + newTokens - 1);
  const operations = await operationsOf(model, rows, paths * newTokens);
  return { ours: (setting) => ours(work, setting), peers: [pyTorch(label, work, [mode])], operations };
}

/** `pass` is the number of pairs that TRL runs at once: the fastest power of two on the documented machine. */
async function trainingRace(prompts: Group[], batchSize: number, pass: number): Promise<Race> {
  // One step is short enough for a warm-up and for a second setting.
  const isShort = prompts.length <= batchSize;
  const work: Work = { kind: "train", model: smallModel, prompts, batchSize, warmUps: Number(isShort) };
  return {
    ours: (setting) => ours(work, setting),
    peers: [pyTorch(`TRL, ${pass} pairs at a time`, work, [String(pass)])],
    asides: isShort ? [pyTorch("TRL, 1 pair, default allocator", work, ["1"], {})] : [],
    // Forward and backward. Frozen weights need no gradient of their own.
    operations: 2 * (await operationsOf(smallModel, treeTokens(prompts))),
  };
}

async function scoringRace(label: string, mode: string): Promise<Race> {
  const prompts = [randomGroup(0, 512, Array<number>(16).fill(64))];
  const work: Work = { kind: "score", model: smallModel, prompts };
  const operations = await operationsOf(smallModel, treeTokens(prompts));
  return { ours: (setting) => ours(work, setting), peers: [pyTorch(label, work, [mode])], operations };
}

export const WORKLOADS: Workload[] = [
  {
    name: "latent-batched",
    work: "latent",
    isLong: true,
    about: "Qwen3-0.6B's shape, 3 agents by 10 paths by 5 steps, 120-token prompts, 256 sampled tokens per leaf",
    prepare: () => latentRace("transformers, one batch", "batch"),
  },
  {
    name: "latent-serial",
    work: "latent",
    isLong: true,
    about: "the same; each of the peer's runs is one path, times 10",
    prepare: () => latentRace("transformers, path by path", "serial"),
  },
  {
    name: "train-pairs",
    about: "SmolLM2-135M, one LoRA step on 4 pairs: 160-token prompts, responses of 50 and 70",
    prepare: () =>
      trainingRace(
        range(4).map((index) => randomGroup(index, 160, [50, 70])),
        4,
        4,
      ),
  },
  {
    name: "train-ranked",
    isLong: true,
    about:
      "SmolLM2-135M, one LoRA epoch on all pairs of the first 20 prompts of qa-feedback, in steps of about 8 pairs",
    prepare: async () => (existsSync(RANKED_DATA) ? trainingRace(await rankedGroups(20), 8, 2) : NO_DATA),
  },
  {
    name: "score-best-of",
    work: "score",
    about: "SmolLM2-135M, 16 responses of 64 tokens to a 512-token prompt",
    prepare: () => scoringRace("transformers, one batch", "batch"),
  },
  {
    name: "score-best-of-shared",
    work: "score",
    about: "the same, against the strongest peer",
    prepare: () => scoringRace("transformers, cache shared by hand", "shared"),
  },
  {
    name: "decode",
    about: "Qwen3-0.6B's shape, 128 tokens of one sequence",
    async prepare() {
      if (!canMakeModels()) return NO_PYTHON;
      const [model, newTokens] = [madeModel("qwen3"), 128];
      return {
        ours: (setting) => ours({ kind: "decode", model, newTokens }, setting),
        peers: [true, false].map((flash) => llamaBench(join(model, "model.gguf"), newTokens, flash)),
        operations: await operationsOf(model, newTokens, newTokens),
      };
    },
  },
  {
    name: "cold-start",
    about: "SmolLM2-135M with a score head, from the start of a process to the score of one row",
    async prepare() {
      if (!canMakeModels()) return NO_PYTHON;
      const model = madeModel("reward");
      const data = join(model, "../row.jsonl");
      writeFileSync(data, `${JSON.stringify({ prompt: "What is 2 + 2?", response: "It is 4." })}\n`);
      return {
        ours: (setting) => ourFirstScore(model, data, setting),
        peers: ["bfloat16", "float32"].map((dtype) => pyTorchFirstScore(model, data, dtype)),
        operations: await operationsOf(model, 45), // the row's tokens in the chat template
      };
    },
  },
  {
    name: "encode",
    about: "all-MiniLM-L6-v2, 512 questions and answers of qa-feedback, from text to vectors",
    async prepare() {
      if (!existsSync(RANKED_DATA)) return NO_DATA;
      const [model, texts] = ["sentence-transformers/all-MiniLM-L6-v2", await mixedTexts(512)];
      const work: Work = { kind: "encode", model, texts };
      const tokenizer = await loadTokenizer(await openAnySource(model));
      const encoded = await Promise.all(texts.map((text) => tokenizer.encode(text, { addSpecialTokens: true })));
      return {
        ours: (setting) => ours(work, setting),
        peers: [
          transformersJs(work, "q8", 4),
          transformersJs(work, "q8", 2),
          transformersJs(work, "q8", 8),
          transformersJs(work, "fp32", 4),
        ],
        operations: await operationsOf(model, sum(encoded.map((ids) => ids.length))),
      };
    },
  },
];
