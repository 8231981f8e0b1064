// Runs the checks of the kernels in an arm64 Node under QEMU, with the arm64 builds of ggml and koffi.
// REWARDTREE_ARM_SHARE=1 makes as many property runs as the unit tests do, and REWARDTREE_ARM_CC names another compiler.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { bitsOf } from "../tensor/kernel-checks.js";

const SYSTEM = resolve(".reference/arm64");
const { REWARDTREE_ARM_CC: CC = "aarch64-linux-gnu-gcc", REWARDTREE_ARM_SHARE: SHARE = "0.1" } = process.env;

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
    const command = ["-cpu", processor, "-L", SYSTEM, join(SYSTEM, "usr/bin/node"), program, SHARE];
    // Emulated threads that spin would take the cores from those that work.
    const env = { ...process.env, CC, NODE_PATH: join(SYSTEM, "node_modules"), OMP_WAIT_POLICY: "passive" };
    return JSON.parse((await promisify(execFile)("qemu-aarch64-static", command, { env })).stdout);
  }

  test.for([
    // QEMU is slow at the features that are turned off here, and the kernel uses none of them.
    ["neon-i8mm", "max,sve=off,sme=off,pauth=off"],
    ["neon-dotprod", "cortex-a76"],
  ])("%s is built and chosen for %s, is right, and gives this machine's bits", async ([name, processor]) => {
    expect(await runOn(processor)).toEqual({ name, bits: await bitsOf(await chooseKernel("auto")) });
  });

  test("a processor without dot products runs ggml's kernel, and says why", async () => {
    const { reason, agreement } = await runOn("cortex-a53");
    expect(reason).toBe("this processor has no NEON dot product");
    expect(agreement).toBeGreaterThan(0.9999);
  });
});
