import { setTimeout as sleep } from "node:timers/promises";
import { sum } from "../base/numbers.js";
import type { EncodedExample } from "../reward/encoding.js";
import { nextTree } from "./next-tree.js";

/** An idle server waits this long for the requests that were sent together with the first. */
const GATHER_MS = 2;
/** How far down the queue shared prefixes are sought. The search runs on the event loop. */
const LOOK_AHEAD = 512;

/** One request's inputs. */
interface Job {
  entries: Entry[];
  scores: number[];
  unscored: number;
  resolve(scores: number[]): void;
  reject(reason: unknown): void;
}

interface Entry {
  job: Job;
  index: number;
  example: EncodedExample;
}

/** Scores the inputs of all requests, one tree at a time. Those that arrive during a pass can share the next. */
export class Batcher {
  readonly totals = { trees: 0, inputs: 0, truncated: 0, inputTokens: 0, treeTokens: 0 };
  /** Oldest first. */
  private readonly waiting = new Set<Entry>();
  private running?: Promise<void>;

  constructor(
    private readonly scoreTree: (examples: EncodedExample[]) => Promise<number[]>,
    private readonly maxTreeTokens: number,
    private readonly sharesPrefixes = true,
  ) {}

  /** In input order. Once `signal` aborts, the inputs that still wait are never scored. */
  async score(examples: readonly EncodedExample[], signal: AbortSignal): Promise<number[]> {
    signal.throwIfAborted();
    if (examples.length === 0) return [];
    return new Promise((resolve, reject) => {
      const job: Job = { entries: [], scores: [], unscored: examples.length, resolve, reject };
      job.entries = examples.map((example, index) => ({ job, index, example }));
      for (const entry of job.entries) this.waiting.add(entry);
      signal.addEventListener("abort", () => this.fail(job, signal.reason));
      this.running ??= this.run();
    });
  }

  /** A pass may outlast the requests that it was for, and the model must outlast the pass. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.running;
  }

  private async run(): Promise<void> {
    await sleep(GATHER_MS);
    while (this.waiting.size > 0) await this.scoreTogether(this.takeTree());
    this.running = undefined;
  }

  private takeTree(): Entry[] {
    const candidates: Entry[] = [];
    for (const entry of this.waiting) if (candidates.push(entry) === LOOK_AHEAD) break;
    const sequences = candidates.map(({ example }) => example.ids);
    const { members, tokens } = nextTree(sequences, this.maxTreeTokens, this.sharesPrefixes);
    const entries = members.map((index) => candidates[index]!);
    for (const entry of entries) this.waiting.delete(entry);

    this.totals.trees++;
    this.totals.treeTokens += tokens;
    this.totals.inputs += entries.length;
    this.totals.inputTokens += sum(entries.map(({ example }) => example.ids.length));
    this.totals.truncated += entries.filter(({ example }) => example.truncated).length;
    return entries;
  }

  private async scoreTogether(entries: Entry[]): Promise<void> {
    try {
      const scores = await this.scoreTree(entries.map(({ example }) => example));
      for (const [i, { job, index }] of entries.entries()) {
        job.scores[index] = scores[i]!;
        if (--job.unscored === 0) job.resolve(job.scores);
      }
    } catch (error) {
      // One input's NaN spreads through a whole tree, so each request gets a pass of its own.
      const jobs = new Set(entries.map(({ job }) => job));
      if (jobs.size === 1) return this.fail(entries[0]!.job, error);
      for (const job of jobs) await this.scoreTogether(entries.filter((entry) => entry.job === job));
    }
  }

  private fail(job: Job, reason: unknown): void {
    for (const entry of job.entries) this.waiting.delete(entry);
    job.reject(reason);
  }
}
