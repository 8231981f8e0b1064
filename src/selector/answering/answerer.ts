import { mapConcurrently } from "../../base/concurrent.js";
import { errorMessage, InputError, RunError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { failsEveryRequest } from "../../inference/endpoints/errors.js";
import type { Encoding, ShotPrompt } from "../types.js";

/** An answering model of the caller's own. A method that throws counts as one failed call. */
export interface Answerer {
  /** Goes into the files. A run resumes only under the same name. */
  name: string;
  /** The raw reply. */
  generate(prompt: ShotPrompt, call: Call): string | Promise<string>;
  /** The log-probability of each token of `reply`, and last that of the token which ends a reply. */
  logProbabilities?(prompt: ShotPrompt, reply: string, call: Call): number[] | Promise<number[]>;
}

/** What is wanted of each prompt. */
export interface Request {
  generate: boolean;
  /** Replies to score. Only for a model that `scoresReplies`. */
  replies: readonly string[];
}

export interface Answer {
  /** Empty unless a generation was asked for. */
  text: string;
  /** By reply: its tokens, and then the token that ends it. */
  logProbabilities: number[][];
  promptTokens: number | null;
}

export interface Failure {
  error: string;
}

export const isFailure = (outcome: object): outcome is Failure => "error" in outcome;

export interface Generation {
  maxNewTokens: number;
  numBeams: number;
  lengthPenalty: number;
  encoding: Encoding;
}

/** Takes all the prompts of a query at once, so that a local model can share their work. */
export interface AnsweringModel {
  name: string;
  /** Changes whenever the answers would. */
  identity: string;
  /** What is really used. A caller's own answerer does not say. */
  generation: Generation | null;
  scoresReplies: boolean;
  /** How many queries may be under way at once. */
  concurrency: number;
  /** In prompt order. Throws only what would fail every other prompt too. */
  ask(prompts: readonly ShotPrompt[], request: Request, call: Call): Promise<(Answer | Failure)[]>;
}

/** Turns an error that concerns one prompt into its outcome. */
export function asFailure(error: unknown, signal?: AbortSignal): Failure {
  signal?.throwIfAborted();
  if (!(error instanceof InputError || error instanceof RunError) || failsEveryRequest(error)) throw error;
  return { error: error.message };
}

/** `ask` for a model that takes one prompt at a time. */
export function askingEach(
  limit: number,
  answer: (prompt: ShotPrompt, request: Request, call: Call) => Promise<Answer>,
): AnsweringModel["ask"] {
  return (prompts, request, call) =>
    mapConcurrently(prompts, { limit, signal: call.signal }, (prompt, signal) =>
      answer(prompt, request, { ...call, signal }).catch((error: unknown) => asFailure(error, signal)),
    );
}

export function checkAnswerer(given: Answerer): void {
  const { name, generate } = (given ?? {}) as { name?: unknown; generate?: unknown };
  if (typeof name === "string" && name && typeof generate === "function") return;
  throw new InputError("answerer must be an object with a name and a generate(prompt) method.");
}

export function ownAnsweringModel(answerer: Answerer, concurrency: number): AnsweringModel {
  const answer = async (prompt: ShotPrompt, { generate, replies }: Request, call: Call): Promise<Answer> => {
    const text = generate ? await answerer.generate(prompt, call) : "";
    if (typeof text !== "string") throw new Error("generate did not return a string");
    const logProbabilities = [];
    for (const reply of replies) {
      const values = await answerer.logProbabilities!(prompt, reply, call);
      if (!Array.isArray(values) || values.length === 0 || !values.every((value) => value <= 0)) {
        throw new Error("logProbabilities did not return a list of numbers of at most 0");
      }
      logProbabilities.push(values);
    }
    return { text, logProbabilities, promptTokens: null };
  };
  return {
    name: answerer.name,
    identity: answerer.name,
    generation: null,
    scoresReplies: answerer.logProbabilities !== undefined,
    concurrency: 1,
    ask: askingEach(concurrency, (...given) =>
      answer(...given).catch((error: unknown) => {
        throw new RunError(`${answerer.name} failed: ${errorMessage(error)}`);
      }),
    ),
  };
}

/** For a stage that needs every answer. */
export function requireAnswers(outcomes: readonly (Answer | Failure)[]): Answer[] {
  const failure = outcomes.find(isFailure);
  if (failure) throw new RunError(failure.error);
  return outcomes as Answer[];
}

/** For a stage that can do without some answers. A new query with none at all fails, and so stores nothing. */
export function reportFailures(outcomes: readonly object[], index: number, isNew: boolean, call: Call): void {
  const failures = outcomes.filter(isFailure);
  if (!failures[0]) return;
  if (isNew && failures.length === outcomes.length) throw new RunError(failures[0].error);
  warn(call, `${failures.length} of the calls for item ${index} failed: ${failures[0].error}`);
}
