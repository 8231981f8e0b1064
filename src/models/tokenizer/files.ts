import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { exists, isObject, readJsonObject, readTextFile } from "../../formats/files.js";

const AddedToken = z.object({
  content: z.string(),
  single_word: z.boolean().default(false),
  lstrip: z.boolean().default(false),
  rstrip: z.boolean().default(false),
  normalized: z.boolean().optional(),
  special: z.boolean().default(false),
});
export type AddedToken = z.output<typeof AddedToken>;

export const addedToken = (content: string): AddedToken => AddedToken.parse({ content });

const Token = z.union([z.string().transform(addedToken), AddedToken]);
const Tokens = z.union([z.array(Token), z.record(z.string(), Token).transform((named) => Object.values(named))]);

/** Null means "none", while an absent role takes the default of the tokenizer's class. */
const Roles = z.object({
  bos_token: Token.nullish(),
  eos_token: Token.nullish(),
  unk_token: Token.nullish(),
  sep_token: Token.nullish(),
  pad_token: Token.nullish(),
  cls_token: Token.nullish(),
  mask_token: Token.nullish(),
});
export type Role = keyof z.output<typeof Roles>;
export const ROLES = Roles.keyof().options;

const SpecialTokensMap = Roles.extend({
  additional_special_tokens: Tokens.nullish(),
  extra_special_tokens: Tokens.nullish(),
});

const TokenizerConfig = SpecialTokensMap.extend({
  tokenizer_class: z.string().nullish(),
  added_tokens_decoder: z.record(z.string().regex(/^\d+$/), AddedToken).optional(),
  add_prefix_space: z.boolean().nullish(),
  add_bos_token: z.boolean().nullish(),
  add_eos_token: z.boolean().nullish(),
  trim_offsets: z.boolean().nullish(),
  do_lower_case: z.boolean().nullish(),
  tokenize_chinese_chars: z.boolean().nullish(),
  strip_accents: z.boolean().nullish(),
  model_input_names: z.array(z.string()).nullish(),
  legacy: z.boolean().nullish(),
  split_special_tokens: z.literal(false, "true is not supported").nullish(),
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
});
export type TokenizerConfig = z.output<typeof TokenizerConfig>;

/** The content of tokenizer.json. The native library checks the parts that are only passed on to it. */
const Definition = z.looseObject({
  model: z.looseObject({
    vocab: z.custom<Record<string, number> | [string, number][]>(
      (vocab) => isObject(vocab) || (Array.isArray(vocab) && vocab.every(Array.isArray)),
      "expected a vocabulary",
    ),
  }),
  added_tokens: z.array(AddedToken.extend({ id: z.int() })).default([]),
  decoder: z.looseObject({ type: z.string() }).nullish(),
  padding: z.looseObject({ pad_token: z.string() }).nullish(),
});
export type Definition = z.output<typeof Definition>;

const ModelConfig = z.object({ model_type: z.string().optional(), tokenizer_class: z.string().nullish() });
const TokenIds = z.record(z.string(), z.int());

/** What a model's folder says about its tokenizer, checked but not yet interpreted. */
export interface TokenizerFiles {
  folder: string;
  definition: Definition;
  /** True when the definition holds only what vocab.json and merges.txt, or vocab.txt, give. */
  isBare: boolean;
  config: TokenizerConfig;
  /** tokenizer_config.json with every key as it was written. */
  rawConfig: Record<string, unknown>;
  modelConfig: z.output<typeof ModelConfig>;
  /** From added_tokens.json, which older tokenizers have. */
  legacyTokenIds: Record<string, number>;
  template?: { source: string; file: string };
}

export const MEND_OR_FETCH = "Mend the tokenizer's files, or fetch them again.";

function check<T>(schema: z.ZodType<T>, value: unknown, file: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw new InputError(`cannot use "${path.join(".")}": ${message}`, MEND_OR_FETCH, { file });
}

async function readIfPresent(file: string): Promise<Record<string, unknown>> {
  return (await exists(file)) ? readJsonObject(file) : {};
}

async function readChecked<T>(schema: z.ZodType<T>, file: string): Promise<T> {
  return check(schema, await readIfPresent(file), file);
}

async function readBareDefinition(folder: string): Promise<Definition> {
  const [vocabFile, mergesFile] = [join(folder, "vocab.json"), join(folder, "merges.txt")];
  if (!(await exists(vocabFile)) && (await exists(join(folder, "vocab.txt")))) {
    const pieces = (await readTextFile(join(folder, "vocab.txt"))).trimEnd().split(/\r\n?|\n/);
    const vocab = Object.fromEntries(pieces.map((piece, id) => [piece.trimEnd(), id]));
    return { version: "1.0", added_tokens: [], model: { type: "WordPiece", vocab } };
  }
  if (!(await exists(vocabFile)) || !(await exists(mergesFile))) {
    const remedy = (await exists(join(folder, "tokenizer.model")))
      ? "Convert its tokenizer.model in Python: AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)."
      : "Copy the tokenizer's files from the base model into this folder.";
    throw new InputError("no tokenizer.json here, nor vocab.json with merges.txt", remedy, { file: folder });
  }
  const lines = (await readTextFile(mergesFile)).split(/\r?\n/);
  const merges = lines.filter((line) => line !== "" && !line.startsWith("#version"));
  return { version: "1.0", added_tokens: [], model: { vocab: await readJsonObject(vocabFile), merges } } as Definition;
}

async function readTemplate(folder: string, config: TokenizerConfig): Promise<TokenizerFiles["template"]> {
  const ownFile = join(folder, "chat_template.jinja");
  const file = (await exists(ownFile)) ? ownFile : join(folder, "tokenizer_config.json");
  const found = file === ownFile ? await readTextFile(file) : config.chat_template;
  if (!Array.isArray(found)) return found ? { source: found, file } : undefined;
  const source = found.find(({ name }) => name === "default")?.template;
  if (source !== undefined) return { source, file };
  throw new InputError('no chat template is named "default"', "Save the one to use as chat_template.jinja.", { file });
}

export async function readTokenizerFiles(folder: string): Promise<TokenizerFiles> {
  const definitionFile = join(folder, "tokenizer.json");
  const isBare = !(await exists(definitionFile));
  const definition = isBare ? await readBareDefinition(folder) : await readChecked(Definition, definitionFile);

  const configFile = join(folder, "tokenizer_config.json");
  const rawConfig = await readIfPresent(configFile);
  const config = check(TokenizerConfig, rawConfig, configFile);
  config.extra_special_tokens ??= config.additional_special_tokens;
  // transformers reads the two older files only when the config does not list the added tokens.
  const isOld = config.added_tokens_decoder === undefined;
  if (isOld) Object.assign(config, await readChecked(SpecialTokensMap, join(folder, "special_tokens_map.json")));
  const legacyTokenIds = isOld ? await readChecked(TokenIds, join(folder, "added_tokens.json")) : {};

  const modelConfig = await readChecked(ModelConfig, join(folder, "config.json"));
  const template = await readTemplate(folder, config);
  return { folder, definition, isBare, config, rawConfig, modelConfig, legacyTokenIds, template };
}
