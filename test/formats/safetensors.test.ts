import { mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TensorFiles, writeSafetensors } from "../../src/formats/safetensors.js";
import { failureOf, noise } from "./setup.js";
import { safetensorsOf } from "./torch-samples.js";
import { dataFolder } from "../support/data-files.js";

const entry = (dtype, shape, ...data_offsets) => ({ dtype, shape, data_offsets });
const bytesOf = (array) => Buffer.from(array.buffer);

function save(content, name = "model.safetensors", folder = dataFolder()) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test("F32, F16 and BF16 widen to the values that their bits stand for", async () => {
  const f16 = Uint16Array.of(0x3c00, 0xc000, 0x7bff, 0x0001, 0x8000, 0xfc00, 0x7e00);
  const bf16 = Uint16Array.of(0x3f80, 0xc049, 0x7f80);
  const header = { h: entry("F16", [7], 0, 14), f: entry("F32", [], 14, 18), b: entry("BF16", [1, 3], 18, 24) };
  const data = Buffer.concat([f16, Float32Array.of(0.25), bf16].map(bytesOf));
  await using files = await TensorFiles.open(save(safetensorsOf(header, data)));
  expect([...(await files.floats("h"))]).toEqual([1, -2, 65504, 2 ** -24, -0, -Infinity, NaN]);
  expect([...(await files.floats("b"))]).toEqual([1, -3.140625, Infinity]);
  expect([...(await files.floats("f"))]).toEqual([0.25]);
  expect(files.entries.get("b")).toEqual({ dtype: "BF16", shape: [1, 3] });
});

test("other dtypes and unknown names are refused only when read", async () => {
  const header = { ids: entry("I64", [1], 0, 8), future: entry("F3", [5], 8, 10), empty: entry("F32", [0, 4], 8, 8) };
  await using files = await TensorFiles.open(save(safetensorsOf(header, noise(10))));
  expect(await files.floats("empty")).toHaveLength(0);
  expect(await failureOf(files.floats("ids"))).toMatch(/^InputError: .*"ids" has the unsupported dtype I64/);
  expect(await failureOf(files.bytes("absent"))).toMatch(/^InputError: .*no tensor named "absent"/);
});

test.each([
  [/truncated: it has only 0 bytes/, Buffer.alloc(0)],
  [/truncated.*less than its header/, safetensorsOf({ a: entry("U8", [0], 0, 0) }).subarray(0, 20)],
  [/truncated: it has \d+ of \d+ bytes/, safetensorsOf({ a: entry("F32", [2], 0, 8) }, noise(7))],
  [/Git LFS pointer[^]*git lfs pull/, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"],
  [/is a GGUF file/, "GGUF\x03\0\0\0\0\0\0\0"],
  [/not a safetensors file/, "<!DOCTYPE html><html></html>"],
  [/not valid JSON/, safetensorsOf("{oops")],
  [/not a JSON object/, safetensorsOf("[]")],
  [/"a" lacks a valid/, safetensorsOf({ a: entry("F32", [-1], 0, 4) }, noise(4))],
  [/"a" has 8 bytes, but F32 \[3\] needs 12/, safetensorsOf({ a: entry("F32", [3], 0, 8) }, noise(8))],
  [/"b" overlaps/, safetensorsOf({ a: entry("U8", [2], 0, 2), b: entry("U8", [2], 1, 3) }, noise(3))],
  [/gap before tensor "a"/, safetensorsOf({ a: entry("U8", [2], 1, 3) }, noise(3))],
  [/1 unexplained bytes/, safetensorsOf({ a: entry("U8", [2], 0, 2) }, noise(3))],
  [/not a map of strings/, safetensorsOf({ __metadata__: { step: 1 } })],
])("a damaged file is refused with %s", async (message, content) => {
  const failure = await failureOf(TensorFiles.open(save(content)));
  expect(failure).toMatch(/^InputError: .*model.safetensors: /);
  expect(failure).toMatch(message);
});

test("a file that shrinks after it was opened is reported", async () => {
  const path = save(safetensorsOf({ a: entry("U8", [9], 0, 9) }, noise(9)));
  await using files = await TensorFiles.open(path);
  truncateSync(path, 10);
  expect(await failureOf(files.bytes("a"))).toMatch(/^InputError: .*truncated/);
});

function shardedModel(weight_map) {
  const root = dataFolder();
  const folder = join(root, "model");
  mkdirSync(folder);
  save(
    safetensorsOf({ a: entry("U8", [1], 0, 1), __metadata__: { format: "pt" } }, Buffer.of(1)),
    "one.safetensors",
    folder,
  );
  symlinkSync(
    save(safetensorsOf({ b: entry("U8", [1], 0, 1) }, Buffer.of(2)), "blob", root),
    join(folder, "two.safetensors"),
  );
  return save(JSON.stringify({ weight_map }), "model.safetensors.index.json", folder);
}

test("an index joins its shards, also through symbolic links", async () => {
  await using files = await TensorFiles.open(shardedModel({ a: "one.safetensors", b: "two.safetensors" }));
  expect([...(await files.bytes("a")), ...(await files.bytes("b"))]).toEqual([1, 2]);
  expect(files.metadata).toEqual({ format: "pt" });
});

test.each([
  ...["../blob", "x/../../blob", "/blob", "..\\blob", "C:blob", "", 3].map((b) => [{ b }, /inside this folder/]),
  [{ b: "one.safetensors" }, /"b" is not in one.safetensors/],
  [{ b: "three.safetensors" }, /three.safetensors: no such file/],
  [undefined, /no "weight_map"/],
])("the weight map %j is refused", async (weightMap, message) => {
  expect(await failureOf(TensorFiles.open(shardedModel(weightMap)))).toMatch(message);
});

test("the writer pads its header and aligns every tensor", async () => {
  const path = join(dataFolder(), "out.safetensors");
  const tensors = [
    { name: "flag", dtype: "U8", shape: [1], bytes: () => Uint8Array.of(9) },
    { name: "é", dtype: "F32", shape: [1, 2], bytes: async () => bytesOf(Float32Array.of(1, 2)) },
  ];
  await writeSafetensors(path, tensors, { format: "pt" });
  const file = readFileSync(path);
  const dataStart = 8 + Number(file.readBigUInt64LE());
  expect(dataStart % 8).toBe(0);
  expect(JSON.parse(file.subarray(8, dataStart))).toEqual({
    __metadata__: { format: "pt" },
    é: entry("F32", [1, 2], 0, 8),
    flag: entry("U8", [1], 8, 9),
  });
  expect(file.subarray(dataStart).toString("hex")).toBe("0000803f0000004009");
});

test("a tensor of the wrong length leaves no file", async () => {
  const folder = dataFolder();
  const tensors = [{ name: "a", dtype: "F32", shape: [2], bytes: () => new Uint8Array(4) }];
  await expect(writeSafetensors(join(folder, "out"), tensors, {})).rejects.toThrow(/4 bytes, but its shape needs 8/);
  expect(readdirSync(folder)).toEqual([]);
});
