import { join } from "node:path";
import { expect, test } from "vitest";
import { TensorFiles, writeSafetensors } from "../../src/formats/safetensors.js";
import { python } from "../support/python.js";
import { dataFolder } from "../support/data-files.js";

test("safetensors reads our file, and we widen every 16-bit float as PyTorch does", async () => {
  const [ours, theirs] = ["ours", "theirs"].map((name) => join(dataFolder(), `${name}.safetensors`));
  const tensor = (name, dtype, shape, values) => ({ name, dtype, shape, bytes: () => new Uint8Array(values.buffer) });
  const tensors = [
    tensor("half", "BF16", [1], Uint16Array.of(0x3fc0)),
    tensor("matrix", "F32", [2, 3], Float32Array.of(1, 2, 3, 4, 5, 6)),
    tensor("step", "I64", [], BigInt64Array.of(7n)),
  ];
  await writeSafetensors(ours, tensors, { format: "pt" });
  expect(await python("safetensors_exchange.py", ours, theirs)).toEqual({
    metadata: { format: "pt" },
    tensors: {
      half: [1.5],
      matrix: [
        [1, 2, 3],
        [4, 5, 6],
      ],
      step: 7,
    },
  });

  await using files = await TensorFiles.open(theirs);
  for (const name of ["f16", "bf16"]) {
    expect([...(await files.floats(name))]).toEqual([...(await files.floats(`${name}_widened`))]);
  }
});
