// A PRM on text: a reward model that is read at the end of each step.
import { join } from "node:path";
import { InputError } from "../base/errors.js";
import { splitRows } from "../base/matrix.js";
import { mean, product, smallest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import type { Message } from "../base/text.js";
import { dot } from "../base/vectors.js";
import { exists } from "../formats/files.js";
import type { Engine } from "../inference/engine.js";
import { ADAPTER_CONFIG } from "../models/adapter-config.js";
import { Checkpoint, expectShape } from "../models/checkpoint.js";
import { isQwenPrm } from "../models/own-code.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { EncodedExample, EncodingSettings } from "../reward/encoding.js";
import { readStepHead, readTwoClasses } from "../reward/head.js";
import { assemble, chooseEncoding, openRewardModelSource, planScoring, refuseCorrected } from "../reward/load.js";
import type { RewardModelSource } from "../reward/load.js";
import { exampleFeatures, type RewardModel, scoreExamples } from "../reward/model.js";
import type { ScorerSettings } from "../reward/open.js";
import { PRM_CONFIG } from "../runs/stored-names.js";
import { sigmoid } from "../stats/logistic.js";
import { isOnHub } from "./data.js";

/** How the probabilities of a solution's steps become its score. */
export const AGGREGATES = { min: smallest, last: (values: number[]): number => values.at(-1)!, product, mean };
export type Aggregate = keyof typeof AGGREGATES;

/** A solution of which no step was scored is the worst. */
export const solutionScore = (probabilities: number[], aggregate: Aggregate): number =>
  probabilities.length > 0 ? AGGREGATES[aggregate](probabilities) : 0;

/** A whole solution, with the position at which each step is read. */
interface Marked {
  ids: Int32Array;
  ends: number[];
}

/** As TRL's PRMTrainer has it: BOS, the prompt, and each step with the separator after it, all tokenised apart. */
export async function markSteps(
  tokenizer: Tokenizer,
  separator: string,
  question: string,
  steps: readonly string[],
): Promise<Marked> {
  const encode = (text: string): Promise<Int32Array> => tokenizer.encode(text, { addSpecialTokens: false });
  const [mark, ...pieces] = await Promise.all([separator, ...tokenizer.escape([question, ...steps])].map(encode));
  if (mark!.length === 0) throw new InputError("--separator gives no token to read a step's score at.");
  const ids = [...(tokenizer.bosId === undefined ? [] : [tokenizer.bosId]), ...pieces[0]!];
  const ends = pieces.slice(1).map((piece) => {
    for (const id of [...piece, ...mark!]) ids.push(id);
    return ids.length - 1;
  });
  return { ids: Int32Array.from(ids), ends };
}

const QWEN_MARK = "<extra_0>";
const QWEN_SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}.";

/** As Qwen2.5-Math-PRM is used: a chat whose reply has a mark after each step. */
async function markQwenSteps(tokenizer: Tokenizer, question: string, steps: readonly string[]): Promise<Marked> {
  const messages: Message[] = [
    { role: "system", content: QWEN_SYSTEM },
    { role: "user", content: tokenizer.escape(question) },
    { role: "assistant", content: steps.map((step) => tokenizer.escape(step) + QWEN_MARK).join("") },
  ];
  const text = tokenizer.renderChat(messages, { addGenerationPrompt: false, keepMarkers: true });
  const [ids, mark] = [await tokenizer.encode(text, { addSpecialTokens: false }), tokenizer.idOf(QWEN_MARK)];
  const ends = [...ids.keys()].filter((position) => ids[position] === mark);
  if (ends.length === steps.length) return { ids, ends };
  throw new InputError(`This PRM's tokenizer has no special token ${QWEN_MARK}.`, "Use the files that came with it.");
}

/** One for each step that ends within the limit. On a tree they cost no more than the whole solution. */
export function stepExamples({ ids, ends }: Marked, { maxLength }: EncodingSettings): EncodedExample[] {
  const fitting = ends.filter((end) => end < maxLength);
  return fitting.map((end) => ({ ids: ids.subarray(0, end + 1), read: [end, end + 1], truncated: false }));
}

