// A prompt and a given reply as the tokens that generation would read and write.
import { InputError } from "../base/errors.js";
import { asMessages, type Text } from "../base/text.js";
import { type GenerationConfig, readGenerationConfig } from "../models/generation-config.js";
import type { ModelSource } from "../models/source.js";
import { asPlainText } from "../models/tokenizer/plain-text.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { continuing, type Sequence } from "./sequences.js";

export interface ReplyFormat {
  tokenizer: Tokenizer;
  generation: GenerationConfig;
  /** Closes a reply: the template's end of turn, or else EOS. */
  endId: number;
}

/** Without `separator`, a policy keeps its own, and any other model gets a line feed. */
export async function readReplyFormat(
  source: ModelSource,
  tokenizer: Tokenizer,
  separator?: string,
): Promise<ReplyFormat> {
  const own = await readGenerationConfig(source, tokenizer);
  const endId = (await endOfTurn(tokenizer)) ?? tokenizer.eosId ?? [...own.stopIds][0];
  if (endId === undefined) {
    const remedy = 'Set "eos_token" in its tokenizer_config.json.';
    throw new InputError("this model has no end token, so it cannot learn to stop", remedy, {
      file: source.folder.name,
    });
  }
  const generation = { separator: separator ?? own.separator ?? "\n", stopIds: new Set([...own.stopIds, endId]) };
  return { tokenizer, generation, endId };
}

async function endOfTurn(tokenizer: Tokenizer): Promise<number | undefined> {
  if (!tokenizer.hasTemplate) return undefined;
  const { closing } = tokenizer.replyFrame();
  return (await tokenizer.encode(closing, { addSpecialTokens: false })).find((id) => tokenizer.isSpecial(id));
}

/** The ids that `LanguageModel.encodePrompt` gives, for use before the weights are loaded. */
export function encodePrompt(
  { tokenizer, generation }: ReplyFormat,
  prompt: Text,
  think: boolean,
): Promise<Int32Array> {
  return tokenizer.encodePrompt(prompt, { think, separator: generation.separator });
}

/** The two parts are tokenised apart, so that no token straddles the place where generation starts. */
export async function encodeReply(
  source: ReplyFormat,
  prompt: Text,
  response: Text,
  think: boolean,
): Promise<Sequence> {
  // A reply that reasons cannot follow a prompt that has closed the thought.
  const thinks = think || (typeof response !== "string" && response.some((turn) => turn.reasoning_content));
  const reply = await source.tokenizer.encode(replyText(source, prompt, response, thinks), { addSpecialTokens: false });
  return continuing(await encodePrompt(source, prompt, thinks), [...reply, source.endId]);
}

/** What the model must write for this turn: its calls and its reasoning in the template's own form, if it has one. */
function replyText({ tokenizer }: ReplyFormat, prompt: Text, response: Text, think: boolean): string {
  const plain = asPlainText(tokenizer.escape(response));
  if (typeof response === "string" || !tokenizer.hasTemplate) return plain;
  const turns = asMessages(prompt, "user");
  const asked = tokenizer.renderChat(turns, { addGenerationPrompt: true, think });
  const whole = tokenizer.renderChat([...turns, ...response], { addGenerationPrompt: false, think });
  const { opening, closing } = tokenizer.replyFrame();
  const opensAt = whole.lastIndexOf(opening);
  if (opensAt < 0 || !whole.endsWith(closing)) return plain;
  const start = Math.max(opensAt + opening.length, whole.startsWith(asked) ? asked.length : 0);
  return whole.slice(start, whole.length - closing.length);
}
