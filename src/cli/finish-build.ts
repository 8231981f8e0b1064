import { chmod } from "node:fs/promises";
import { buildKernel, INSTRUCTION_SETS } from "../tensor/kernel-build.js";
import { chooseKernel } from "../tensor/kernel.js";

await chmod(new URL("main.js", import.meta.url), 0o755);
// A build may be copied to another processor that has no compiler, as in a container image.
await Promise.all(Object.keys(INSTRUCTION_SETS[process.arch] ?? {}).map(buildKernel));
const choice = await chooseKernel("auto");
if (!choice.tuned) console.error(`Runs will use ggml's kernel, which is slower: ${choice.reason}.`);
