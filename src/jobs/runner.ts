import { mapConcurrently } from "../base/concurrent.js";
import { InputError, RunError } from "../base/errors.js";
import { type Call, note, warn } from "../base/progress.js";
import { Turns } from "../base/turns.js";
import type { Remote } from "./queue/coordinator.js";

/** Makes results in this process. */
export interface Local<Item, Result> {
  /** The result must follow from the item and the job's settings alone, whatever ran before. */
  run(item: Item, call: Call): Promise<Result>;
  /** How many items may be under way at once. One by default, as a local model needs. */
  concurrency?: number;
  /** Whether every other item would fail in this way too, as when a server is gone. That ends the run. */
  isFatal?(error: unknown): boolean;
}

export type Maker<Item, Result> = Local<Item, Result> | Remote<Item, Result>;

/** A job's conditions when they are each worker's own. */
export const ON_WORKERS = { device: "workers" };

/** All that a kind of collection supplies. */
export interface Job<Item extends { index: number }, Result> {
  /** What an item is called, in the singular. */
  unit: string;
  items: readonly Item[];
  /** The indices of the items that have a result already. */
  finished: ReadonlySet<number>;
  maker: Maker<Item, Result>;
  /** Must store all of the result or nothing. Saves never overlap. */
  save(item: Item, result: Result): Promise<void>;
  /** A few words for the progress line. */
  detail?(): string;
}

export interface JobOutcome {
  /** Items that were finished before this run. */
  skipped: number;
  /** Nothing is stored for these, so a rerun tries them again. */
  failures: { index: number; reason: string }[];
}

/** After this many failures with no success, the fault is the job's and not an item's. */
const HOPELESS_FAILURES = 10;

/** Shard "i/n" has the items whose index is i modulo n, so both 0…n−1 and 1…n cover them all. */
export function shardTest(shard = "0/1"): (index: number) => boolean {
  const [own, count] = shard.split("/").map(Number) as [number, number];
  if (count < 1 || own > count) throw new InputError(`--shard cannot be ${shard}: i/n needs n ≥ 1 and i from 0 to n.`);
  return (index) => index % count === own % count;
}

export function inShard<Item extends { index: number }>(items: readonly Item[], shard?: string): Item[] {
  const isOwn = shardTest(shard);
  return items.filter(({ index }) => isOwn(index));
}

/** The one job runner. Each result is saved as soon as it is there, and a bad item does not block the rest. */
export async function runJob<Item extends { index: number }, Result>(
  job: Job<Item, Result>,
  call: Call,
): Promise<JobOutcome> {
  const waiting = job.items.filter(({ index }) => !job.finished.has(index));
  const [total, unit] = [job.items.length, `${job.unit}s`];
  const skipped = total - waiting.length;
  if (skipped > 0) note(call, `${skipped} of ${total} ${unit} are finished already.`);

  const failures: JobOutcome["failures"] = [];
  const report = (done: number): void =>
    call.onProgress?.({ kind: "advance", task: "Collecting", done, total, unit, detail: job.detail?.() });
  report(skipped);
  const saves = new Turns();
  let [succeeded, done] = [0, skipped];
  const settle = async (
    item: Item,
    made: Promise<Result>,
    lanes: number,
    endsRun: (error: unknown) => unknown,
  ): Promise<void> => {
    const attempt = await made.then(
      (result) => ({ result }),
      (error: unknown) => {
        if (!(error instanceof InputError || error instanceof RunError) || endsRun(error)) throw error;
        failures.push({ index: item.index, reason: error.message });
        const nothingWorks = skipped + succeeded === 0;
        // Failures come back sooner than results, so the items that are still under way raise the bar.
        const patience = HOPELESS_FAILURES * Math.max(lanes, 1);
        if (nothingWorks && failures.length >= Math.min(waiting.length, patience)) throw error;
        warn(call, `Left out ${job.unit} ${item.index}: ${error.message}`);
      },
    );
    if (attempt) {
      succeeded++;
      await saves.take(() => job.save(item, attempt.result));
    }
    report(++done);
  };

  const { maker } = job;
  if ("queue" in maker) {
    const { coordinate } = await import("./queue/coordinator.js");
    await coordinate(maker, waiting, (...made) => settle(...made, () => call.signal?.aborted), call);
  } else {
    const limit = maker.concurrency ?? 1;
    await mapConcurrently(waiting, { limit, signal: call.signal }, (item, signal) =>
      settle(item, maker.run(item, { ...call, signal }), limit, (error) => signal.aborted || maker.isFatal?.(error)),
    );
  }
  if (skipped > 0 && succeeded === 0 && failures.length > 0) {
    warn(call, `Every ${job.unit} that was left has failed. The ${skipped} of ${total} from before are kept.`);
  }
  return { skipped, failures: failures.sort((a, b) => a.index - b.index) };
}
