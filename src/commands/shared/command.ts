import type { z } from "zod";

/** The exit status of a check that ran and was not passed. CI can tell it from 1, which may be a server that is down. */
export const FAILED_CHECK = 3;

/** What the command line needs of a command. Each command's file exports one as `command`. */
export interface Command<Result = unknown> {
  options: z.ZodObject;
  /** The flags of a typical call, for the help. */
  example: string;
  /** By option, its other names. */
  aliases?: Record<string, string[]>;
  run(options: never): Promise<Result>;
  /** What is printed without --json. */
  summary(result: Result): string;
  /** The exit status of a run that ended, if it can be other than 0. */
  status?(result: Result, options: never): number;
}

/** Checks that `summary` and `status` take what `run` gives. */
export const defineCommand = <Result>(command: Command<Result>): Command => command;
