// The folder of `collect steps`: a file of raw text for each question, and TRL's rows made from those.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.js";
import { InputError } from "../base/errors.js";
import { camelKeys, snakeKeys } from "../base/names.js";
import type { Call } from "../base/progress.js";
import { readJsonObject, writeAtomically, writeJson } from "../formats/files.js";
import { checkVersion } from "../formats/versions.js";
import type { CollectionLayout } from "../jobs/shards.js";
import { DerivedFile } from "../runs/derived-file.js";
import { JOB_FILE } from "../runs/stored-names.js";
import { Attempts, isMixed, labelSteps, type Solution } from "./attempts.js";
import { STEP_UNITS } from "./split.js";

export const STEPS_JOB = "collect steps";
export const ROWS_FILE = "steps.jsonl";
export const STEP_FILES = /^steps(_\d+\.json|\.jsonl)$/;
const VERSION = 1;

const Stored = Attempts.extend({
  index: z.int(),
  question: z.string(),
  gold: z.string(),
  kind: z.enum(["number", "choice"]),
  stepUnit: z.enum(STEP_UNITS),
  /** The name of a local model, for `solve`. */
  model: z.string().optional(),
});
export type StoredQuestion = z.output<typeof Stored>;

/** Labels are never stored, so they always follow today's grader. */
export const solutionsOf = (stored: StoredQuestion): Required<Solution>[] =>
  labelSteps(stored, stored.gold, stored.stepUnit);

export function writeQuestion(folder: string, stored: StoredQuestion): Promise<void> {
  const file = join(folder, `steps_${String(stored.index).padStart(6, "0")}.json`);
  return writeJson(file, snakeKeys({ formatVersion: VERSION, ...stored }));
}

function indexOf(name: string): number | undefined {
  const digits = /^steps_(\d+)\.json$/.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Folder by folder, in the task's order. A merged folder may lie beside its shards, so an exact copy is left out. */
export async function* readQuestions(folders: string | readonly string[], call: Call): AsyncGenerator<StoredQuestion> {
  const seen = new Set<string>();
  for (const folder of [folders].flat()) {
    const names = (await readdir(folder)).filter((name) => indexOf(name) !== undefined);
    for (const name of names.sort((a, b) => indexOf(a)! - indexOf(b)!)) {
      call.signal?.throwIfAborted();
      const file = join(folder, name);
      const values = await readJsonObject(file);
      checkVersion(values.format_version, VERSION, file);
      const { data } = Stored.safeParse(camelKeys(values));
      if (!data || data.index !== indexOf(name))
        throw new InputError("this result is damaged", "Remove it, and the next run makes it again.", { file });
      const hash = digest([data]);
      if (!seen.has(hash)) yield data;
      seen.add(hash);
    }
  }
}

/** TRL takes only booleans, so `labels` has Math-Shepherd's hard labels: whether any text from the step ends right. */
async function* linesOf(folder: string, call: Call): AsyncGenerator<Uint8Array> {
  for await (const stored of readQuestions(folder, call)) {
    for (const { steps, labels } of solutionsOf(stored)) {
      const row = { prompt: stored.question, completions: steps, labels: labels.map((label) => label > 0) };
      yield Buffer.from(`${JSON.stringify({ ...row, soft_labels: labels, format_version: VERSION })}\n`);
    }
  }
}

const rowsFile = (folder: string): DerivedFile => new DerivedFile(join(folder, ROWS_FILE), join(folder, JOB_FILE));

export const writeRows = (folder: string, call: Call): Promise<void> =>
  rowsFile(folder).write((path) => writeAtomically(path, linesOf(folder, call)), call);

export const STEP_SHARDS: CollectionLayout = {
  results: STEP_FILES,
  indexOf,
  async *asked(folder, call) {
    for await (const { index, question, gold } of readQuestions(folder, call))
      yield [`question ${index}`, [question, gold]];
  },
  finish: (out, _shards, _job, call) => writeRows(out, call),
  async guard(out, isReplacing, call) {
    if (isReplacing) await rowsFile(out).keepEdits(call);
  },
};

export interface StepCounts {
  questions: number;
  /** Those with both right and wrong solutions. Only they can teach a PRM to choose. */
  mixedQuestions: number;
  solutions: number;
  rightSolutions: number;
  /** Cut off by the token limit. */
  truncatedSolutions: number;
  steps: number;
  rollouts: number;
}

export async function countSteps(folders: string | readonly string[], call: Call): Promise<StepCounts> {
  const counts = { questions: 0, mixedQuestions: 0, solutions: 0, rightSolutions: 0, truncatedSolutions: 0 };
  let [steps, rollouts] = [0, 0];
  for await (const stored of readQuestions(folders, call)) {
    const solutions = solutionsOf(stored);
    const right = solutions.filter(({ grade }) => grade.isCorrect).length;
    counts.questions++;
    counts.mixedQuestions += Number(isMixed(solutions));
    counts.solutions += solutions.length;
    counts.rightSolutions += right;
    counts.truncatedSolutions += stored.solutions.filter(({ truncated }) => truncated).length;
    steps += solutions.flatMap((solution) => solution.steps).length;
    rollouts += stored.branches.flatMap((branch) => branch.rollouts).length;
  }
  return { ...counts, steps, rollouts };
}
