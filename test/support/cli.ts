import { spawn } from "node:child_process";
import { onTestFinished } from "vitest";

/** Starts the built command line. `finished` gives its status and what it printed. */
export function startCli(args, { main = "dist/cli/main.js", env = {} } = {}) {
  const child = spawn(process.execPath, [main, ...args.map(String)], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const finished = new Promise((resolve) =>
    child.on("close", (status, signal) => resolve({ status, signal, ...output })),
  );
  return { child, finished };
}

export const runCli = (args, options) => startCli(args, options).finished;
