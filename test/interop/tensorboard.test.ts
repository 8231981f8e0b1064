import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventFileHeader, scalarEvent } from "../../src/formats/tensorboard.js";
import { python } from "../support/python.js";
import { dataFolder } from "../support/data-files.js";

test("TensorBoard reads our scalars", async () => {
  const folder = dataFolder();
  const longTag = "é".repeat(100);
  const records = [
    eventFileHeader(1000),
    scalarEvent(0, 1000.5, { "train/loss": 0.75, [longTag]: 0 }),
    scalarEvent(2 ** 33, 1001.25, { "train/loss": -0.1 }),
  ];
  writeFileSync(join(folder, "events.out.tfevents.1000"), Buffer.concat(records));
  expect(await python("tensorboard_scalars.py", folder)).toEqual({
    version: 2,
    scalars: {
      "train/loss": [
        [0, 1000.5, 0.75],
        [2 ** 33, 1001.25, Math.fround(-0.1)],
      ],
      [longTag]: [[0, 1000.5, 0]],
    },
  });
});
