import { join } from "node:path";
import { collectLatent, readCollection } from "../../src/index.js";
import { dataFile, dataFolder, jsonLines } from "./data-files.js";

/** Short, since the small models' tokenizers spend a token on nearly every letter. */
export const sums = (count) => Array.from({ length: count }, (_, i) => ({ question: `${i}+1?`, gold: `${i + 1}` }));

export const SMALL = { model: "test/fixtures/models/llama", latentSteps: 2, maxNewTokens: 6, threads: 1 };

export async function questionsIn(folder) {
  const questions = [];
  for await (const question of readCollection(folder)) questions.push(question);
  return questions;
}

/** Collects on a small random model, and reads the result back. */
export async function collect({ rows = sums(1), ...options } = {}) {
  const said = [];
  const result = await collectLatent({
    ...SMALL,
    data: dataFile("questions.jsonl", jsonLines(rows)),
    out: join(dataFolder(), "trees"),
    onProgress: ({ message }) => message && said.push(message),
    ...options,
  });
  const questions = await questionsIn(result.out);
  return { result, questions, nodes: questions[0].nodes, said: said.join("\n") };
}
