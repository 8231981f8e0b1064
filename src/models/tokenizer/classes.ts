// transformers 5 does not take tokenizer.json as it is. Most tokenizer classes keep its vocabulary, merges and
// post-processor, and build the rest themselves. A checkpoint scores the same there and here only if we do likewise.
import { isObject } from "../../formats/files.js";
import type { Definition, Role, TokenizerConfig, TokenizerFiles } from "./files.js";

export interface TokenizerClass {
  name: string;
  defaults: Partial<Record<Role, string | null>>;
  /** The parts of tokenizer.json that the class replaces. */
  rebuild?: (published: Definition, config: TokenizerConfig) => Pick<Definition, "model"> & Partial<Definition>;
  /** The special tokens around one text and around two, for a class that replaces the post-processor. */
  frame?: (start: Marker, separator: Marker, config: TokenizerConfig) => object;
  /** It gives `token_type_ids`, unless its config says otherwise. */
  hasTokenTypes?: boolean;
}

type Marker = [token: string, id: number];

const END_OF_TEXT = "<|endoftext|>";
const QWEN_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

function bpe({ model }: Definition, options = {}): Definition["model"] {
  return { type: "BPE", vocab: model.vocab, merges: model.merges, ...options };
}

function byteLevel(config: TokenizerConfig, splitsWords: boolean): { type: string; [option: string]: unknown } {
  const add_prefix_space = config.add_prefix_space ?? false;
  return { type: "ByteLevel", add_prefix_space, trim_offsets: true, use_regex: splitsWords };
}

const AS_PUBLISHED: TokenizerClass = { name: "PreTrainedTokenizerFast", defaults: {} };

const GPT2: TokenizerClass = {
  name: "GPT2Tokenizer",
  defaults: { bos_token: END_OF_TEXT, eos_token: END_OF_TEXT, unk_token: END_OF_TEXT, pad_token: null },
  rebuild: (published, config) => ({
    model: bpe(published),
    normalizer: null,
    pre_tokenizer: byteLevel(config, true),
    decoder: byteLevel(config, true),
  }),
};

const QWEN2: TokenizerClass = {
  name: "Qwen2Tokenizer",
  defaults: { eos_token: END_OF_TEXT, unk_token: END_OF_TEXT, pad_token: END_OF_TEXT },
  rebuild: (published, config) => ({
    model: bpe(published),
    normalizer: { type: "NFC" },
    pre_tokenizer: {
      type: "Sequence",
      pretokenizers: [
        { type: "Split", pattern: { Regex: QWEN_WORDS }, behavior: "Isolated", invert: false },
        byteLevel(config, false),
      ],
    },
    decoder: byteLevel(config, true),
  }),
};

const PIECE_DECODERS = [
  { type: "Replace", pattern: { String: "▁" }, content: " " },
  { type: "ByteFallback" },
  { type: "Fuse" },
];

/** The SentencePiece vocabularies of Llama 1 and 2. */
const LLAMA: TokenizerClass = {
  name: "LlamaTokenizer",
  defaults: { bos_token: "<s>", eos_token: "</s>", unk_token: "<unk>" },
  rebuild: (published, config) => {
    const addsSpace = config.add_prefix_space ?? true;
    const whenAdded = config.legacy ? "always" : "first";
    return {
      model: bpe(published, { fuse_unk: true, byte_fallback: true }),
      normalizer: null,
      pre_tokenizer: {
        type: "Metaspace",
        replacement: "▁",
        prepend_scheme: addsSpace ? whenAdded : "never",
        split: false,
      },
      decoder: {
        type: "Sequence",
        decoders: [...PIECE_DECODERS, ...(addsSpace ? [{ type: "Strip", content: " ", start: 1, stop: 0 }] : [])],
      },
    };
  },
};

const GEMMA: TokenizerClass = {
  name: "GemmaTokenizer",
  defaults: { bos_token: "<bos>", eos_token: "<eos>", unk_token: "<unk>", pad_token: "<pad>", mask_token: "<mask>" },
  rebuild: (published, config) => ({
    model: bpe(published, { fuse_unk: true, byte_fallback: true, unk_token: config.unk_token?.content ?? "<unk>" }),
    normalizer: { type: "Replace", pattern: { String: " " }, content: "▁" },
    pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithPrevious", invert: false },
    decoder: { type: "Sequence", decoders: PIECE_DECODERS },
  }),
};

