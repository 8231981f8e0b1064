import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FLAGS, INSTRUCTION_SETS, kernelSources } from "../../src/tensor/kernel-build.js";
import { chooseKernel, instructionSets, TunedKernel } from "../../src/tensor/kernel.js";
import { dataFolder } from "../support/data-files.js";
import { bitsOf, KERNEL_CHECKS } from "../tensor/kernel-checks.js";

test.runIf(process.arch === "x64")(
  "the AVX-512 kernel, emulated, is right and gives the AVX2 kernel's bits",
  async () => {
    const file = join(dataFolder(), "emulated.so");
    const flags = INSTRUCTION_SETS.x64["avx512-vnni"].filter((flag) => !flag.startsWith("-mavx512"));
    const emulation = ["-O0", "-Wno-psabi", "-include", "test/interop/emulation.h"];
    execFileSync("cc", [...FLAGS, ...flags, ...emulation, ...kernelSources(), "-o", file]);
    const kernel = { tuned: new TunedKernel("avx512-vnni", file) };
    // Where the processor has AVX-512, the unit tests have made every run on it.
    const share = (await instructionSets()).includes("avx512-vnni") ? 0.1 : 1;
    for (const check of Object.values(KERNEL_CHECKS)) await check(kernel, share);
    expect(await bitsOf(kernel)).toEqual(await bitsOf(await chooseKernel("avx2")));
  },
);
