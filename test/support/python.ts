import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const inRepository = (file) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
const installed = inRepository(".reference/bin/python");
export const interpreter = process.env.REWARDTREE_PYTHON ?? (existsSync(installed) ? installed : "python3");

/** Runs a script of test/reference and returns the JSON that it prints. */
export async function python(script, ...args) {
  const command = [inRepository(`test/reference/${script}`), ...args.map(String)];
  const { stdout } = await promisify(execFile)(interpreter, command, { maxBuffer: 2 ** 28 });
  return JSON.parse(stdout);
}
