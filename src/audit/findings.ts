import { FAULTS, type Finding } from "./types.js";

const SEVERITIES: Finding["severity"][] = ["error", "warning", "info"];

/** Faults by precedence, then warnings, then the rest. */
export function inOrder(findings: readonly (Finding | undefined)[]): Finding[] {
  const precedence = ({ id }: Finding): number => {
    const index = (FAULTS as readonly string[]).indexOf(id);
    return index < 0 ? FAULTS.length : index;
  };
  return findings
    .filter((finding) => finding !== undefined)
    .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) || precedence(a) - precedence(b));
}
