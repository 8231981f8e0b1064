import { join } from "node:path";
import { range, sum } from "../../src/base/numbers.js";
import { collectSteps } from "../../src/index.js";
import { dataFile, dataFolder, jsonLines } from "./data-files.js";
import { sums } from "./latent.js";
import { choice, mockServer } from "./mock-server.js";

export const TINY = "test/fixtures/models/llama";

/** TRL's rows, in which a step is bad from the first "no" on. */
export const stepRows = (count, first = 0) =>
  range(count, first).flatMap((i) =>
    [
      ["yes", "yes"],
      ["yes", "no"],
      ["no", "no", "no"],
    ].map((completions) => ({ prompt: `${i}?`, completions, labels: completions.map((step) => step === "yes") })),
  );
export const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));

/** Like vLLM, it goes on with a reply only if both fields say so. Its first step decides whether it can end right. */
export function solver({ body: { messages, seed, continue_final_message: goesOn, add_generation_prompt: opens } }) {
  const gold = Number(/(\d+)\+1\?/.exec(messages[1]?.content)?.[1]) + 1;
  const begun = goesOn && opens === false ? messages.at(-1).content : "";
  const first = begun || (seed % 2 ? "Add." : "Guess.");
  const text = `${first} So ${first === "Add." ? gold : gold + 1}.`;
  // ChatML puts three tokens before a turn and two after it. Each character is one more.
  const turns = sum(messages.map(({ content }) => content.length + 5));
  return { choices: [choice(text.slice(begun.length))], usage: { prompt_tokens: turns + (begun ? -2 : 3) } };
}

/** Collects from `solver`. */
export async function servedSteps({ count = 3, ...options } = {}) {
  const server = await mockServer(solver);
  const task = { endpoint: server.url, data: rowsFile(sums(count)), samples: 6, rollouts: 2, ...options };
  return { server, task, result: await collectSteps({ out: join(dataFolder(), "steps"), ...task }) };
}

/** A random model writes a line break only when it draws nearly at random. */
export function localSteps(count) {
  const sampling = { samples: 8, rollouts: 2, maxNewTokens: 60, temperature: 100, topP: 1 };
  return { model: TINY, data: rowsFile(sums(count)), ...sampling };
}
