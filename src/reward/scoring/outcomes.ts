/** What came of a row. It is null if the row could not be read, and else has `score`, `unparsed` or `refused`. */
export type Outcome = {
  score?: number;
  probability?: number;
  cut?: true;
  /** The opening of a judge's reply that had no verdict. */
  unparsed?: string;
  /** Why the scorer would not take the row. */
  refused?: string;
} | null;

/** Outcomes by row, in a few bytes each. */
export class Outcomes {
  /** NaN where a row has none. */
  readonly scores: number[] = [];
  readonly probabilities: number[] = [];
  /** The rows to set aside, with the scorer's reason if it was the scorer that refused them. */
  readonly bad = new Map<number, string | undefined>();
  readonly unparsed = new Map<number, string>();
  hasProbabilities = false;
  cut = 0;

  add(outcome: Outcome): void {
    const { score = NaN, probability, cut, unparsed, refused } = outcome ?? {};
    const row = this.scores.push(score) - 1;
    this.probabilities.push(probability ?? NaN);
    this.hasProbabilities ||= probability !== undefined;
    if (!outcome || refused !== undefined) this.bad.set(row, refused);
    if (unparsed !== undefined) this.unparsed.set(row, unparsed);
    if (cut) this.cut++;
  }
}
