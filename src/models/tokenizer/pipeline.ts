import { InputError } from "../../base/errors.js";
import { chooseClass, type TokenizerClass } from "./classes.js";
import {
  type AddedToken,
  addedToken,
  type Definition,
  MEND_OR_FETCH,
  type Role,
  ROLES,
  type TokenizerFiles,
} from "./files.js";

type RoleTokens = Partial<Record<Role, string>>;

/** A tokenizer as transformers would run it, with nothing left to defaults or to the model's config. */
interface Pipeline {
  definition: Definition;
  roles: RoleTokens;
  hasTokenTypes: boolean;
  /** A tokenizer_config.json that describes it in any folder, even one without config.json. */
  config: Record<string, unknown>;
}

function tokensByRole({ config, definition }: TokenizerFiles, kind: TokenizerClass): [Role, AddedToken][] {
  const defaults = { pad_token: definition.padding?.pad_token, ...kind.defaults };
  return ROLES.flatMap((role): [Role, AddedToken][] => {
    const fallback = defaults[role];
    const token = config[role] === undefined && fallback ? addedToken(fallback) : config[role];
    return token?.content ? [[role, token]] : [];
  });
}

/** In the order of their ids. Where two files describe one id, the later source wins. */
function listedTokens({ config, definition, legacyTokenIds }: TokenizerFiles, kind: TokenizerClass): AddedToken[] {
  const byId = new Map<number, AddedToken>();
  for (const [content, id] of Object.entries(legacyTokenIds)) {
    const special = config.extra_special_tokens?.some((token) => token.content === content) ?? false;
    byId.set(id, { ...addedToken(content), special });
  }
  if (!kind.rebuild || !config.added_tokens_decoder) {
    for (const token of definition.added_tokens) byId.set(token.id, token);
  }
  for (const [id, token] of Object.entries(config.added_tokens_decoder ?? {})) byId.set(Number(id), token);
  return [...byId].sort(([a], [b]) => a - b).map(([, token]) => token);
}

/** A token keeps its id in the vocabulary, or else takes the next free one, whatever id the files give it. */
function numberTokens(tokens: AddedToken[], { vocab }: Definition["model"]): Definition["added_tokens"] {
  const ids = Array.isArray(vocab) ? Object.fromEntries(vocab.map(([piece], id) => [piece, id])) : vocab;
  const isKnown = ({ content }: AddedToken): boolean => Object.hasOwn(ids, content);
  // Counting a vocabulary takes longer than all else here.
  let nextId = tokens.every(isKnown) ? 0 : Object.keys(vocab).length;
  return tokens.map((token) => ({
    ...token,
    id: isKnown(token) ? ids[token.content]! : nextId++,
    normalized: token.normalized ?? !token.special,
  }));
}

function addedTokens(files: TokenizerFiles, kind: TokenizerClass, named: AddedToken[]): Definition["added_tokens"] {
  const tokens = new Map(listedTokens(files, kind).map((token) => [token.content, token]));
  for (const token of named) tokens.set(token.content, { ...(tokens.get(token.content) ?? token), special: true });
  for (const token of files.config.extra_special_tokens ?? files.config.additional_special_tokens ?? []) {
    if (!tokens.has(token.content)) tokens.set(token.content, { ...token, special: true });
  }
  return numberTokens([...tokens.values()], files.definition.model);
}

/** `add_bos_token` and `add_eos_token` count only where there is no tokenizer.json to hold a post-processor. */
function barePostProcessor({ config }: TokenizerFiles, roles: RoleTokens, tokens: Definition["added_tokens"]): object {
  const before = tokens.filter(({ content }) => config.add_bos_token && content === roles.bos_token);
  const after = tokens.filter(({ content }) => config.add_eos_token && content === roles.eos_token);
  const marker = ({ content }: AddedToken): object => ({ SpecialToken: { id: content, type_id: 0 } });
  const wrap = (id: string): object[] => [
    ...before.map(marker),
    { Sequence: { id, type_id: 0 } },
    ...after.map(marker),
  ];
  return {
    type: "TemplateProcessing",
    single: wrap("A"),
    pair: [...wrap("A"), ...wrap("B")],
    special_tokens: Object.fromEntries(
      [...before, ...after].map(({ content, id }) => [content, { id: content, ids: [id], tokens: [content] }]),
    ),
  };
}

export function buildPipeline(files: TokenizerFiles): Pipeline {
  const kind = chooseClass(files);
  if (files.isBare && !kind.rebuild) {
    throw new InputError(
      "vocab.json and merges.txt, or vocab.txt, do not say how text is split into words",
      'Add tokenizer.json, or set "tokenizer_class" in tokenizer_config.json to the model\'s class, such as GPT2Tokenizer.',
      { file: files.folder },
    );
  }
  const byRole = tokensByRole(files, kind);
  const roles: RoleTokens = Object.fromEntries(byRole.map(([role, token]) => [role, token.content]));
  const { unk_token: unknown } = roles;
  if (kind.name === "BertTokenizer" && unknown && !Object.hasOwn(files.definition.model.vocab, unknown))
    throw new InputError(`the vocabulary lacks the token ${unknown}`, MEND_OR_FETCH, { file: files.folder });
  const named = byRole.map(([, token]) => token);
  const tokens = addedTokens(files, kind, named);

  const [start, separator] = [roles.cls_token, roles.sep_token].map((role) => tokens.find((t) => t.content === role));
  const frame =
    start && separator && kind.frame?.([start.content, start.id], [separator.content, separator.id], files.config);

  const definition: Definition = {
    ...files.definition,
    ...kind.rebuild?.(files.definition, files.config),
    ...(files.isBare && { post_processor: barePostProcessor(files, roles, tokens) }),
    ...(frame && { post_processor: frame }),
    added_tokens: tokens,
    padding: null,
    truncation: null,
  };
  // The template is saved as a file of its own, and the code that `auto_map` names is not saved.
  const { chat_template: _template, auto_map: _code, ...kept } = files.rawConfig;
  const config = {
    ...kept,
    ...Object.fromEntries(Object.keys(kind.defaults).map((role) => [role, null])),
    ...roles,
    tokenizer_class: kind.name,
    added_tokens_decoder: Object.fromEntries(tokens.map(({ id, ...token }) => [id, token])),
  };
  const hasTokenTypes = files.config.model_input_names?.includes("token_type_ids") ?? kind.hasTokenTypes ?? false;
  return { definition, roles, hasTokenTypes, config };
}
