import { setMaxListeners } from "node:events";

/**
 * Maps with at most `limit` tasks under way, and keeps the order. The first failure stops the others through their
 * signal, and is thrown once they have all ended.
 */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  { limit = Infinity, signal }: { limit?: number; signal?: AbortSignal },
  task: (item: Item, signal: AbortSignal, index: number) => Promise<Result>,
): Promise<Result[]> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const forward = (): void => stop.abort(signal?.reason);
  signal?.addEventListener("abort", forward);

  const results = new Array<Result>(items.length);
  const waiting = items.entries();
  let failure: { error: unknown } | undefined;
  const work = async (): Promise<void> => {
    try {
      for (const [index, item] of waiting) {
        stop.signal.throwIfAborted();
        results[index] = await task(item, stop.signal, index);
      }
    } catch (error) {
      failure ??= { error };
      stop.abort();
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, work));
  signal?.removeEventListener("abort", forward);
  if (failure) throw failure.error;
  return results;
}

/** Lets a fixed number of tasks run at once, in the order of asking. */
export class Slots {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  async take<T>(task: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    if (this.free > 0) this.free--;
    else await this.wait(signal);
    try {
      return await task();
    } finally {
      const [next] = this.waiting;
      if (next) next();
      else this.free++;
    }
  }

  private wait(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.waiting.delete(enter);
        reject(signal?.reason as Error);
      };
      const enter = (): void => {
        this.waiting.delete(enter);
        signal?.removeEventListener("abort", leave);
        resolve();
      };
      this.waiting.add(enter);
      signal?.addEventListener("abort", leave, { once: true });
    });
  }
}
