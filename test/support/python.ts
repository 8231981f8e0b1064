import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const inRepository = (file) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
const installed = inRepository(".reference/bin/python");
export const interpreter = process.env.REWARDTREE_PYTHON ?? (existsSync(installed) ? installed : "python3");

export const commandOf = (script, ...args) => [inRepository(`test/reference/${script}`), ...args.map(String)];

/** Runs a script of test/reference and returns the JSON that it prints. python-setup.ts starts the server. */
export async function python(script, ...args) {
  const socket = connect(process.env.REWARDTREE_PYTHON_SOCKET);
  socket.write(`${JSON.stringify(commandOf(script, ...args))}\n`);
  const { stdout, error } = await json(socket).catch((cause) => ({ error: `Python gave no reply: ${cause}` }));
  if (error) throw new Error(`${script} failed. ${error}`);
  return JSON.parse(stdout);
}

/** The same in a new interpreter, for a script that must see the test's environment variables. */
export async function freshPython(script, ...args) {
  const { stdout } = await promisify(execFile)(interpreter, commandOf(script, ...args), { maxBuffer: 2 ** 28 });
  return JSON.parse(stdout);
}
