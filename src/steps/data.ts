// Solutions with labelled steps, from collections or from rows.
import { basename, dirname } from "node:path";
import { InputError } from "../base/errors.js";
import type { Call } from "../base/progress.js";
import { exists } from "../formats/files.js";
import { looksLikeHubName } from "../formats/hub/names.js";
import { columnMap } from "../formats/rows/field-names.js";
import { describeFields, firstField, hasField, listField, numberField } from "../formats/rows/fields.js";
import { readRows, type Row } from "../formats/rows/read.js";
import { describeValue } from "../formats/rows/row.js";
import { textField } from "../grading/cells.js";
import { filesWithShards, isFolder, isTorchFile } from "../latent/files/listing.js";
import { questionKey } from "../latent/prm/trees.js";
import { readJob } from "../runs/record.js";
import type { Settings } from "../runs/settings.js";
import type { Solution } from "./attempts.js";
import { readQuestions, solutionsOf, STEP_FILES, STEPS_JOB } from "./files.js";

export interface StepQuestion {
  key: string;
  question: string;
  /** A row of ProcessBench has no labels after its first wrong step. */
  solutions: Solution[];
}

export interface StepData {
  questions: StepQuestion[];
  /** How the first collection's solutions were written. Rows do not say. */
  generator?: Settings;
}

/** The folders of `collect steps` that `path` is, or holds directly below it as shards. */
export async function stepFolders(path: string): Promise<string[]> {
  const files = (await isFolder(path)) ? await filesWithShards(path) : [];
  const folders = [...new Set(files.filter((file) => STEP_FILES.test(basename(file))).map(dirname))];
  const jobs = await Promise.all(folders.map(readJob));
  return folders.filter((_, i) => jobs[i]?.kind === STEPS_JOB);
}

/** For a name that is no local path. A mistyped folder has the form of a hub name too, but its parent is there. */
export const isOnHub = async (name: string): Promise<boolean> =>
  looksLikeHubName(name) && !(await exists(dirname(name)));

/** Whether these are written steps, and not latent trees. */
export async function holdsText(paths: readonly string[]): Promise<boolean> {
  const isText = async (path: string): Promise<boolean> => {
    if (await isFolder(path)) return (await stepFolders(path)).length > 0;
    if (await exists(path)) return !isTorchFile(path);
    if (await isOnHub(path)) return true;
    throw new InputError("no such file or folder", "Check the path.", { file: path });
  };
  return (await Promise.all(paths.map(isText))).includes(true);
}

const FIELDS = { prompt: ["prompt", "problem"], steps: ["completions", "steps"] };
const EXPECTED = [...FIELDS.prompt, ...FIELDS.steps, "labels", "label"];

function parseRow(row: Row): { question: string; solution: Solution } {
  const [prompt, written] = [firstField(row, FIELDS.prompt), firstField(row, FIELDS.steps)];
  if (!prompt || !written || !firstField(row, ["labels", "label"])) {
    const remedy =
      'Expected "prompt", "completions" and "labels", as for TRL, or "problem", "steps" and "label", as in ProcessBench. ' +
      "Map other names with --column FIELD=NAME.";
    throw new InputError(`no labelled steps found; ${describeFields(row)}`, remedy, row.at);
  }
  const steps = listField(row, written).map((step, i) => {
    if (typeof step === "string") return step;
    throw new InputError(`step ${i + 1} must be text, not ${describeValue(step)}`, "Write it in quotes.", row.at);
  });
  if (steps.length === 0) throw new InputError(`"${written}" is empty`, "Give at least one step.", row.at);
  // TRL puts nothing between the prompt and the first step, so a prompt's own white space counts.
  const question = typeof row.fields[prompt] === "string" ? row.fields[prompt] : textField(row, prompt);
  return { question, solution: { steps, labels: (hasField(row, "labels") ? listedLabels : upToError)(row, steps) } };
}

function listedLabels(row: Row, steps: readonly string[]): number[] {
  const labels = listField(row, "labels");
  if (labels.length !== steps.length) {
    const cause = `"labels" has ${labels.length} values for ${steps.length} steps`;
    throw new InputError(cause, "Give one label for each step.", row.at);
  }
  return labels.map((label, i) => {
    if (typeof label === "boolean" || (typeof label === "number" && label >= 0 && label <= 1)) return Number(label);
    const cause = `label ${i + 1} cannot be ${describeValue(label)}`;
    throw new InputError(cause, "Write true, false, or a number from 0 to 1.", row.at);
  });
}

function upToError(row: Row, steps: readonly string[]): number[] {
  const first = numberField(row, "label");
  if (!Number.isInteger(first) || first < -1 || first >= steps.length) {
    const remedy = `Write the place of the first wrong step, from 0 to ${steps.length - 1}, or -1 if there is none.`;
    throw new InputError(`"label" cannot be ${first}`, remedy, row.at);
  }
  return steps.slice(0, first < 0 ? undefined : first + 1).map((_, i) => Number(i !== first));
}

/** Solutions to one question are put together, wherever they come from. */
export async function readStepData(
  paths: readonly string[],
  { column, defaultSplit }: { column: string[]; defaultSplit: "train" | "test" },
  call: Call,
): Promise<StepData> {
  const questions = new Map<string, StepQuestion>();
  const add = (question: string, solutions: Solution[]): void => {
    const known = questions.get(question) ?? { key: questionKey(question), question, solutions: [] };
    known.solutions.push(...solutions);
    questions.set(question, known);
  };
  const found = await Promise.all(paths.map(stepFolders));
  let generator: Settings | undefined;
  for await (const stored of readQuestions(found.flat(), call)) {
    add(stored.question, solutionsOf(stored));
    generator ??= { ...(await readJob(found.flat()[0]!))!.settings, model: stored.model, answerKind: stored.kind };
  }
  for (const path of paths.filter((_, i) => found[i]!.length === 0)) {
    if (isTorchFile(path) || (await isFolder(path))) {
      const remedy = "A PRM reads either text or latent trees. Give a folder of `collect steps`, or rows.";
      throw new InputError("this holds no written steps", remedy, { file: path });
    }
    for await (const row of readRows(path, { ...call, columns: columnMap(column), expected: EXPECTED, defaultSplit })) {
      const { question, solution } = parseRow(row);
      add(question, [solution]);
    }
  }
  if (questions.size === 0)
    throw new InputError("there are no solutions", "Give at least one.", { file: paths.join(", ") });
  return { questions: [...questions.values()], generator };
}
