// Runs the checks of the kernels in an arm64 Node under QEMU, with the arm64 builds of ggml and koffi.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

const SYSTEM = resolve(".reference/arm64");

/** Debian 12 has Node 18, which lacks these. */
const ARRAY_METHODS = `
Array.prototype.toReversed ??= function () { return [...this].reverse(); };
Array.prototype.toSorted ??= function (compare) { return [...this].sort(compare); };
Array.prototype.with ??= function (at, value) { const copy = [...this]; copy.splice(at, 1, value); return copy; };`;

/** Leaves out the modules that the helpers import and the program does not use. Some need other native libraries. */
const onlyWhatIsUsed = {
  name: "only-what-is-used",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^\.\.\/\.\.\/src\// }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path.replace(/js$/, "ts")),
      sideEffects: false,
    })),
};

describe.runIf(existsSync(SYSTEM))("on Arm", () => {
  let copy, program;

  beforeAll(async () => {
    copy = mkdtempSync(join(tmpdir(), "rewardtree-arm-"));
    cpSync("native", join(copy, "native"), { recursive: true, filter: (path) => path !== join("native", "build") });
    symlinkSync(resolve("node_modules"), join(copy, "node_modules"));
    program = join(copy, "test/interop/arm-program.mjs");
    await build({
      ...{ entryPoints: ["test/interop/arm-program.ts"], outfile: program, bundle: true, external: ["koffi"] },
      ...{ platform: "node", format: "esm", target: "node18", banner: { js: ARRAY_METHODS } },
      plugins: [onlyWhatIsUsed],
    });
  });
  afterAll(() => rmSync(copy, { recursive: true, force: true }));

  async function runOn(processor) {
    const env = {
      ...process.env,
      ...{ CC: "aarch64-linux-gnu-gcc", NODE_PATH: join(SYSTEM, "node_modules"), REWARDTREE_KERNEL: "" },
    };
    const command = ["-cpu", processor, "-L", SYSTEM, join(SYSTEM, "usr/bin/node"), program];
    return JSON.parse((await promisify(execFile)("qemu-aarch64-static", command, { env })).stdout);
  }

  test("a processor without dot products falls back to ggml's kernel, and says why", async () => {
    expect(await runOn("cortex-a53")).toEqual({ kernel: "the tuned kernel needs an x64 processor" });
  });
});
