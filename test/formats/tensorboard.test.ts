import { expect, test } from "vitest";
import { eventFileHeader, scalarEvent } from "../../src/formats/tensorboard.js";

const hex = (bytes) => Buffer.from(bytes).toString("hex");

test("records equal those of TensorBoard 2.20's RecordWriter, byte for byte", () => {
  expect(hex(eventFileHeader(1000.5))).toBe(
    "1800000000000000a37f4b22090000000000448f401a0d627261696e2e4576656e743a32aba33345",
  );
  expect(hex(scalarEvent(300, 1000.5, { loss: 0.75 }))).toBe(
    "1b000000000000001a0d9e13090000000000448f4010ac022a0d0a0b0a046c6f7373150000403f6309afe0",
  );
});
