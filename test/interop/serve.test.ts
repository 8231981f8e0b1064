import { expect, test } from "vitest";
import { runCli, startCli } from "../support/cli.js";
import { dataFile, jsonLines } from "../support/data-files.js";
import { largestDifference } from "../support/engine.js";
import { python } from "../support/python.js";

const ROWS = ["Why is the sky blue?", "Tea or café? 茶 🍵"].flatMap((prompt) =>
  ["Blue light scatters most.", "No idea.", "Both,\nplease. 😀"].map((response) => ({ prompt, response })),
);

const chatMl = (role, text) => `<|im_start|>${role}\n${text}<|im_end|>\n`;
const llama3 = (role, text) => `<|start_header_id|>${role}<|end_header_id|>\n\n${text}<|eot_id|>`;

// The templates are written out, so that the texts do not come from the code under test.
const MODELS = [
  {
    family: "llama3",
    addsBos: "the template and the tokenizer",
    bos: "<|begin_of_text|>",
    render: ({ prompt, response }) => `<|begin_of_text|>${llama3("user", prompt)}${llama3("assistant", response)}`,
  },
  {
    family: "llama",
    addsBos: "the template alone",
    bos: "<|im_start|>",
    render: ({ prompt, response }) =>
      chatMl("system", "You are helpful.") + chatMl("user", prompt) + chatMl("assistant", response),
  },
  {
    family: "qwen3",
    addsBos: "neither",
    bos: null,
    render: ({ prompt, response }) =>
      chatMl("user", prompt) + chatMl("assistant", `<think>\n\n</think>\n\n${response}`),
  },
];

test.each(MODELS)("OpenRLHF's and verl's requests get what score prints, with BOS from $addsBos", async (model) => {
  const flags = ["--model", `test/fixtures/adapters/${model.family}`, "--precision", "f32", "--threads", 1];
  const printed = await runCli(["score", ...flags, "--data", dataFile("rows.jsonl", jsonLines(ROWS))]);
  const expected = printed.stdout.trim().split("\n").map(Number);
  expect(new Set(expected).size).toBe(ROWS.length);

  const { child } = startCli(["serve", ...flags, "--port", 0]);
  const [url] = /http\S+/.exec(await new Promise((resolve) => child.stdout.once("data", resolve)));
  const texts = dataFile("texts.json", JSON.stringify({ texts: ROWS.map(model.render), bos: model.bos }));
  const { scores, oversized } = await python("reward_clients.py", url, texts);
  for (const client of ["openrlhf", "openrlhf_batch", "verl", "older_verl"])
    expect(largestDifference(scores[client], expected), client).toBeLessThan(1e-3);
  expect(oversized).toBe(413);
});
