import { basename, resolve } from "node:path";
import type { Call } from "../base/progress.js";
import { checkPagePath, writePage } from "../report/page.js";
import { stepsPage } from "../report/steps-page.js";
import { isMixed } from "../steps/attempts.js";
import { countSteps, readQuestions, solutionsOf, type StepCounts, type StoredQuestion } from "../steps/files.js";

export interface StepsSummary extends StepCounts {
  kind: "step_collection";
  htmlFile?: string;
}

/** `folders` are the collection at `path`, or its shards. */
export async function inspectSteps(
  folders: readonly string[],
  { path, html, maxQuestions }: { path: string; html?: string; maxQuestions: number },
  call: Call,
): Promise<StepsSummary> {
  if (html !== undefined) await checkPagePath(html);
  const counts = await countSteps(folders, call);
  if (html !== undefined) {
    const [mixed, others]: [StoredQuestion[], StoredQuestion[]] = [[], []];
    for await (const stored of readQuestions(folders, call)) {
      const kind = isMixed(solutionsOf(stored)) ? mixed : others;
      if (kind.length < maxQuestions) kind.push(stored);
    }
    await writePage(html, stepsPage(basename(resolve(path)), counts, [...mixed, ...others].slice(0, maxQuestions)));
  }
  return { kind: "step_collection", ...counts, htmlFile: html };
}
