import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const FAMILIES = ["gpt2", "llama", "llama3", "qwen2", "qwen3", "gemma2", "gemma3", "mistral"];

export const fixture = (path) => fileURLToPath(new URL(`../fixtures/${path}`, import.meta.url));
export const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

const root = mkdtempSync(join(tmpdir(), "rewardtree-tokenizer-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));
let folderCount = 0;

/** A new folder with these files. Objects are written as JSON, and undefined is left out. */
export function folderWith(files = {}) {
  const folder = join(root, String(folderCount++));
  mkdirSync(folder);
  for (const [name, content] of Object.entries(files)) {
    if (content === undefined) continue;
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

/** A fixture's tokenizer, after `edit` has changed its files (by name; JSON is parsed). */
export function edited(family, edit) {
  const source = fixture(`models/${family}`);
  const names = readdirSync(source).filter((name) => /^(config|tokenizer|chat_template)/.test(name));
  const read = (path) => (path.endsWith(".json") ? readJson(path) : readFileSync(path, "utf8"));
  const files = Object.fromEntries(names.map((name) => [name, read(join(source, name))]));
  edit(files);
  return folderWith(files);
}

export const withTemplate = (template) => edited("llama", (files) => (files["chat_template.jinja"] = template));

export const withConfig = (family, config) =>
  edited(family, (files) => Object.assign(files["tokenizer_config.json"], config));

/** The GPT-2 fixture as vocab.json and merges.txt alone. */
export const withoutDefinition = (config = {}) =>
  edited("gpt2", (files) => {
    const { vocab, merges } = files["tokenizer.json"].model;
    files["tokenizer.json"] = undefined;
    files["vocab.json"] = vocab;
    files["merges.txt"] = `#version: 0.2\n${merges.map((pair) => pair.join(" ")).join("\n")}\n`;
    Object.assign(files["tokenizer_config.json"], config);
  });

/** Laid out like Llama 2's: "▁" for a space, bytes for unknown characters, and a normaliser that transformers drops. */
export function sentencePiece(config = {}) {
  const special = ["<unk>", "<s>", "</s>"];
  const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
  const merges = ["▁ t", "h e", "▁t he", "▁ a", "▁ ▁"];
  const pieces = [...special, ...bytes, ..."▁athes", ...merges.map((merge) => merge.replace(" ", ""))];
  const flags = { single_word: false, lstrip: false, rstrip: false, normalized: false, special: true };
  const opened = [{ SpecialToken: { id: "<s>", type_id: 0 } }, { Sequence: { id: "A", type_id: 0 } }];
  return folderWith({
    "config.json": { model_type: "llama" },
    "tokenizer_config.json": { tokenizer_class: "LlamaTokenizer", ...config },
    "tokenizer.json": {
      version: "1.0",
      added_tokens: special.map((content, id) => ({ id, content, ...flags })),
      normalizer: {
        type: "Sequence",
        normalizers: [
          { type: "Prepend", prepend: "▁" },
          { type: "Replace", pattern: { String: " " }, content: "▁" },
        ],
      },
      post_processor: {
        type: "TemplateProcessing",
        single: opened,
        pair: [...opened, { Sequence: { id: "B", type_id: 1 } }],
        special_tokens: { "<s>": { id: "<s>", ids: [1], tokens: ["<s>"] } },
      },
      model: {
        type: "BPE",
        byte_fallback: true,
        vocab: Object.fromEntries(pieces.map((piece, id) => [piece, id])),
        merges,
      },
    },
  });
}

export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });
export const system = (content) => ({ role: "system", content });
