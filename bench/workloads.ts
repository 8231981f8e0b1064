import { Random } from "../src/base/random.js";

/** Token ids, so that both sides get exactly the same inputs and neither pays for tokenising. */
export interface Workload {
  name: "train-pairs" | "score-best-of";
  about: string;
  prompts: { prompt: number[]; responses: number[][] }[];
}

export interface Job extends Workload {
  model: string;
  threads: number;
  repeats: number;
}

/** What a contestant prints. */
export interface Timing {
  seconds: number[];
  peak_mb: number;
  /** The kernel, or the versions of the libraries. */
  using: string;
}

const random = new Random(1, "bench");
// Clear of the special tokens, which come first in the vocabulary.
const tokens = (count: number): number[] => Array.from({ length: count }, () => 100 + random.below(30_000));

export const WORKLOADS: Workload[] = [
  {
    name: "train-pairs",
    about: "one LoRA step (rank 8, every projection) on 4 pairs: 160-token prompts, responses of 50 and 70",
    prompts: Array.from({ length: 4 }, () => ({ prompt: tokens(160), responses: [tokens(50), tokens(70)] })),
  },
  {
    name: "score-best-of",
    about: "16 responses of 64 tokens to a 512-token prompt",
    prompts: [{ prompt: tokens(512), responses: Array.from({ length: 16 }, () => tokens(64)) }],
  },
];
