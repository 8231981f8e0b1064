import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exists, readJsonObject, readTextFile, writeAtomically, writeJson } from "../../src/formats/files.js";
import { failureOf } from "./setup.js";
import { dataFolder } from "../support/data-files.js";

function fileWith(content) {
  const path = join(dataFolder(), "config.json");
  writeFileSync(path, content);
  return path;
}

test("text, bytes and streams are written, into folders that do not exist yet", async () => {
  const path = join(dataFolder(), "a", "b", "file");
  async function* stream() {
    yield Uint8Array.of(0xc3);
    yield Uint8Array.of(0xa9);
  }
  for (const content of ["é", Uint8Array.of(0xc3, 0xa9), stream()]) {
    await writeAtomically(path, content);
    expect(readFileSync(path, "utf8")).toBe("é");
  }
  await writeJson(path, { a: 1 });
  expect(readFileSync(path, "utf8")).toBe('{\n  "a": 1\n}\n');
});

test("a disk that fills up mid-write is named, and leaves the old file and nothing else", async () => {
  const path = fileWith("old");
  async function* fillsTheDisk() {
    yield Uint8Array.of(1);
    throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
  }
  expect(await failureOf(writeAtomically(path, fillsTheDisk()))).toMatch(/^RunError: .*config.json: the disk is full/);
  expect(readFileSync(path, "utf8")).toBe("old");
  expect(readdirSync(join(path, ".."))).toEqual(["config.json"]);
});

test("paths of the wrong kind are input errors", async () => {
  const file = fileWith("");
  expect(await failureOf(writeAtomically(join(file, "x"), ""))).toMatch(/^InputError: .*is a file, not a folder/);
  expect(await failureOf(readTextFile(dataFolder()))).toMatch(/^InputError: .*is a folder/);
  expect(await failureOf(readTextFile(`${file}x`))).toMatch(/^InputError: .*no such file/);
  expect([await exists(file), await exists(`${file}x`), await exists(join(file, "x"))]).toEqual([true, false, false]);
});

test("JSON may have a byte-order mark and Python's non-finite numbers", async () => {
  const path = fileWith('\uFEFF{"limit": [-Infinity, Infinity], "x": NaN, "NaN": "a \\" NaN"}');
  expect(await readJsonObject(path)).toEqual({ limit: [-Infinity, Infinity], x: NaN, NaN: 'a " NaN' });
});

test.each([
  ['{\n"a": 1,\n}', /config.json, line 3: not valid JSON/],
  ["", /config.json: not valid JSON/],
  ["[1]", /expected a JSON object/],
  ["version https://git-lfs.github.com/spec/v1\n", /Git LFS pointer/],
])("%j is refused as a JSON object", async (content, message) => {
  expect(await failureOf(readJsonObject(fileWith(content)))).toMatch(message);
});

test("a JSON file that is nested too deeply or is too large is refused before it is parsed", async () => {
  const path = fileWith(`{"a": ${"[".repeat(100_000)}${"]".repeat(100_000)}}`);
  expect(await failureOf(readJsonObject(path))).toMatch(/nest deeper than the limit of 256/);
  await truncate(path, 300_000_000);
  expect(await failureOf(readJsonObject(path))).toMatch(/larger than the limit of 256,000,000 bytes/);
});
