import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { count, file, folder, mayChange } from "../../base/options.js";
import { isObject } from "../../formats/files.js";
import type { Grader } from "../../grading/answers.js";
import { TASKS } from "../../grading/tasks.js";
import { DEFAULT_KEEP } from "../../latent/prm/choices.js";

export const taskOptions = {
  task: z.enum(TASKS).default("gsm8k").describe("Data set that the questions come from, or the row format of --data"),
  // A rerun compares the stored questions themselves.
  ...mayChange({
    data: file.optional().describe("File of questions, in place of the task's own"),
    maxSamples: z
      .int()
      .refine((value) => value > 0 || value === -1, "expected a number from 1 up, or -1")
      .default(-1)
      .describe("Number of questions to take; -1 takes all"),
    difficulty: count.max(5).default(1).describe("Difficulty of the arithmetic task, from 1 to 5"),
  }),
};

const THREE_COUNTS = "expected three whole numbers from 1 up, such as 4,2,2";

/** "4,2,2" or [4, 2, 2]. */
export const perLevel = z
  .union(
    [z.string().regex(/^\s*[1-9]\d*(\s*,\s*[1-9]\d*){2}\s*$/, THREE_COUNTS), z.array(count).length(3, THREE_COUNTS)],
    THREE_COUNTS,
  )
  .meta({ value: "n,n,n" });

export const keep = perLevel
  .default(DEFAULT_KEEP.join())
  .describe("Numbers of planners, critics and refiners that the PRM's first stage keeps in `solve`");

export const collections = z
  .array(folder)
  .min(1)
  .meta({ value: "folder" })
  .describe("Folder of `collect latent` or `collect steps`, a .pt file, or rows with labelled steps; may be repeated");

/** The library takes one path in place of a list of them. */
export function withLists<Parsed>(given: unknown): Parsed {
  if (!isObject(given)) return given as Parsed;
  const single = ["data", "evalData"].filter((key) => typeof given[key] === "string");
  return { ...given, ...Object.fromEntries(single.map((key) => [key, [given[key]]])) } as Parsed;
}

/** A grader is a function, so it is an option of the library alone, and no part of a schema. */
export function takeGrader<Given extends { grader?: Grader }>(
  given: Given,
): [Omit<Given, "grader">, Grader | undefined] {
  const { grader, ...rest } = { ...given };
  if (grader !== undefined && typeof grader !== "function") throw new InputError("grader must be a function.");
  return [rest, grader];
}
