import { cpSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { INSTRUCTION_SETS } from "../../src/tensor/kernel-build.js";
import { chooseKernel, instructionSets } from "../../src/tensor/kernel.js";
import { runCli } from "../support/cli.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { cosine, RANKED } from "../support/engine.js";
import { GGML_KERNEL, inFloat64, onKernel, problemOf } from "../support/products.js";
import { bitsOf, KERNEL_CHECKS, SHAPE } from "./kernel-checks.js";

const found = await instructionSets();
const names = typeof found === "string" ? [] : found;
const variants = await Promise.all(names.map(async (name) => [name, await chooseKernel(name)]));

test.runIf(process.env.CI && process.arch === "x64")("CI builds the kernel", () => {
  expect(names).toContain("avx2");
});

describe.each(variants)("the %s kernel", (_name, kernel) => {
  test.each(Object.entries(KERNEL_CHECKS))("%s", (_title, check) => check(kernel));

  test("gives the same bits as the others", async () => {
    expect(await bitsOf(kernel)).toEqual(await bitsOf(variants[0][1]));
  });
});

test.each([...variants, ["ggml", GGML_KERNEL]])("the %s kernel keeps gradients of 1e-12", async (_name, kernel) => {
  const problem = problemOf(SHAPE);
  problem.dy = problem.dy.map((value) => value * 1e-12);
  expect(cosine((await onKernel(kernel, problem)).dx, inFloat64(problem).dx)).toBeGreaterThan(0.9999);
});

test("an unknown kernel is refused by name", async () => {
  expect(await refusal(chooseKernel("neon"))).toMatch(/REWARDTREE_KERNEL is "neon"/);
});

/** The package without its compiled kernels. */
function unbuiltCopy() {
  const copy = dataFolder();
  for (const part of ["dist", "native", "package.json"])
    cpSync(part, join(copy, part), { recursive: true, filter: (path) => path !== join("native", "build") });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"), "junction");
  return copy;
}

test.skipIf(process.platform === "win32")("a build has the kernels of other processors too", async () => {
  const copy = unbuiltCopy();
  const compiler = join(copy, "cc");
  // It leaves an empty file at its last argument.
  writeFileSync(compiler, '#!/bin/sh\nfor last; do :; done\n: > "$last"\n', { mode: 0o755 });
  await runCli([], { main: join(copy, "dist/cli/finish-build.js"), env: { CC: compiler, XDG_CACHE_HOME: copy } });
  const built = readdirSync(join(copy, "native/build")).map((file) => file.split(`-${process.platform}`)[0]);
  expect(built.sort()).toEqual([...Object.keys(INSTRUCTION_SETS[process.arch]), "probe"].sort());
});

test.runIf(process.arch === "x64")("with no compiler, training runs on ggml's kernel and says so", async () => {
  const copy = unbuiltCopy();
  const args = [
    "train",
    "reward",
    "--model",
    "test/fixtures/models/llama",
    "--data",
    RANKED,
    "--out",
    join(copy, "out"),
    "--json",
  ];
  const env = { PATH: copy, CC: "", XDG_CACHE_HOME: copy, REWARDTREE_KERNEL: "" };
  const { stdout, stderr } = await runCli(args, { main: join(copy, "dist/cli/main.js"), env });
  expect(stderr).toContain("ggml's kernel (no C compiler was found)");
  expect(JSON.parse(stdout)).toMatchObject({ kernel: "ggml", steps: 5 });
});
