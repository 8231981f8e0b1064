import type { z } from "zod";

export interface CommandSpec {
  /** One word, or a group's name and one more. */
  name: string;
  summary: string;
  example: string;
  /** The option that is given without a flag. */
  argument?: string;
  /** By option, its other names. */
  aliases?: Record<string, string[]>;
  /** Imports the command's code. Only the command that is named is loaded, which halves the time to start. */
  load(): Promise<Implementation>;
}

export interface Implementation {
  schema: z.ZodObject;
  run(options: never): Promise<unknown>;
  print(result: unknown): string;
  /** The exit status of a run that ended, if it can be other than 0. */
  status?(result: unknown, options: never): number;
}

/** Checks that `print` and `status` take what `run` gives. */
export function implementation<Result>(
  schema: z.ZodObject,
  run: (options: never) => Promise<Result>,
  print: (result: Result) => string,
  status?: (result: Result, options: never) => number,
): Implementation {
  return { schema, run, print, status };
}
