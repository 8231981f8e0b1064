import { z } from "zod";
import type { Call } from "../base/progress.js";

/** Compared as a string, and written back with the type it came in. */
export type Id = string | number;

/** A question that can be asked, or shown as a solved example. */
export interface Item {
  /** Its position in its file. For a training item this is what pools and example sequences hold. */
  index: number;
  questionId: Id;
  imageId: Id | null;
  question: string;
  /** As annotated. Empty where there are none. */
  answers: readonly string[];
  /** What a prompt shows when the item is an example. */
  shownAnswer: string;
  /** The image's file. */
  image?: string;
  /** Stands in for the image. */
  caption?: string;
}

/** Unit vectors of one item. Embeddings from a file have only `joint`, which then serves every sampler. */
export interface Embedding {
  /** unit(unit(image) + unit(text)): what the selector and retrieval see. */
  joint: Float32Array;
  text?: Float32Array;
  image?: Float32Array;
}

/** What an encoder needs of an item. */
export type Embeddable = Pick<Item, "question" | "image" | "caption"> & { questionId?: Id };

export interface ItemEncoder {
  /** For people, and for `--encoder` to open it again. */
  name: string;
  /** Changes whenever the vectors would. */
  identity: string;
  width: number;
  embed(items: readonly Embeddable[], call?: Call): Promise<Embedding[]>;
}

export type PromptPart = { type: "text"; text: string } | { type: "image"; path: string };

export interface Turn {
  role: "user" | "assistant";
  parts: PromptPart[];
}

/** A system message, and the examples with the query in two forms. */
export interface ShotPrompt {
  system: string;
  /** All in one user message. */
  parts: PromptPart[];
  /** Each question as a user's message, and each example's answer as the assistant's. */
  turns?: Turn[];
}

/** `turns` and `chat` are the two forms of a `ShotPrompt`. `plain` is the second without a chat template. */
export const ENCODINGS = ["turns", "chat", "plain"] as const;
export type Encoding = (typeof ENCODINGS)[number];

/** Where a selector's first pick stands in the prompt. */
export const ORDERS = ["best-first", "best-last"] as const;
export type Order = (typeof ORDERS)[number];

/** The sampler whose pool is retrieval's best. The others are Lever-Plus's. */
export const RETRIEVED = "SimSampler";
export const SAMPLERS = [RETRIEVED, "RandSampler", "TextSimSampler", "ImgSimSampler", "MixSampler"] as const;
export type Sampler = (typeof SAMPLERS)[number];

export const PoolRule = z.object({
  sampler: z.enum(SAMPLERS),
  poolSize: z.int().positive(),
  /** Whether other questions on the query's own image may be its examples. */
  allowSameImage: z.boolean(),
  seed: z.int(),
});
export type PoolRule = z.output<typeof PoolRule>;

/** A candidate sequence of examples, and how it was proposed. The stored files call such a sequence a pointer. */
export interface Proposal {
  /** Positions in the pool, in prompt order. */
  pointerPos: number[];
  genMethod: "beam" | "sample" | "retrieval" | "random";
  beamRank: number | null;
  beamScore: number | null;
  logprobScore: number | null;
  temperature: number | null;
  similarityScore?: number;
}

/** The best example sequences found for one query, best first. Rows do not hold the query's own index. */
export interface BeamRecord {
  queryId: number;
  rows: number[][];
  gains: number[];
  /** Absent in files from Lever-Plus. */
  pool?: number[];
  /** The members that the search was confined to, with the score of each as the only example. */
  singles?: { examples: number[]; scores: number[] };
}
