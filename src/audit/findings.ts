import type { Finding } from "../base/finding.js";
import type { Options } from "./remedies/command-line.js";
import { type AuditPair, type Fault, FAULTS, type RowAtFault, type Rung, type ScoredPair } from "./types.js";

/** A finding, with what its command is made from. */
export interface Found extends Finding {
  rows?: () => RowAtFault[];
  /** The changes to the audit's options that would put it right. */
  retry?: Options;
  /** Of an edit: it raises the score. */
  raises?: boolean;
}

export function pairRow(pair: AuditPair & Partial<ScoredPair>): RowAtFault {
  const { at, prompt, chosen, rejected, rejectedPrompt, chosenScore, rejectedScore } = pair;
  return { ...at, prompt, chosen, rejected, rejectedPrompt, chosenScore, rejectedScore };
}

/** The pairs that a scorer does not get right, the worst first. */
export function mistakes(pairs: readonly ScoredPair[]): RowAtFault[] {
  const lead = (pair: ScoredPair): number => pair.chosenScore - pair.rejectedScore;
  return pairs
    .filter((pair) => lead(pair) <= 0)
    .sort((a, b) => lead(a) - lead(b))
    .map(pairRow);
}

const SEVERITIES: Finding["severity"][] = ["error", "warning", "info"];

export const fault = (id: Fault, evidence: string, remedy: string): Finding => ({
  id,
  severity: "error",
  evidence,
  remedy,
});

/** What a rung found. */
export interface Outcome extends Pick<Rung, "status" | "note"> {
  finding?: Found;
}

export const LOAD_REMEDY =
  "Check that the trained head is loaded and not made anew, that the adapter is applied to the base it was trained " +
  "on, and that the score is read at the same position. Until then its scores say nothing about the responses.";

export const failed = (finding: Found, note: string): Outcome => ({ status: "failed", note, finding });

export const loadFault = (evidence: string, remedy = LOAD_REMEDY): Finding => fault("LOAD_FAULT", evidence, remedy);

export function promptOverlap(evidence: string): Finding {
  const remedy = "Split by prompt, not by row. Accuracy on trained prompts says little about new ones.";
  return { id: "PROMPT_OVERLAP", severity: "warning", evidence, remedy };
}

export const hasOverlap = (findings: readonly Finding[]): boolean => findings.some(({ id }) => id === "PROMPT_OVERLAP");

/** Faults by precedence, then warnings, then the rest. */
export function inOrder(findings: readonly (Found | undefined)[]): Found[] {
  const precedence = ({ id }: Finding): number => {
    const index = (FAULTS as readonly string[]).indexOf(id);
    return index < 0 ? FAULTS.length : index;
  };
  return findings
    .filter((finding) => finding !== undefined)
    .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) || precedence(a) - precedence(b));
}
