/** Where in a user's file a fault lies. `line` counts text lines and `row` counts records, both from 1. */
export interface Place {
  file: string;
  line?: number;
  row?: number;
}

export function describePlace({ file, line, row }: Place): string {
  if (line !== undefined) return `${file}, line ${line}`;
  return row === undefined ? file : `${file}, row ${row}`;
}

/** A fault that the caller can mend: bad input or usage. The command line prints it without a stack and exits with 2. */
export class InputError extends Error {
  override name = "InputError";

  constructor(cause: string, remedy?: string, at?: Place) {
    super(`${at ? `${describePlace(at)}: ` : ""}${cause}${remedy ? `\n  ${remedy}` : ""}`);
  }
}

/** The same fault with a remedy that suits the caller. Other errors pass through. */
export function withRemedy(error: unknown, remedy: string): unknown {
  return error instanceof InputError ? new InputError(error.message.split("\n")[0]!, remedy) : error;
}

/** A failure of the surroundings, such as the network. The command line prints it without a stack and exits with 1. */
export class RunError extends Error {
  override name = "RunError";
}

/** The audit reports this as a fault of the model. */
export class ScoreNotFinite extends RunError {}

/** The `code` of a Node system error, such as "ENOENT". */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
