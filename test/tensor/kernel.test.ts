import { cpSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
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

test.runIf(process.arch === "x64")("with no compiler, training runs on ggml's kernel and says so", async () => {
  const copy = dataFolder();
  for (const part of ["dist", "native", "package.json"])
    cpSync(part, join(copy, part), { recursive: true, filter: (path) => path !== join("native", "build") });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"), "junction");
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
