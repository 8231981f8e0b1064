import { expect, test } from "vitest";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { checkAttention, onKernel, problemOf, TREE } from "../support/attention.js";
import { GGML_KERNEL } from "../support/products.js";

const chosen = await chooseKernel();

test("on ggml's kernel, attention and its gradients are right for any tree, heads, window and cap", () =>
  checkAttention(GGML_KERNEL));

test.each(["q", "k"])("ggml's attention does not turn a NaN in %s into a number", async (operand) => {
  const problem = problemOf(TREE);
  problem[operand][0] = NaN;
  expect((await onKernel(GGML_KERNEL, problem)).y[0]).toBe(NaN);
});

test.runIf(chosen.tuned)("our attention gives the same bits on any number of threads", async () => {
  for (const tokens of [1, 70]) {
    const problem = problemOf({ ...TREE, tokens });
    expect(await onKernel(chosen, problem, 3)).toEqual(await onKernel(chosen, problem, 1));
  }
});

test.runIf(chosen.tuned)("a key outside the table is refused before the kernel reads it", async () => {
  const problem = problemOf({ ...TREE, tokens: 3 });
  problem.blocks[0].keys[2] = 3;
  await expect(onKernel(chosen, problem)).rejects.toThrow(/Invalid attention/);
});
