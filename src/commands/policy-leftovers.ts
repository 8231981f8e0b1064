import { realpath, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { InputError } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { exists } from "../formats/files.js";
import { readRun, type RunFolder } from "../training/run-folder.js";

export const REPORT_FILE = "report.html";
export const REPLIES_FILE = "held_out_replies.jsonl";
export const STUDENT_FOLDER = "student";

export async function refuseOwnResults(files: readonly string[], out: string, results: RegExp): Promise<void> {
  for (const file of files) {
    const path = await realpath(file).catch(() => file); // A hub data set has no path.
    if (results.test(basename(path)) && dirname(path) === (await realpath(out)))
      throw new InputError("the results would replace this file", "Move it, or choose another --out.", { file });
  }
}

/**
 * Removes the reports of the run that a new one replaces, since they would pass for the new run's. Call it before the
 * new record is written: only the old one tells them from the user's own files of those names.
 */
export async function dropEarlierReports({ folder: { path }, earlier }: RunFolder, call: Call): Promise<void> {
  if (earlier) return;
  const { method, joint } = (await readRun(path).catch(() => undefined))?.settings ?? {};
  const reports = method === "grpo" ? [REPORT_FILE, REPLIES_FILE] : joint ? [REPORT_FILE] : [];
  for (const name of reports) await rm(join(path, name), { force: true });
  const student = join(path, STUDENT_FOLDER);
  if (joint && (await exists(student)))
    warn(call, `${student} is the earlier run's student. It stays until a joint run finishes here.`);
}
