/**
 * What came of a row: its score, which is null where a judge gave no verdict; why the scorer refused it; or null for a
 * row that could not be read.
 */
export type Outcome = { score: number | null; probability?: number; truncated?: boolean } | { refused: string } | null;

/** Outcomes by row, in a few bytes each. */
export class Outcomes {
  /** NaN where a row has none. */
  readonly scores: number[] = [];
  readonly probabilities: number[] = [];
  /** The rows to set aside, with the scorer's reason if it was the scorer that refused them. */
  readonly bad = new Map<number, string | undefined>();
  hasProbabilities = false;
  truncated = 0;
  unparsed = 0;

  add(outcome: Outcome): void {
    if (!outcome || "refused" in outcome) this.bad.set(this.scores.length, outcome?.refused);
    const scored = outcome && "score" in outcome ? outcome : undefined;
    this.scores.push(scored?.score ?? NaN);
    this.probabilities.push(scored?.probability ?? NaN);
    this.hasProbabilities ||= scored?.probability !== undefined;
    if (scored?.truncated) this.truncated++;
    if (scored?.score === null) this.unparsed++;
  }
}
