import { InputError } from "../base/errors.js";
import { createHash } from "node:crypto";
import { chunks, largest } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { textKey } from "../data/text.js";
import { amountAt, lengthOf } from "../reward/correction/curve.js";
import { scoreTolerance } from "../reward/drift.js";
import type { EncodedExample } from "../reward/encoding.js";
import type { Example } from "../reward/rendering.js";
import type { Measuring } from "./measure.js";
import { cleanedPair, type Counting, exampleOf, SIDES, withScores } from "./pairs.js";
import type { Subject } from "./subjects/subject.js";
import type { AuditPair, ScoredPair } from "./types.js";

export type Context = Measuring & Counting;

const digest = (...parts: (string | Int32Array)[]): string =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest("base64");

/** Scores for the audit: each distinct input once. */
export class Scoring {
  /** Whether pairs are scored as received. A replay can show that a scorer of unknown training took them so. */
  keepMarkers: boolean;
  /** Distinct inputs that were scored without their oldest part. */
  truncated = 0;
  /** The pairs that were left out, since a judge gave no verdict on them. */
  readonly unscored = new Set<AuditPair>();
  private readonly known = new Map<string, number>();

  /** The subject must be able to score. */
  constructor(
    readonly subject: Subject,
    readonly context: Context,
    readonly call: Call,
  ) {
    this.keepMarkers = subject.markers === "kept";
  }

  /** As they are, with nothing cleaned and no correction. */
  async rows(rows: readonly Example[]): Promise<number[]> {
    const { checkpoint, score } = this.subject;
    if (checkpoint) return this.ids(await this.encodeAll(rows, (row) => checkpoint.encode(row)));
    const keyOf = ({ prompt, response, joined }: Example): string =>
      digest(textKey(prompt, "user"), textKey(response, "assistant"), joined ? "joined" : "");
    return this.once(rows, keyOf, (fresh) => score!(fresh, this.call));
  }

  ids(examples: readonly EncodedExample[]): Promise<number[]> {
    return this.once(
      examples,
      ({ ids, read }) => digest(`${read.join()};`, ids),
      (fresh) => {
        this.truncated += fresh.filter(({ truncated }) => truncated).length;
        return this.subject.checkpoint!.scoreIds(fresh, this.call);
      },
    );
  }

  /** Both sides of each pair, as the scorer is given them. */
  examples(pairs: readonly AuditPair[], keepMarkers = this.keepMarkers): Example[] {
    const given = keepMarkers ? pairs : pairs.map((pair) => cleanedPair(pair, this.context.eosToken));
    return given.flatMap((pair) => SIDES.map((side) => exampleOf(pair, side)));
  }

  /** The pairs come back as they were received, whether or not they were cleaned for the scorer. */
  async pairs(pairs: readonly AuditPair[], keepMarkers = this.keepMarkers): Promise<ScoredPair[]> {
    const rows = this.examples(pairs, keepMarkers);
    const scored = this.subject.compare
      ? await this.compared(pairs, rows)
      : await withScores(pairs, this.corrected(rows, await this.rows(rows)), this.context);
    const isScored = scored.map(({ chosenScore, rejectedScore }) => !Number.isNaN(chosenScore + rejectedScore));
    for (const [i, pair] of pairs.entries()) if (!isScored[i]) this.unscored.add(pair);
    return scored.filter((_, i) => isScored[i]);
  }

  corrected(rows: readonly Example[], scores: readonly number[]): number[] {
    const [{ correction }, { eosToken }] = [this.subject, this.context];
    return scores.map(
      (score, i) => score - (correction ? amountAt(correction, lengthOf(rows[i]!.response, eosToken)) : 0),
    );
  }

  /** Each run of `size` rows is a response and its edits. A pairwise judge's lead over that response stands for a score. */
  async versions(rows: readonly Example[], size: number): Promise<number[]> {
    const { compare } = this.subject;
    if (!compare) return this.corrected(rows, await this.rows(rows));
    const runs = chunks(rows, size);
    const edits = runs.flatMap(([row, ...edited]) =>
      edited.map(({ response }) => ({ ...row!, a: response, b: row!.response })),
    );
    const leads = (await compare(edits, this.call)).map(({ preference }) => 2 * preference - 1);
    return chunks(leads, size - 1).flatMap((own) => [0, ...own]);
  }

  private async compared(pairs: readonly AuditPair[], rows: readonly Example[]): Promise<ScoredPair[]> {
    if (pairs.some(({ rejectedPrompt }) => rejectedPrompt !== undefined))
      throw new InputError(
        "A pairwise judge compares responses to one prompt, and there are only ratings.",
        "Leave --pairwise out.",
      );
    const asked = chunks(rows, 2).map(([a, b]) => ({ ...a!, a: a!.response, b: b!.response }));
    const results = await this.subject.compare!(asked, this.call);
    this.truncated += results.filter(({ truncated }) => truncated).length;
    const scores = results.flatMap(({ preference }) => [preference, 1 - preference]);
    const scored = await withScores(pairs, scores, this.context);
    return scored.map((pair, i) => ({ ...pair, orders: [results[i]!.aFirst, results[i]!.bFirst] }));
  }

  async encodeAll(
    rows: readonly Example[],
    encode: (row: Example) => Promise<EncodedExample>,
  ): Promise<EncodedExample[]> {
    const encoded: EncodedExample[] = [];
    for (const row of rows) {
      this.call.signal?.throwIfAborted();
      encoded.push(await encode(row));
    }
    return encoded;
  }

  /** How far a score may lie from an earlier one of the same input. */
  tolerance(recorded: readonly number[], wereRounded = false): number {
    const { isRounded, checkpoint } = this.subject;
    if (!isRounded && !wereRounded) return scoreTolerance(recorded);
    // A server's own output may be 16-bit, and its steps grow with the score.
    return scoreTolerance(recorded, checkpoint?.roundingScale ?? largest(recorded.map(Math.abs)));
  }

  private async once<Item>(
    items: readonly Item[],
    keyOf: (item: Item) => string,
    score: (items: Item[]) => Promise<number[]>,
  ): Promise<number[]> {
    this.call.signal?.throwIfAborted();
    const keys = items.map(keyOf);
    const fresh = new Map(keys.flatMap((key, i) => (this.known.has(key) ? [] : [[key, items[i]!] as const])));
    const scores = fresh.size > 0 ? await score([...fresh.values()]) : [];
    [...fresh.keys()].forEach((key, i) => this.known.set(key, scores[i]!));
    return keys.map((key) => this.known.get(key)!);
  }
}
