import type { Baseline } from "../../audit/data/pairs.js";
import type { AuditResult } from "../../audit/result.js";
import type { Verdict } from "../../audit/types.js";
import type { Finding } from "../../base/finding.js";
import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { signed } from "../figures.js";

const VERDICT_MEANINGS: Record<Verdict, string> = {
  UNSTABLE_SCORES: "the same input gets different scores",
  LOAD_FAULT: "this is not the scorer that was trained",
  MARKER_LEAK: "the scorer has learned an end marker",
  ENCODING_MISMATCH: "text is encoded differently than in training",
  INVERTED: "the scorer prefers the rejected side",
  LENGTH_SHORTCUT: "the scorer goes by length",
  NO_SIGNAL: "the scorer cannot be told from chance",
  MEMORISED_RESPONSES: "the scorer has memorised its training responses",
  DISTRIBUTION_SHIFT: "the scorer does worse on responses sampled another way",
  PROMPT_OVERFIT: "the scorer does worse on new prompts",
  INCONCLUSIVE: "there is too little data to tell",
  OK: "no fault on the rungs that ran",
  DATA_ONLY: "the data was checked, without a scorer",
};

export const warningCount = ({ findings }: AuditResult): number =>
  findings.filter(({ severity }) => severity === "warning").length;

/** What the verdict means. Above warnings, it does not say that all is well. */
export function headline(result: AuditResult): string {
  const warnings = warningCount(result);
  if (result.verdict !== "OK" || warnings === 0) return VERDICT_MEANINGS[result.verdict];
  return `${counted(warnings, "warning")} ${warnings === 1 ? "needs" : "need"} a look`;
}

export const LENGTH_PARTS = [
  { key: "betterIsLonger", name: "where the longer response is better" },
  { key: "betterIsShorter", name: "where the shorter response is better" },
] as const;

/** Without the one that the verdict already states. */
export function otherFindings({ findings, verdict, evidence }: AuditResult): Finding[] {
  return findings.filter((finding) => finding.id !== verdict || finding.evidence !== evidence);
}

export function accuracyText({ accuracy, interval }: Baseline): string {
  return `${percent(accuracy)} (${interval.map((end) => (100 * end).toFixed(1)).join(" to ")})`;
}

export function shiftText(shift: number, interval: readonly number[]): string {
  return `${signed(shift)} (${interval.map(signed).join(" to ")})`;
}

export const BASELINE_RULES = {
  longer: "the longer response",
  shorter: "the shorter response",
  unmarked: "the side without an end marker",
  marked: "the side with an end marker",
} as const;
