import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { withJson } from "./model-folders.js";

const pagesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

export const PAGES = ["README.md", "CHANGELOG.md", ...pagesIn("docs"), ...pagesIn("examples")];

export const textOf = (page) => readFileSync(page, "utf8");

/** The shell blocks that follow a comment `<!-- tested: OUTPUT OUTPUT -->`, with the files that they must leave. */
export function testedBlocks(page) {
  const blocks = textOf(page).matchAll(/<!-- tested: (.+) -->\s+```sh\n([^]*?)```/g);
  return [...blocks].map(([, outputs, script]) => ({ outputs: outputs.split(" "), script }));
}

/** With so small a vocabulary, the agents' prompts around a word problem pass the fixture's 512 positions. */
export const longLlama = () => withJson("test/fixtures/models/llama", "config.json", { max_position_embeddings: 2048 });
