import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { InputError } from "../../src/base/errors.js";

/** A folder that is removed when the test ends. */
export function dataFolder() {
  const folder = mkdtempSync(join(tmpdir(), "rewardtree-data-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function dataFile(name, content) {
  const path = join(dataFolder(), name);
  writeFileSync(path, content);
  return path;
}

export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

/** The message of the InputError that `promise` must reject with. */
export async function refusal(promise) {
  const error = await promise.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  return error.message;
}
