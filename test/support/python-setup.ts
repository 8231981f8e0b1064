import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { commandOf, interpreter } from "./python.js";

/** Starts the one Python that every test file shares. */
export default async function setup({ config }) {
  const folder = mkdtempSync(join(tmpdir(), "rewardtree-python-"));
  const socket = (process.env.REWARDTREE_PYTHON_SOCKET = join(folder, "socket"));
  const options = { env: { ...process.env, ...config.env }, stdio: ["ignore", "pipe", "inherit"] };
  const server = spawn(interpreter, commandOf("warm_start.py", socket), options);
  await once(server.stdout, "data");
  return () => {
    server.kill();
    rmSync(folder, { recursive: true });
  };
}
