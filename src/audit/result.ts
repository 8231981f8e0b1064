import type { Finding } from "../base/finding.js";
import type { DataFigures } from "./data/checks.js";
import type { CriticFeatures, ResponseComparison } from "./experiments.js";
import type { Effect } from "./interventions.js";
import type { PositionFigures } from "./judge-rules.js";
import {
  type PairFigures,
  type RowAtFault,
  type Rung,
  type RungName,
  RUNGS_OF,
  type ScoredPair,
  type ScorerKind,
  type Verdict,
} from "./types.js";

export interface AuditResult {
  verdict: Verdict;
  /** Why this verdict, and what to do next. For a fault, these are also the first finding's. */
  evidence: string;
  remedy: string;
  /** Errors in order of precedence, then warnings, then the rest. */
  findings: Finding[];
  /** What was audited: a model's name, or the kind of scorer. Absent if there was only data. */
  scorer?: string;
  /** It decides which rungs the summary and the page show. */
  kind: ScorerKind;
  /** Always all six. */
  rungs: Rung[];
  /** The saved pairs by the scores that training recorded, and by the scorer now. */
  replay?: { recorded: PairFigures; replayed: PairFigures; correlation: number | null; largestDifference: number };
  /** The rejected responses of training and of the test. */
  responses?: ResponseComparison;
  /** What sets the highest scores apart from the lowest. */
  criticUses?: CriticFeatures;
  data?: { sets: DataFigures[] };
  interventions?: Effect[];
  /** Of a pairwise judge. */
  position?: PositionFigures;
  /** The rows at fault in the finding that `show` names. */
  rows?: RowAtFault[];
  /** The audit that this one is compared with. */
  before?: AuditResult;
  /** The path of the page, if one was written. */
  html?: string;
}

/** The rungs that concern this kind of scorer, and any other that ran. */
export function rungsOf({ rungs, kind }: Pick<AuditResult, "rungs" | "kind">): Rung[] {
  return rungs.filter(({ name, status }) => status !== "skipped" || RUNGS_OF[kind].includes(name));
}

/** One step of training. */
export interface CurvePoint {
  step: number;
  /** Accuracy on the step's own batch, and its moving average. */
  live?: number;
  smoothed?: number;
  /** Accuracy on the fixed test set. */
  fixed?: number;
}

/** What only the page needs. */
export interface AuditDetail {
  /** The pairs of each scored rung, in the ladder's order. None with only data, or if the scorer did not load. */
  scored: { name: RungName; pairs: ScoredPair[] }[];
  /** Empty if the checkpoint has no metrics. */
  curve: CurvePoint[];
}
