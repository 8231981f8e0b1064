#!/usr/bin/env node
import { constants } from "node:os";
import { CommanderError } from "commander";
import { errorCode, InputError, RunError } from "../base/errors.js";
import { explainWriteFailure, isSystemError } from "../formats/files.js";
import { runProgram } from "./program.js";
import { writeMessage } from "./terminal.js";
import { printable } from "../base/words.js";

/** npm passes on a signal that the terminal has sent us too, so one Ctrl-C can arrive twice. */
const ECHO_MS = 500;

const stop = new AbortController();
let [stoppedStatus, stoppedAt] = [0, 0];

for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => {
    if (!stop.signal.aborted) {
      [stoppedStatus, stoppedAt] = [128 + constants.signals[signal], performance.now()];
      writeMessage("\nStopping. Press Ctrl-C again to stop at once.\n");
      stop.abort();
    } else if (performance.now() - stoppedAt > ECHO_MS) {
      // process.exit would wait for the graph that is running.
      process.removeAllListeners(signal).kill(process.pid, signal);
    }
  });
}

// A write past the file size limit fails with an error. If nobody else listens, the lock's library dies of the signal.
process.on("SIGXFSZ", () => {});
// Whoever read the progress lines may have left.
process.stderr.on("error", () => {});
// A reader such as `head` may leave early.
process.stdout.on("error", (error) => {
  if (errorCode(error) !== "EPIPE") process.exitCode = exitStatus(explainWriteFailure(error, "standard output"));
  stop.abort();
});
function exitStatus(error: unknown): number {
  if (stop.signal.aborted && error instanceof Error && error.name === "AbortError") return stoppedStatus;
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2; // It has printed its own message.
  const isExpected = error instanceof InputError || error instanceof RunError || isSystemError(error);
  console.error(isExpected ? `error: ${printable(error.message)}` : error);
  return error instanceof InputError ? 2 : 1;
}

try {
  await runProgram(process.argv.slice(2), stop.signal);
} catch (error) {
  process.exitCode = exitStatus(error) || process.exitCode;
}
// Once nothing is left to do, Node would still free the heap and the tokenizer piece by piece.
process.once("beforeExit", () => process.exit());
