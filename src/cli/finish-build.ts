import { chmod } from "node:fs/promises";
import { chooseKernel } from "../tensor/kernel.js";

await chmod(new URL("main.js", import.meta.url), 0o755);
const choice = await chooseKernel("auto");
if (!choice.tuned) console.error(`Runs will use ggml's kernel, which is slower: ${choice.reason}.`);
