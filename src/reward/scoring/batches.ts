// Scoring in batches, so that only one batch is ever encoded, and a kill loses no more than one.
import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import type { Text } from "../../base/text.js";
import { responseLength, textKey } from "../../data/text.js";
import type { Score, Scorer } from "../../inference/types.js";
import type { Exchange } from "./input.js";

/** Some seconds of work for a small model. */
const BATCH = { rows: 256, characters: 64_000 };

/**
 * Where a batch ends follows from its own rows, so a resumed run has the batches of an unbroken one.
 * `lanes` is how many requests a server takes at once. A batch must keep them all busy.
 */
export async function* batchesOf<Row>(
  rows: AsyncIterable<Row> | Iterable<Row>,
  exchangeOf: (row: Row) => Exchange | InputError,
  lanes: number,
): AsyncIterable<Row[]> {
  let [batch, characters] = [[] as Row[], 0];
  let prompt: Text | undefined;
  for await (const row of rows) {
    const exchange = exchangeOf(row);
    if (!(exchange instanceof InputError)) {
      // The responses to one prompt share its tokens.
      const isShared = prompt !== undefined && textKey(prompt, "user") === textKey(exchange.prompt, "user");
      characters += responseLength(exchange.response) + (isShared ? 0 : responseLength(exchange.prompt));
      prompt = exchange.prompt;
    }
    if (batch.push(row) < Math.max(BATCH.rows, 16 * lanes) && characters < lanes * BATCH.characters) continue;
    yield batch;
    [batch, characters, prompt] = [[], 0, undefined];
  }
  if (batch.length > 0) yield batch;
}

/** Reports the progress of all batches as one task. */
export class BatchScorer {
  constructor(
    private readonly scorer: Scorer,
    private done: number,
    private readonly total: number,
    private readonly call: Call,
  ) {
    this.advance(0);
  }

  score(rows: readonly Exchange[]): Promise<Score[]> {
    const { signal, onProgress } = this.call;
    return this.scorer.score(rows, {
      signal,
      onProgress: (event) => {
        if (event.kind !== "advance") onProgress?.(event);
        else if (event.done < event.total)
          this.report(this.done + Math.floor((rows.length * event.done) / event.total));
      },
    });
  }

  advance(rows: number): void {
    this.report((this.done += rows));
  }

  private report(done: number): void {
    this.call.onProgress?.({ kind: "advance", task: "Scoring", done, total: this.total, unit: "responses" });
  }
}