const BERT: TokenizerClass = {
  name: "BertTokenizer",
  defaults: { unk_token: "[UNK]", sep_token: "[SEP]", pad_token: "[PAD]", cls_token: "[CLS]", mask_token: "[MASK]" },
  rebuild: ({ model }, config) => ({
    model: {
      type: "WordPiece",
      vocab: model.vocab,
      unk_token: config.unk_token?.content ?? "[UNK]",
      continuing_subword_prefix: "##",
      max_input_chars_per_word: 100,
    },
    normalizer: {
      type: "BertNormalizer",
      clean_text: true,
      handle_chinese_chars: config.tokenize_chinese_chars ?? true,
      strip_accents: config.strip_accents ?? null,
      lowercase: config.do_lower_case ?? true,
    },
    pre_tokenizer: { type: "BertPreTokenizer" },
    decoder: { type: "WordPiece", prefix: "##", cleanup: true },
  }),
  frame: (cls, sep) => ({ type: "BertProcessing", cls, sep }),
  hasTokenTypes: true,
};

const ROBERTA: TokenizerClass = {
  name: "RobertaTokenizer",
  defaults: {
    ...{ bos_token: "<s>", eos_token: "</s>", cls_token: "<s>", sep_token: "</s>" },
    ...{ unk_token: "<unk>", pad_token: "<pad>", mask_token: "<mask>" },
  },
  rebuild: GPT2.rebuild,
  frame: (cls, sep, config) => ({
    type: "RobertaProcessing",
    cls,
    sep,
    trim_offsets: config.trim_offsets ?? true,
    add_prefix_space: config.add_prefix_space ?? false,
  }),
};

/** Of a normaliser, only SentencePiece's table of characters is kept. */
function precompiled(normalizer: unknown): unknown {
  if (!isObject(normalizer)) return null;
  return [normalizer, normalizer.normalizers].flat().find((one) => isObject(one) && one.type === "Precompiled") ?? null;
}

const XLM_ROBERTA: TokenizerClass = {
  name: "XLMRobertaTokenizer",
  defaults: ROBERTA.defaults,
  rebuild: ({ model, normalizer }, config) => {
    const prepend_scheme = (config.add_prefix_space ?? true) ? "always" : "never";
    const spaces = { type: "Metaspace", replacement: "▁", prepend_scheme, split: true };
    return {
      model: { type: "Unigram", vocab: model.vocab, unk_id: 3, byte_fallback: false },
      normalizer: precompiled(normalizer),
      pre_tokenizer: { type: "Sequence", pretokenizers: [{ type: "WhitespaceSplit" }, spaces] },
      decoder: spaces,
    };
  },
  frame: (cls, sep) => ({ type: "RobertaProcessing", cls, sep, trim_offsets: false, add_prefix_space: false }),
};

const BY_MODEL_TYPE = new Map([
  ["bert", BERT],
  ["roberta", ROBERTA],
  ["xlm-roberta", XLM_ROBERTA],
  ["gpt2", GPT2],
  ["qwen2", QWEN2],
  ["qwen3", QWEN2],
  ["gemma2", GEMMA],
  ["gemma3", GEMMA],
  ["gemma3_text", GEMMA],
]);

/** The class that AutoTokenizer picks. With one that is not known here, tokenizer.json is used as it is. */
export function chooseClass({ config, modelConfig, definition }: TokenizerFiles): TokenizerClass {
  // Published Qwen2, ModernBERT and Mistral models name the wrong class so often that transformers does not ask.
  if (modelConfig.model_type === "qwen2") return QWEN2;
  if (["modernbert", "mistral", "ministral"].includes(modelConfig.model_type ?? "")) return AS_PUBLISHED;
  const name = (config.tokenizer_class ?? modelConfig.tokenizer_class)?.replace(/Fast$/, "");
  if (name === undefined) return BY_MODEL_TYPE.get(modelConfig.model_type ?? "") ?? AS_PUBLISHED;
  // Llama's class would drop every space from a byte-level vocabulary. transformers exempts such models by name.
  if (name === LLAMA.name && definition.decoder?.type === "ByteLevel") return AS_PUBLISHED;
  return [GPT2, QWEN2, LLAMA, GEMMA, BERT, ROBERTA, XLM_ROBERTA].find((known) => known.name === name) ?? AS_PUBLISHED;
}
