import { setImmediate as nextTurn } from "node:timers/promises";

/** Long work that yields wherever it can pause. */
export type Steps<T> = Generator<void, T, void>;

const SLICE_MS = 5;
const ITEMS_PER_STEP = 512;

/** For items that each take microseconds. */
export function* eachInSteps<Item>(items: readonly Item[], visit: (item: Item, index: number) => unknown): Steps<void> {
  for (let index = 0; index < items.length; index++) {
    if (index % ITEMS_PER_STEP === 0) yield;
    visit(items[index]!, index);
  }
}

export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Lets the event loop turn every few milliseconds, so that a server keeps answering. */
export async function inSlices<T>(steps: Steps<T>): Promise<T> {
  for (let resumedAt = performance.now(); ;) {
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() - resumedAt < SLICE_MS) continue;
    await nextTurn();
    resumedAt = performance.now();
  }
}
