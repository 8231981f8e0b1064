import { chmod } from "node:fs/promises";
import { buildKernel } from "../tensor/kernel-build.js";

await chmod(new URL("main.js", import.meta.url), 0o755);
const build = await buildKernel();
if ("missing" in build) console.error(`Runs will use ggml's kernel, which is slower: ${build.missing}.`);
