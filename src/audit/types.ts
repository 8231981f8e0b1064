import type { Place } from "../base/errors.js";
import type { Text } from "../base/text.js";
import type { Interval } from "../stats/intervals.js";

/** A comparison as it was received: nothing is cleaned. For a critic, the teacher is chosen and the student rejected. */
export interface AuditPair {
  /** Equal exactly for pairs of one prompt. Intervals resample these. */
  key: string;
  prompt: Text;
  chosen: Text;
  rejected: Text;
  /** Prompt + side is the whole text: the prompt was cut from two whole strings, or has its template already. */
  joined?: boolean;
  /** Only where a good rating was matched with a bad one, which answers a prompt of its own. */
  rejectedPrompt?: Text;
  /** At which the rejected side was sampled. */
  temperature?: number;
  /** Its row, unless it was made from several. */
  at?: Place;
}

export interface ScoredPair extends AuditPair {
  chosenScore: number;
  rejectedScore: number;
  /** Of the cleaned response. Without a tokenizer, these count words. */
  chosenTokens: number;
  rejectedTokens: number;
  /** From a pairwise judge: the chance that the chosen side wins if it is shown first, and second. Its score is their mean. */
  orders?: [number, number];
}

/** In order of precedence. */
export const FAULTS = [
  "UNSTABLE_SCORES",
  "LOAD_FAULT",
  "MARKER_LEAK",
  "ENCODING_MISMATCH",
  "INVERTED",
  "LENGTH_SHORTCUT",
  "NO_SIGNAL",
  "MEMORISED_RESPONSES",
  "DISTRIBUTION_SHIFT",
  "PROMPT_OVERFIT",
] as const;
export type Fault = (typeof FAULTS)[number];
export type Verdict = Fault | "INCONCLUSIVE" | "OK" | "DATA_ONLY";

export type ScorerKind = "reward_model" | "critic" | "judge";

/** From rung 0 to rung 5. */
export const RUNGS = ["load", "replay", "retokenise", "fresh", "shifted", "unseen"] as const;
export type RungName = (typeof RUNGS)[number];

export const RUNGS_OF: Record<ScorerKind, readonly RungName[]> = {
  reward_model: ["load", "replay", "retokenise", "unseen"],
  critic: RUNGS,
  judge: ["unseen"],
};

/** A row that `--show` lists: a pair, or a response with the scores that it got. */
export interface RowAtFault extends Partial<Place> {
  prompt: Text;
  chosen?: Text;
  rejected?: Text;
  rejectedPrompt?: Text;
  chosenScore?: number;
  rejectedScore?: number;
  response?: Text;
  edited?: Text;
  /** Before and after the edit; alone, again and in a batch; or in each order. */
  scores?: number[];
}

/** How a scorer did on one kind of pair. */
export interface PartFigures {
  pairs: number;
  accuracy: number;
  interval: Interval;
}

/** How a scorer did on some pairs. Those that are identical once cleaned are left out of every figure. */
export interface PairFigures {
  prompts: number;
  pairs: number;
  identicalPairs: number;
  /** Ties count half. */
  accuracy: number;
  /** 95%, from resampling prompts. */
  interval: Interval;
  /** Ties count as wrong. */
  strictAccuracy: number;
  ties: number;
  meanChosen: number;
  meanRejected: number;
  /** The accuracy of the better of two rules: always the longer response, always the shorter. */
  lengthBaseline: number;
  lengthRule: "longer" | "shorter";
  /** On the pairs whose better response has more characters, and fewer. Absent if there are none. */
  betterIsLonger?: PartFigures;
  betterIsShorter?: PartFigures;
  /** The accuracy of picking the side without an end marker. */
  markerBaseline: number;
}

/** Has the keys of `PairFigures` if it scored pairs. */
export interface Rung extends Partial<PairFigures> {
  rung: number;
  name: RungName;
  /** "inconclusive": it ran, but shows neither a pass nor a fault, as when it has too few prompts. */
  status: "passed" | "failed" | "inconclusive" | "skipped";
  /** What it scored and found, or what it needs in order to run. */
  note: string;
  /** That rung's accuracy minus this one's. */
  drop?: { from: RungName; value: number; interval: Interval };
}
