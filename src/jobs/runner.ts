import { InputError, RunError } from "../base/errors.js";
import { type Call, note, warn } from "../base/progress.js";

/** All that a kind of collection supplies. */
export interface Job<Item extends { index: number }, Result> {
  /** What an item is called, in the singular. */
  unit: string;
  items: readonly Item[];
  /** The indices of the items that have a result already. */
  finished: ReadonlySet<number>;
  /** The result must follow from the item and the job's settings alone, whatever ran before. */
  run(item: Item, call: Call): Promise<Result>;
  /** Must store all of the result or nothing. */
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
export function inShard<Item extends { index: number }>(items: readonly Item[], shard = "0/1"): Item[] {
  const [own, count] = shard.split("/").map(Number) as [number, number];
  if (count < 1 || own > count) throw new InputError(`--shard cannot be ${shard}: i/n needs n ≥ 1 and i from 0 to n.`);
  return items.filter(({ index }) => index % count === own % count);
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
  for (const [position, item] of waiting.entries()) {
    call.signal?.throwIfAborted();
    const attempt = await job.run(item, call).then(
      (result) => ({ result }),
      (error: unknown) => {
        const nothingWorks = skipped === 0 && failures.length === position;
        const isHopeless = nothingWorks && position + 1 >= Math.min(waiting.length, HOPELESS_FAILURES);
        if (isHopeless || !(error instanceof InputError || error instanceof RunError)) throw error;
        failures.push({ index: item.index, reason: error.message });
        warn(call, `Left out ${job.unit} ${item.index}: ${error.message}`);
      },
    );
    if (attempt) await job.save(item, attempt.result);
    report(skipped + position + 1);
  }
  return { skipped, failures };
}
