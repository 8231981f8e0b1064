// What the command line adds to the library's audit: a default page, and an exit status.
import { z } from "zod";
import { FINDING_IDS } from "../../audit/finding-ids.js";
import type { AuditResult } from "../../audit/result.js";
import { InputError } from "../../base/errors.js";
import { warn } from "../../base/progress.js";
import { checkPagePath } from "../../report/page.js";
import { defineCommand, FAILED_CHECK } from "../shared/command.js";
import { audit, AuditOptions } from "./audit.js";
import { auditSummary } from "./summary.js";

const DEFAULT_PAGE = "audit.html";

export const AuditFlags = AuditOptions.extend({
  failOn: z
    .array(z.string())
    .default([])
    .describe(`Findings that make the exit status ${FAILED_CHECK}: error, warning (or worse), or a list of ids`),
});
type Flags = AuditOptions & { failOn?: unknown };

/** A misspelt id would let every audit pass, so it is refused. */
function conditions({ failOn = [] }: Flags): string[] {
  const listed = [failOn].flat().join().split(",");
  const names = listed.map((name) => name.trim().toUpperCase()).filter(Boolean);
  const unknown = names.find((name) => !["ERROR", "WARNING", ...FINDING_IDS].includes(name));
  if (unknown === undefined && (names.length > 0 || [failOn].flat().length === 0)) return names;
  throw new InputError(
    `--fail-on cannot be "${unknown ?? ""}".`,
    `Give error, warning, or some of: ${FINDING_IDS.join(", ")}.`,
  );
}

/** Nobody asked for this page, so a file in its way is no reason to refuse the audit. */
async function defaultPage(flags: Flags): Promise<string | undefined> {
  try {
    await checkPagePath(DEFAULT_PAGE);
    return DEFAULT_PAGE;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    warn(flags, `No report will be written. ${error.message}`);
    return undefined;
  }
}

export async function runAuditCommand(flags: Flags): Promise<AuditResult> {
  conditions(flags);
  const options = { ...flags, html: flags.html ?? (flags.show ? undefined : await defaultPage(flags)) };
  delete options.failOn;
  return audit(options);
}

export function auditStatus({ findings }: AuditResult, flags: Flags): number {
  const names = conditions(flags);
  const severities = names.includes("WARNING") ? ["error", "warning"] : names.includes("ERROR") ? ["error"] : [];
  return findings.some(({ id, severity }) => names.includes(id) || severities.includes(severity)) ? FAILED_CHECK : 0;
}

export const command = defineCommand({
  options: AuditFlags,
  example: "--model runs/critic --data train.jsonl --eval-data test.jsonl",
  run: runAuditCommand,
  summary: auditSummary,
  status: auditStatus,
});
