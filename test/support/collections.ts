// Small inputs for each collect command, and their results in a form that can be compared.
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { collectShotBeams, trainSelector } from "../../src/index.js";
import { dataFile, dataFolder, jsonLines } from "./data-files.js";
import { SMALL, sums } from "./latent.js";

export const latentTask = (rows = sums(5)) => ({
  ...SMALL,
  branching: "2,1,2",
  data: dataFile("sums.jsonl", jsonLines(rows)),
});

export function responsesTask(count = 5) {
  const rows = Array.from({ length: count }, (_, n) => ({
    content: `Say ${n}.`,
    ...(n % 2 && { teacher_response: "Yes" }),
  }));
  const models = { student: "test/fixtures/models/llama", teacher: "test/fixtures/models/qwen3" };
  const sampling = { samples: 2, temperatures: [0.5, 1], maxNewTokens: 4, holdOut: 0.4 };
  return { data: dataFile("prompts.jsonl", jsonLines(rows)), ...models, ...sampling, threads: 1 };
}

export function shotTask({ pictured = false } = {}) {
  const images = ["wide.png", "tall.jpg", "grey.png"];
  const rows = Array.from({ length: 6 }, (_, n) => ({
    ...{ question: `Is it ${n}?`, answer: ["sea", "sky", "fog"][n % 3] },
    ...(pictured && { image: images[n % 3] }),
  }));
  return {
    data: dataFile("items.jsonl", jsonLines(rows)),
    ...(pictured && { images: resolve("test/fixtures/images") }),
    model: `test/fixtures/models/${pictured ? "smolvlm" : "llama"}`,
    ...{ sampleNum: 4, poolSize: 3, beamWidth: 1, maxNewTokens: 2, numBeams: 1, encoder: "hashing", threads: 1 },
  };
}

/** A folder with the beam data and the selector that `collect shots` starts from. */
export async function withSelector(task) {
  const out = dataFolder();
  const { file } = await collectShotBeams({ ...task, out });
  const { data, encoder, threads } = task;
  await trainSelector({ data, encoder, threads, beamData: file, out: join(out, "model_cpk/v2"), width: 8, epochs: 1 });
  return out;
}

export const textOf = (...path) => readFileSync(join(...path), "utf8");
export const setsIn = (folder) => ["train.jsonl", "test.jsonl"].map((name) => textOf(folder, name));
export const timeless = (file) => textOf(file).replace(/"created_at":"[^"]*"/, "");

/** The bytes of every file below `folder`, as one text. */
export function everythingIn(folder) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join("\n");
}

export function listening() {
  const messages = [];
  return { said: () => messages.join("\n"), onProgress: ({ message }) => message && messages.push(message) };
}
