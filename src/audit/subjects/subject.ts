import type { Call } from "../../base/progress.js";
import type { Scorer } from "../../inference/types.js";
import type { LengthCurve } from "../../reward/correction/curve.js";
import type { EncodedExample, EncodingSettings } from "../../reward/encoding.js";
import type { Example } from "../../reward/rendering.js";
import type { Compare } from "../../reward/scorer.js";
import type { StoredIds } from "../inputs/recorded-types.js";

export type Pooling = EncodingSettings["pooling"];

/** The scorer under audit. */
export interface Subject {
  name: string;
  /** Whether responses kept their end markers in its training. */
  markers: "kept" | "cleaned" | "unknown";
  /** Its weights are, or may be, 16-bit or quantised. */
  isRounded: boolean;
  /** What is wrong with its files, in whole sentences. */
  faults: string[];
  /** Cleans nothing and remembers nothing. NaN is a reply without a verdict. Absent if there is nothing to score with. */
  score?: (rows: readonly Example[], call: Call) => Promise<number[]>;
  checkpoint?: CheckpointAccess;
  /** A pairwise judge's. */
  compare?: Compare;
  /** The first of its replies that held no verdict. */
  unparsed?: string;
  /** `score` leaves it out, since records of training are without it. */
  correction?: LengthCurve;
}

/** What only a local checkpoint allows. */
export interface CheckpointAccess {
  pooling: Pooling;
  /** The length limit of its training, or Infinity if that is not recorded. */
  trainedLength: number;
  /** The size of the terms of a score, which rounding errs by a share of. */
  roundingScale: number;
  /** Inputs that were stored with the model, with what they gave then. None for a checkpoint of another tool. */
  probes: { saved: EncodedExample; forTest: EncodedExample; score: number; isRounded: boolean }[];
  /** The flags that depart from the encoding that was stored with the model. */
  overrides: string[];
  scoreIds(examples: readonly EncodedExample[], call: Call): Promise<number[]>;
  /** As in training. */
  encode(example: Example, pooling?: Pooling): Promise<EncodedExample>;
  /** With the overrides. */
  encodeForTest(example: Example): Promise<EncodedExample>;
  fromIds(stored: StoredIds, pooling?: Pooling): EncodedExample;
  tokenOf(id: number): string | undefined;
}

/** An endpoint, a judge or a caller's own scorer. */
export function textSubject(
  name: string,
  scorer: Scorer & { compare?: Compare },
  markers: Subject["markers"],
): Subject {
  const noted = <Result extends { unparsed?: string }>(results: Result[]): Result[] => {
    subject.unparsed ??= results.find(({ unparsed }) => unparsed !== undefined)?.unparsed;
    return results;
  };
  const { compare } = scorer;
  const subject: Subject = {
    ...{ name, markers, isRounded: true, faults: [] },
    score: async (rows, call) => noted(await scorer.score(rows, call)).map(({ score }) => score),
    compare: compare && (async (pairs, call) => noted(await compare(pairs, call))),
  };
  return subject;
}
