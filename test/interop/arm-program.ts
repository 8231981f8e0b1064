// The program that arm-kernel.test.ts bundles for an arm64 Node. It checks the kernel that it is given, and names it.
import { chooseKernel } from "../../src/tensor/kernel.js";
import { checkAttention } from "../support/attention.js";

const kernel = await chooseKernel();
await checkAttention(kernel, 0.1);
console.log(JSON.stringify({ kernel: kernel.tuned?.name ?? kernel.reason }));
