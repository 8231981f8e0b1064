// What arm-kernel.test.ts bundles for an arm64 Node. Its argument is the part of the usual property runs to make.
import { chooseKernel } from "../../src/tensor/kernel.js";
import { cosine } from "../support/engine.js";
import { inFloat64, onKernel, problemOf } from "../support/products.js";
import { bitsOf, KERNEL_CHECKS, SHAPE } from "../tensor/kernel-checks.js";

const kernel = await chooseKernel("auto");
if (kernel.tuned) {
  for (const check of Object.values(KERNEL_CHECKS)) await check(kernel, Number(process.argv[2]));
  console.log(JSON.stringify({ name: kernel.tuned.name, bits: await bitsOf(kernel) }));
} else {
  const problem = problemOf(SHAPE);
  const agreement = cosine((await onKernel(kernel, problem)).y, inFloat64(problem).y);
  console.log(JSON.stringify({ reason: kernel.reason, agreement }));
}
