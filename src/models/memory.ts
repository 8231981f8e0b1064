import { availableParallelism } from "node:os";
import { InputError } from "../base/errors.js";
import { largest, product, sum } from "../base/numbers.js";
import { BLOCK_QUERIES } from "../tensor/attention/attention.js";
import type { Device } from "../tensor/device.js";
import { packerFor } from "../tensor/frozen/freeze.js";
import { PANEL } from "../tensor/kernel.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import { type Architecture, linearModules } from "./architectures/architecture.js";
import { type LoadOptions, TENSORS_AT_ONCE } from "./model.js";

const GIB = 2 ** 30;
export const FLOAT = 4;
export const BYTES_PER_WEIGHT: Record<Precision, number> = { q8: 34 / 32, bf16: 2, f32: 4 };
/** A weight, its gradient and Adam's two moments. */
export const TRAINED_COPIES = 4;
/** Node, the tokenizer, and graph headers. */
const PROCESS_BYTES = 0.3 * GIB;
/** The allocator leaves gaps. */
const SLACK = 1.1;

/** One part of a job's memory, and the way to make it smaller. */
export interface Need {
  what: string;
  bytes: number;
  remedy: string;
}

export function parameterCount({ tensors }: Architecture): number {
  return sum(tensors.map(({ shape }) => product(shape)));
}

const largestTensor = ({ tensors }: Architecture): number => largest(tensors.map(({ shape }) => product(shape)));

/** Without `storage`, it is enough for any device. */
export function weightNeed(architecture: Architecture, options: LoadOptions, storage?: Storage): Need {
  const { tensors, vocabulary, hiddenSize } = architecture;
  // While it is loaded or saved, a tensor is also in this process's own memory. A frozen table and a packed output
  // matrix pass through in chunks.
  const holdsTable =
    options.train === "weights" || (options.logits && !(storage && packerFor(storage, options.precision)));
  const largestMatrix = largest(linearModules(architecture).map(({ inputs, outputs }) => inputs * outputs));
  const inTransit =
    1.5 * FLOAT * Math.max(holdsTable ? largestTensor(architecture) : 0, TENSORS_AT_ONCE * largestMatrix);
  if (options.train === "weights") {
    const bytes = TRAINED_COPIES * FLOAT * parameterCount(architecture) + inTransit;
    return { what: "weights and optimiser state", bytes, remedy: "Use --tune lora, or a smaller --model." };
  }
  const frozen = BYTES_PER_WEIGHT[options.precision];
  const copies = options.train === "adapter" ? 2 : 1;
  const backbone = sum(
    tensors.map(({ shape, role }) => product(shape) * (role === "matrix" ? frozen * copies : FLOAT)),
  );
  const bytes = backbone + (options.logits ? frozen * vocabulary * hiddenSize : 0) + inTransit;
  return {
    what: "weights",
    bytes,
    remedy: `Use ${options.precision === "q8" ? "" : "--precision q8, or "}a smaller --model.`,
  };
}

export function adapterNeed(architecture: Architecture, rank: number): Need {
  const count = rank * sum(linearModules(architecture).map(({ inputs, outputs }) => inputs + outputs));
  return {
    what: "the adapter and optimiser state",
    bytes: TRAINED_COPIES * FLOAT * count,
    remedy: "Lower --lora-rank.",
  };
}

/** A copy of the trained weights, for going back to the best. */
export const snapshotNeed = (architecture: Architecture, rank?: number): Need => ({
  what: "the best weights so far",
  bytes: rank ? adapterNeed(architecture, rank).bytes / TRAINED_COPIES : FLOAT * parameterCount(architecture),
  remedy: "Give --validation-share 0.",
});

interface GraphSize {
  tokens: number;
  /** The longest branch. */
  depth: number;
  train?: LoadOptions["train"];
  rank?: number;
}

/** An upper bound on the scratch memory of one graph. */
export function graphBytes(architecture: Architecture, { tokens, depth, train, rank = 0 }: GraphSize): number {
  const { layers, hiddenSize, innerSize, heads, kvHeads, headSize, innerActivations = 3, encoder } = architecture;
  const { layerNorms = 2, windows, scoreCap } = architecture;
  // An encoder's block of queries may hold the end of one text and the start of the next, and meets all keys of both.
  const keys = (encoder ? Math.min(tokens, 2 * depth) : depth) + 2 * BLOCK_QUERIES;
  // What one layer's backward pass reads of its forward pass, in floats per token.
  const layer =
    (train === "weights" ? 3 : 2) * layerNorms * hiddenSize +
    3 * (heads + kvHeads) * headSize +
    innerActivations * innerSize +
    7 * rank;
  const floatsPerToken = (train ? layers + 3 : 2) * layer;
  const masks = (encoder ? 1 : new Set(windows).size) * 2 * tokens * (Math.min(tokens, 12 * keys) + keys);
  const scoreCopies = (train ? 4 : 0) + (scoreCap ? 3 : 0);
  const attention = FLOAT * keys * (6 * kvHeads * headSize + scoreCopies * BLOCK_QUERIES * heads);
  // The tuned kernel's threads each hold the scores of one tile, and in training the gradients of one head's keys.
  const tile = PANEL * Math.max(2, heads / kvHeads) * (headSize + (train ? 3 : 1) * keys);
  const tiles = FLOAT * availableParallelism() * (tile + (train ? 2 * headSize * tokens : 0));
  const weightGradients = train === "weights" ? 2 * FLOAT * largestTensor(architecture) : 0;
  return SLACK * (FLOAT * floatsPerToken * tokens + masks + Math.max(attention, tiles) + weightGradients);
}

export function cacheBytesPerToken({ layers, kvHeads, headSize }: Architecture, precision: Precision): number {
  return 2 * layers * kvHeads * headSize * (precision === "f32" ? 4 : 2);
}

/** `maxMemory`, in GiB, replaces the memory that is free now. */
export function availableBytes(device: Device, maxMemory?: number): number {
  return (maxMemory === undefined ? device.freeMemory() : maxMemory * GIB) - (device.isCpu ? PROCESS_BYTES : 0);
}

/** Where not even a text this long fits the memory, the job is refused rather than its texts cut. */
export const LEAST_DEFAULT_LENGTH = 1024;

/** The default length limit: the most tokens, up to the model's context, whose needs fit the memory. */
export function longestThatFits(available: number, context: number, needsAt: (length: number) => Need[]): number {
  let [low, high] = [Math.min(context, LEAST_DEFAULT_LENGTH), context];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (sum(needsAt(middle).map(({ bytes }) => bytes)) <= available) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Refuses a job that would not fit, and otherwise returns the bytes that it leaves over. */
export function requireMemory(available: number, needs: Need[]): number {
  const total = sum(needs.map(({ bytes }) => bytes));
  if (total <= available) return available - total;
  const inGib = (bytes: number): string => `${Number((Math.max(0, bytes) / GIB).toPrecision(3))} GiB`;
  const ordered = needs.toSorted((a, b) => b.bytes - a.bytes);
  const parts = ordered.map(({ what, bytes }) => `${inGib(bytes)} for ${what}`).join(", ");
  const remedies = ordered.filter(({ bytes }) => bytes > total / 10).map(({ remedy }) => remedy);
  throw new InputError(
    `This job needs about ${inGib(total)} of memory (${parts}), and ${inGib(available)} is available to it.`,
    `${remedies.join(" ")} --max-memory sets the limit.`,
  );
}
