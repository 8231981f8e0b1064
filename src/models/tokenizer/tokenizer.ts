import { createRequire } from "node:module";
import { join } from "node:path";
import type { Tokenizer as NativeTokenizer } from "tokenizers";
import { digest } from "../../base/digest.js";
import { errorMessage, InputError } from "../../base/errors.js";
import { asMessages, type Text } from "../../base/text.js";
import { loadNative } from "../../tensor/native-library.js";
import { writeAtomically, writeJson } from "../../formats/files.js";
import { type ChatOptions, ChatTemplate, type MixedMessage, type ReplyFrame } from "./chat-template.js";
import { ControlTokens, ESCAPE_MARK } from "./control-tokens.js";
import { asPlainText, withSeparator } from "./plain-text.js";
import { type Definition, MEND_OR_FETCH, readTokenizerFiles, type TokenizerFiles } from "./files.js";
import { buildPipeline } from "./pipeline.js";

/** From `start` up to, but not including, `end`. */
export type Span = [start: number, end: number];

/** The special tokens before, between and after the two texts of a pair. */
export type PairFrame = Record<"opening" | "middle" | "closing", number[]>;

const nativeLibrary = (): { Tokenizer: typeof NativeTokenizer } =>
  loadNative("tokenizers", () => createRequire(import.meta.url)("tokenizers") as ReturnType<typeof nativeLibrary>);

/** A model's tokenizer and chat template, giving the ids that transformers' AutoTokenizer gives. */
export class Tokenizer {
  readonly bosId?: number;
  readonly eosId?: number;
  readonly padId?: number;
  readonly sepId?: number;
  readonly eosToken?: string;
  /** The number of tokens, added ones included. A model may have more embeddings than this. */
  readonly size: number;
  readonly hasTemplate: boolean;
  /** It marks the second text of a pair with token type 1. */
  readonly hasTokenTypes: boolean;

  private readonly folder: string;
  private readonly native: NativeTokenizer;
  /** For text with escaped control tokens, which is rare. */
  private unescaping?: NativeTokenizer;
  private frame?: PairFrame;
  private control?: ControlTokens;
  private readonly added: Definition["added_tokens"];
  private readonly template?: ChatTemplate;
  private readonly specialIds: ReadonlySet<number>;
  /** Kept so that saving does not depend on the source folder, which may be a checkpoint that has since been replaced. */
  private readonly saved: { definition: string; config: Record<string, unknown> };

  static async load(folder: string): Promise<Tokenizer> {
    return new Tokenizer(await readTokenizerFiles(folder));
  }

  private constructor(files: TokenizerFiles) {
    const { definition, roles, hasTokenTypes, config } = buildPipeline(files);
    this.folder = files.folder;
    this.added = definition.added_tokens;
    this.saved = { definition: JSON.stringify(definition), config };
    const library = nativeLibrary();
    try {
      this.native = library.Tokenizer.fromString(this.saved.definition);
    } catch (error) {
      // The position refers to our own JSON text, not to the user's file.
      const reason = errorMessage(error).replace(/ at line \d+ column \d+/, "");
      throw new InputError(`cannot build the tokenizer (${reason})`, MEND_OR_FETCH, { file: files.folder });
    }
    const idOf = (token?: string): number | undefined =>
      definition.added_tokens.find(({ content }) => content === token)?.id;
    this.bosId = idOf(roles.bos_token);
    this.eosId = idOf(roles.eos_token);
    this.padId = idOf(roles.pad_token);
    this.sepId = idOf(roles.sep_token);
    this.hasTokenTypes = hasTokenTypes;
    this.eosToken = roles.eos_token;
    this.size = this.native.getVocabSize(true);
    this.specialIds = new Set(definition.added_tokens.filter(({ special }) => special).map(({ id }) => id));
    const wantsParts = ["idefics3", "smolvlm"].includes(files.modelConfig.model_type ?? "");
    this.template = files.template && new ChatTemplate(files.template.source, files.template.file, roles, wantsParts);
    this.hasTemplate = this.template !== undefined;
  }

  /** A lone surrogate is encoded as U+FFFD. */
  async encode(text: string, options: { addSpecialTokens: boolean }): Promise<Int32Array> {
    return new Int32Array((await this.nativeFor(text).encode(text, null, options)).getIds());
  }

  /** Also gives each token's place in the text, in code points. A token that the tokenizer adds has an empty span. */
  async encodeWithSpans(
    text: string,
    options: { addSpecialTokens: boolean },
  ): Promise<{ ids: Int32Array; spans: Span[] }> {
    const encoding = await this.nativeFor(text).encode(text, null, options);
    return { ids: new Int32Array(encoding.getIds()), spans: encoding.getOffsets() as Span[] };
  }

