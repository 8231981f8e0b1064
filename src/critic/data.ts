import { digest } from "../base/digest.js";
import { InputError } from "../base/errors.js";
import { largest, sum } from "../base/numbers.js";
import { type Call, note, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import { describeCounts } from "../data/counts.js";
import { Grouping } from "../data/grouping.js";
import { splitByPrompt } from "../data/split.js";
import { encodeGroups, tokeniseEach } from "../reward/encoded-groups.js";
import { encodeExample } from "../reward/encoding.js";
import { LENGTH_REMEDY, warnOfSharedPrompts } from "../reward/training-data.js";
import { reportDropped } from "../training/dropped-rows.js";
import type { Reading } from "./batches.js";
import {
  cleaned,
  type Cleaning,
  type CriticPrompt,
  type EncodedPrompt,
  groupByPrompt,
  hasPairs,
  hasSamples,
  teachersOf,
} from "./prompts.js";
import type { Student } from "./student.js";
import { readTeacherRows, type TeacherRow } from "./teacher-rows.js";

export interface CriticData {
  train: CriticPrompt[];
  /** Those without samples wait for the live student. */
  test: CriticPrompt[];
}

export interface DataOptions extends Cleaning {
  data: readonly string[];
  evalData?: readonly string[];
  columns: Record<string, string>;
  holdOut: number;
  seed: number;
  /** A student will write the samples. */
  isLive: boolean;
}

/** Reads the teacher rows, says what they hold, and sets the test prompts apart. */
export async function readCriticData(options: DataOptions, call: Call): Promise<CriticData> {
  const { isLive, holdOut, seed } = options;
  let prompts = await readPrompts(options.data, "train", options, call);
  if (isLive) {
    if (prompts.some(hasSamples)) note(call, "The student writes new samples, so those in --data are not used.");
    prompts = groupByPrompt(prompts.flatMap(teachersOf), options);
  }
  if (options.evalData) {
    const test = await readPrompts(options.evalData, "test", options, call);
    warnOfSharedPrompts(prompts, test, call);
    return { train: prompts, test };
  }
  const { train, heldOut } = splitByPrompt(prompts, holdOut, seed);
  if (holdOut > 0 && heldOut.length === 0)
    warn(call, "There is too little data to hold any out, so this run reports no accuracy.");
  return { train, test: heldOut };
}

async function readPrompts(
  sources: readonly string[],
  defaultSplit: "train" | "test",
  options: DataOptions,
  call: Call,
): Promise<CriticPrompt[]> {
  const files: TeacherRow[][] = [];
  for (const file of sources) {
    const rows = await readTeacherRows(file, { ...call, columns: options.columns, defaultSplit });
    if (rows.length === 0) throw new InputError("it has no rows", "Give a file of teacher rows.", { file });
    const grouping = new Grouping(options);
    for (const row of rows) grouping.add({ kind: "teacher", ...row }, { file });
    const { counts } = grouping.finish();
    if (!options.isLive && counts.pairs === 0) {
      const remedy =
        "Name a student with --student or --student-endpoint, or store its samples with `rewardtree collect responses`.";
      throw new InputError(`there is nothing to learn from or evaluate on: ${describeCounts(counts)}`, remedy, {
        file,
      });
    }
    const sizes = `${counted(counts.rows, "row")}, ${counted(counts.prompts, "prompt")}`;
    note(call, `${file}: ${options.isLive ? sizes : describeCounts(counts)}.`);
    files.push(rows);
  }
  return groupByPrompt(files.flat(), options).filter((prompt) => options.isLive || hasPairs(prompt));
}

/** Leaves out the teacher responses that no sample could be paired with, so that none is written for them. */
export async function fittingTeachers(
  prompts: readonly CriticPrompt[],
  reading: Reading,
  call: Call,
): Promise<{ prompts: CriticPrompt[]; longest: number }> {
  const { tokenizer, encoding, truncate, threads } = reading;
  const byPrompt = await tokeniseEach(prompts, { threads, unit: "prompts" }, call, async ({ prompt, rows }) => {
    const fitting: { row: TeacherRow; tokens: number }[] = [];
    for (const row of rows) {
      const example = await encodeExample(tokenizer, encoding, { prompt, response: cleaned(row.teacher, reading) });
      if (truncate || !example.truncated) fitting.push({ row, tokens: example.ids.length });
    }
    return fitting;
  });
  const fitting = byPrompt.flat();
  const total = sum(prompts.map(({ rows }) => rows.length));
  const why = { what: `teacher rows over --max-length ${encoding.maxLength}`, remedy: LENGTH_REMEDY };
  reportDropped({ ...why, dropped: total - fitting.length, total, isSettled: reading.isResumed }, call);
  const rows = fitting.map(({ row }) => row);
  return { prompts: groupByPrompt(rows, reading), longest: largest(fitting.map(({ tokens }) => tokens)) };
}

/** The test's own samples, and the student's where a prompt brought none. Long texts are cut, never dropped. */
export async function fixTestSet(
  test: readonly CriticPrompt[],
  student: Student | undefined,
  reading: Reading,
  call: Call,
): Promise<{ rows: TeacherRow[]; prompts: EncodedPrompt[] }> {
  const unsampled = test.filter((prompt) => !hasSamples(prompt));
  const brought = test.flatMap(({ rows }) => rows).filter(({ students }) => students.length > 0);
  const rows = [...brought, ...((await student?.forTest(unsampled, call)) ?? [])];
  const paired = groupByPrompt(rows, reading).filter(hasPairs);
  if (test.length > 0 && paired.length === 0)
    warn(call, "Every test sample equals the teacher's response, so this run reports no accuracy.");
  return { rows, prompts: await encodeGroups(reading.tokenizer, reading.encoding, paired, call, reading.threads) };
}

/** Of the rows as they were received. */
export function rowsFingerprint(prompts: readonly CriticPrompt[]): string {
  return digest(prompts.map(({ rows }) => rows));
}