/** For each solution, the probability that each step is good. Steps past the length limit are left out. */
export type StepScorer = (
  question: string,
  solutions: readonly (readonly string[])[],
  call: Call,
) => Promise<number[][]>;

/** The first layer of Qwen's head, which a ReLU follows. */
interface HiddenLayer {
  rows: Float32Array[];
  bias: Float32Array;
}

export function stepScorer(reward: RewardModel, qwen?: HiddenLayer): StepScorer {
  const { tokenizer, encoding } = reward;
  const logitsOf = async (examples: EncodedExample[], call: Call): Promise<number[]> => {
    if (!qwen) return scoreExamples(reward, examples, call);
    const head = reward.head.read();
    const hidden = (state: Float32Array): number[] =>
      qwen.rows.map((row, i) => Math.max(0, dot(row, state) + qwen.bias[i]!));
    return (await exampleFeatures(reward, examples, call)).map((state) => dot(hidden(state), head) + reward.bias);
  };
  return async (question, solutions, { signal }) => {
    const marked = solutions.map((steps) =>
      qwen ? markQwenSteps(tokenizer, question, steps) : markSteps(tokenizer, encoding.separator, question, steps),
    );
    const examples = (await Promise.all(marked)).map((solution) => stepExamples(solution, encoding));
    const logits = await logitsOf(examples.flat(), { signal });
    return examples.map(({ length }) => logits.splice(0, length).map(sigmoid));
  };
}

/** Whether `name` is a model as transformers or PEFT saves it, and no PRM of latent trees. */
export async function isTextPrm(name: string): Promise<boolean> {
  const has = (file: string): Promise<boolean> => exists(join(name, file));
  if (!(await exists(name))) return isOnHub(name);
  return !(await has(PRM_CONFIG)) && ((await has("config.json")) || has(ADAPTER_CONFIG));
}

export async function openStepSource(name: string, call: Call): Promise<RewardModelSource> {
  const source = await openRewardModelSource(name, call);
  refuseCorrected(source);
  if (!source.architecture.encoder) return source;
  const cause = "this is an encoder, which would see the steps after the one that it scores";
  throw new InputError(cause, "Choose a language model.", { file: name });
}

export type StepScoring = Pick<ScorerSettings, "precision" | "maxTreeTokens" | "separator" | "maxLength">;

/** Opens ours, TRL's and Qwen2.5-Math-PRM's, and takes the weights off the engine's `availableBytes`. */
export async function loadStepPrm(
  engine: Engine,
  source: RewardModelSource,
  { separator, maxLength, ...options }: StepScoring,
  call: Call,
): Promise<StepScorer> {
  if (separator !== undefined && isQwenPrm(source.config)) {
    const cause = `this PRM marks its steps with ${QWEN_MARK}, and takes no --separator`;
    throw new InputError(cause, "Leave it out.", { file: source.folder.name });
  }
  const changes = { separator, maxLength };
  const { spareBytes, longest } = planScoring(source, { ...options, encoding: changes }, engine.availableBytes);
  await using checkpoint = await Checkpoint.open(source, call);
  const [files, width] = [checkpoint.baseFiles, source.architecture.hiddenSize];
  const read = (name: string, ...shape: number[]): Promise<Float32Array> =>
    files.floats(expectShape({ files, name }, shape).name);
  const qwen = isQwenPrm(source.config)
    ? { rows: splitRows(await read("score.0.weight", width, width), width), bias: await read("score.0.bias", width) }
    : undefined;
  const head = await (qwen ? readTwoClasses(checkpoint, "score.2") : readStepHead(checkpoint));
  if (!head) {
    const remedy =
      "Name what `train prm` made of written steps, or a token classifier with two labels, as TRL saves it.";
    throw new InputError("this is not a PRM for text", remedy, { file: source.folder.name });
  }
  const { precision, maxTreeTokens } = options;
  const encoding = chooseEncoding(source, head, changes, longest);
  const reward = await assemble(engine.storage, source, checkpoint, head, { precision, maxTreeTokens, encoding }, call);
  engine.availableBytes = spareBytes;
  return stepScorer(reward, qwen);
}