  async pairFrame(): Promise<PairFrame> {
    if (this.frame) return this.frame;
    const sample = await this.native.encode("a", "a", { addSpecialTokens: true });
    const [ids, added] = [sample.getIds(), sample.getSpecialTokensMask()];
    const runs = /^(1+)(0+)(1+)0+(1+)$/.exec(added.join(""));
    if (!runs) {
      const cause = "the tokenizer puts no special tokens before, between and after the two texts of a pair";
      throw new InputError(cause, "Use the tokenizer files that belong to this model.", { file: this.folder });
    }
    const [opening, text, middle, closing] = runs.slice(1).map((run) => run.length) as [number, number, number, number];
    return (this.frame = {
      opening: ids.slice(0, opening),
      middle: ids.slice(opening + text, opening + text + middle),
      closing: ids.slice(-closing),
    });
  }

  /** Ids that have no token, such as a model's spare embeddings, give no text. */
  decode(ids: ArrayLike<number>, { skipSpecialTokens = true }: { skipSpecialTokens?: boolean } = {}): Promise<string> {
    return this.native.decode(Array.from(ids), skipSpecialTokens);
  }

  tokenOf(id: number): string | undefined {
    return this.native.idToToken(id) ?? undefined;
  }

  idOf(token: string): number | undefined {
    return this.native.tokenToId(token) ?? undefined;
  }

  isSpecial(id: number): boolean {
    return this.specialIds.has(id);
  }

  /** Marks the control tokens in `value`, so that `encode` reads them as the characters that they are written in. */
  escape<Value>(value: Value): Value {
    return this.controlTokens.escape(value);
  }

  renderChat(messages: readonly MixedMessage[], options: ChatOptions): string {
    return this.requireTemplate().render(options.keepMarkers ? messages : this.escape(messages), options);
  }

  /** A prompt without a template. One text may have been rendered elsewhere, so its control tokens keep their meaning. */
  renderPlain(prompt: Text): string {
    return asPlainText(typeof prompt === "string" || prompt.length === 1 ? prompt : this.escape(prompt));
  }

  /** `endOfTurn` is the part of `closing` that a model writes itself. */
  replyFrame(): ReplyFrame & { endOfTurn: string } {
    const frame = this.requireTemplate().replyFrame();
    return { ...frame, endOfTurn: this.controlTokens.throughFirst(frame.closing) ?? frame.closing.trimEnd() };
  }

  /** The ids to generate from. `separator` is for a model without a template that was fine-tuned with one. */
  async encodePrompt(
    prompt: Text,
    { think = false, separator = "" }: { think?: boolean; separator?: string } = {},
  ): Promise<Int32Array> {
    const text = this.template
      ? this.renderChat(asMessages(prompt, "user"), { addGenerationPrompt: true, think })
      : withSeparator(this.renderPlain(prompt), separator);
    // A template writes its own BOS.
    const ids = await this.encode(text, { addSpecialTokens: !this.template });
    if (ids.length > 0) return ids;
    if (this.bosId !== undefined) return Int32Array.of(this.bosId);
    throw new InputError("the prompt is empty, and this model has no start token", "Give a prompt with some text.");
  }

  /** Changes with the vocabulary, the way that text is split, and the chat template. */
  fingerprint(): string {
    return digest([this.saved.definition, this.template?.source, this.bosId, this.eosId]);
  }

  /** Writes the tokenizer as it runs here, so that any reader of the files gets the ids that the model was trained on. */
  async saveTo(folder: string, padId = this.padId): Promise<void> {
    // Naming an ordinary token as the pad token would make it special, and so change how text is split.
    const pad = padId !== undefined && this.isSpecial(padId) ? { pad_token: this.tokenOf(padId) } : {};
    await writeAtomically(join(folder, "tokenizer.json"), this.saved.definition);
    await writeJson(join(folder, "tokenizer_config.json"), { ...this.saved.config, ...pad });
    if (this.template) await writeAtomically(join(folder, "chat_template.jinja"), this.template.source);
  }

  private requireTemplate(): ChatTemplate {
    if (this.template) return this.template;
    const remedy = "Use the plain format, or add a chat_template.jinja to the folder.";
    throw new InputError("this model has no chat template", remedy, { file: this.folder });
  }

  private get controlTokens(): ControlTokens {
    return (this.control ??= new ControlTokens(this.added, this.sampleChat()));
  }

  private sampleChat(): string {
    const turns = (["user", "assistant"] as const).map((role) => ({ role, content: "" }));
    try {
      return this.template?.render(turns, { addGenerationPrompt: false }) ?? "";
    } catch {
      // A template that does not work must not block the plain encoding. Using it gives its error.
      return "";
    }
  }

  private nativeFor(text: string): NativeTokenizer {
    if (!text.includes(ESCAPE_MARK)) return this.native;
    return (this.unescaping ??= nativeLibrary().Tokenizer.fromString(
      JSON.stringify(this.controlTokens.unescaping(JSON.parse(this.saved.definition) as Definition)),
    ));
  }
}
