import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, vi } from "vitest";
import { score } from "../../src/commands/reward/score.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";

// Each finished file leaves a receipt in the cache.
beforeEach(() => void vi.stubEnv("XDG_CACHE_HOME", dataFolder()));

export const MODEL = "test/fixtures/classifiers/llama";

export const linesOf = (file) =>
  readFileSync(file, "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Scores `data`, a path or a list of rows, into a new folder. */
export async function scored(data, options = {}, name = "out.jsonl") {
  const [out, said] = [join(dataFolder(), name), []];
  const result = await score({
    data: Array.isArray(data) ? dataFile("rows.jsonl", jsonLines(data)) : data,
    model: MODEL,
    out,
    onProgress: ({ message }) => message && said.push(message),
    ...options,
  });
  return { ...result, said, text: readFileSync(result.out, "utf8") };
}

/** Four responses to each prompt. */
export const manyRows = (count) =>
  Array.from({ length: count }, (_, id) => ({ id, prompt: `Q${id >> 2}?`, response: `It is ${(id * 7) % 101}.` }));
