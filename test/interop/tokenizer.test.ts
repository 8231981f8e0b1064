import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { resolveModel } from "../../src/formats/hub/index.js";
import { Tokenizer } from "../../src/models/tokenizer/tokenizer.js";
import {
  assistant,
  edited,
  FAMILIES,
  fixture,
  folderWith,
  sentencePiece,
  system,
  user,
  withConfig,
  withoutDefinition,
  withTemplate,
} from "../models/tokenizer-folders.js";
import { python } from "../support/python.js";

const FRAGMENTS = [
  ...["", " ", "   ", "\n", "\n\n", "\r\n", "\t", "\u00A0", "\u3000", "\x85", "\x1C", "\0", "\uFEFF"],
  ...["7", "12345", "3.14", "x²", "٣٤", "½", "In  2024,\n\n1. one\n  2. two", "the sea", "don't", "I'LL", " , ."],
  ...["😀", "👩‍👩‍👧", "海は青い。", "바다", "é", "e\u0301", "def f():\n    return  1\n", "▁"],
  ...["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|im_", "<s>", "</s>", "<think>", "<new>", "<pad>"],
  ...["<bos>", "<end_of_turn>", "<mask>", "[INST]"],
];
const mixtures = fc.string({ unit: fc.constantFrom(...FRAGMENTS), minLength: 2, maxLength: 8 });
const texts = [...FRAGMENTS, ...fc.sample(mixtures, { seed: 1, numRuns: 300 })];
const chats = [
  [system("Be brief."), user("Hi"), assistant("Hello"), user("2 + 2?")],
  ...texts.slice(0, 100).map((text) => [user(text), assistant(text)]),
];

const published = async (name) => (await resolveModel(name, { weights: false })).path;
const STRIPPING = String.raw`{% for m in messages %}{{ m.content.lstrip('\n') }}|{{ m['content'].split('7')[-1].rstrip(' \n').strip('😀') }}|{{ m.content.strip() + m.content | trim }}{% endfor %}`;

const SOURCES = {
  "published SmolLM2": () => published("HuggingFaceTB/SmolLM2-135M-Instruct"),
  "published GPT-2": () => published("openai-community/gpt2"),
  ...Object.fromEntries(FAMILIES.map((family) => [`the ${family} fixture`, () => fixture(`models/${family}`)])),
  SentencePiece: () => sentencePiece(),
  "SentencePiece in legacy mode": () => sentencePiece({ legacy: true, add_bos_token: false, add_eos_token: true }),
  "SentencePiece without a prefix space": () => sentencePiece({ add_prefix_space: false }),
  "vocab.json and merges.txt": () => withoutDefinition({ add_bos_token: true, add_eos_token: true }),
  "add_bos_token beside tokenizer.json": () => withConfig("gpt2", { add_bos_token: true, add_prefix_space: true }),
  "Qwen2 under the wrong class": () => withConfig("qwen2", { tokenizer_class: "LlamaTokenizerFast" }),
  "Gemma with no class": () => withConfig("gemma3", { tokenizer_class: undefined }),
  "Gemma with an image token": () => withConfig("gemma3", { extra_special_tokens: { image_token: "<new>" } }),
  "Llama with no class": () => withConfig("llama", { tokenizer_class: undefined }),
  "tokens that only the config has": () =>
    withConfig("llama3", {
      added_tokens_decoder: { 304: { content: "<new>", lstrip: true, rstrip: true } },
      pad_token: "<pad>",
      additional_special_tokens: ["<s>"],
    }),
  "the older token files": () =>
    edited("gpt2", (files) => {
      files["added_tokens.json"] = { "<new>": 304, "<pad>": 305, "<s>": 306 };
      files["special_tokens_map.json"] = { pad_token: { content: "<pad>" }, additional_special_tokens: ["<s>"] };
    }),
  "a template that strips": () => withTemplate(STRIPPING),
};

/** The same report as tokenize_texts.py gives. */
async function report(tokenizer) {
  const encodeAll = (addSpecialTokens) =>
    Promise.all(texts.map(async (text) => [...(await tokenizer.encode(text, { addSpecialTokens }))]));
  const ids = await encodeAll(true);
  const decodeAll = (skipSpecialTokens) => Promise.all(ids.map((one) => tokenizer.decode(one, { skipSpecialTokens })));
  return {
    size: tokenizer.size,
    roles: [tokenizer.bosId, tokenizer.eosId, tokenizer.padId].map((id) => id ?? null),
    ids,
    bare_ids: await encodeAll(false),
    decoded: await decodeAll(true),
    decoded_whole: await decodeAll(false),
    chats: (tokenizer.hasTemplate ? chats : []).flatMap((chat) => [
      tokenizer.renderChat(chat, { addGenerationPrompt: false, think: false, keepMarkers: true }),
      tokenizer.renderChat(chat, { addGenerationPrompt: true, think: false, keepMarkers: true }),
      tokenizer.renderChat(chat, { addGenerationPrompt: true, think: true, keepMarkers: true }),
    ]),
  };
}

const cases = {};
const savedWithDate = folderWith();
let reference;

// One Python process serves every case, because importing transformers takes longer than all the rest.
beforeAll(async () => {
  for (const [name, makeFolder] of Object.entries(SOURCES)) {
    const [source, saved] = [await makeFolder(), folderWith()];
    const tokenizer = await Tokenizer.load(source);
    await tokenizer.saveTo(saved, tokenizer.padId ?? tokenizer.eosId);
    cases[name] = { source, saved, tokenizer };
  }
  await (await Tokenizer.load(withTemplate("\nDate: {{ strftime_now('%d %b %Y') }}"))).saveTo(savedWithDate);
  const folders = [savedWithDate, ...Object.values(cases).flatMap(({ source, saved }) => [source, saved])];
  const request = join(folderWith({ "request.json": { folders, texts, chats } }), "request.json");
  reference = await python("tokenize_texts.py", request);
});

describe.each(Object.keys(SOURCES))("%s", (name) => {
  test("ids, decoded text and chats equal transformers'", async () => {
    const ours = await report(cases[name].tokenizer);
    // Gemma 2's template refuses the first chat's system message, which is written into the user's turn here.
    if (name.includes("gemma2")) ours.chats.fill(null, 0, 3);
    expect(ours).toEqual(reference[cases[name].source]);
  });

  test("transformers reads our saved copy as it reads the source, with a pad token", () => {
    const original = reference[cases[name].source];
    const [bos, eos, pad] = original.roles;
    expect(reference[cases[name].saved]).toEqual({ ...original, roles: [bos, eos, pad ?? eos] });
  });
});

test("a saved template prints our fixed date in transformers", () => {
  expect(reference[savedWithDate].chats[0]).toBe("\nDate: 26 Jul 2024");
});
