import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import type { Message } from "../../base/text.js";
import type { LanguageModel } from "../../inference/language-model.js";
import { type Input, sharedLength } from "../../inference/tree.js";
import type { VisionReader } from "../../models/vision-reader.js";
import { promptText, textOf, turnsOf } from "../prompt.js";
import type { Encoding, ShotPrompt } from "../types.js";

/** How a local model spells a prompt and a reply. */
export interface ChatFormat {
  encodePrompt(prompt: ShotPrompt, call: Call): Promise<Input[]>;
  /** The tokens of `reply` as they follow a prompt, and then the token that ends a reply. */
  encodeReply(reply: string): Promise<Int32Array>;
  stopIds: ReadonlySet<number>;
}

const PROBE: ShotPrompt = { system: "S", parts: [{ type: "text", text: "Short answer:" }] };

const asChat = (prompt: ShotPrompt, encoding: Encoding): Message[] => [
  { role: "system", content: prompt.system },
  ...turnsOf(prompt, encoding).map((turn) => ({ role: turn.role, content: textOf(turn) })),
];

/** In the plain encoding, the model goes on from the bare text. Images need the template. */
export async function chatFormatOf(
  language: LanguageModel,
  encoding: Encoding,
  vision?: VisionReader,
): Promise<ChatFormat> {
  const { tokenizer } = language;
  const usesTemplate = encoding !== "plain";
  const plain = (text: string): Promise<Int32Array> => tokenizer.encode(text, { addSpecialTokens: false });
  const encodePrompt: ChatFormat["encodePrompt"] = async (prompt, call) => {
    if (!usesTemplate)
      return [{ ids: await tokenizer.encode(tokenizer.escape(promptText(prompt)), { addSpecialTokens: true }) }];
    if (vision) return vision.encode({ ...prompt, turns: turnsOf(prompt, encoding) }, call);
    return [{ ids: await tokenizer.encodePrompt(asChat(prompt, encoding)) }];
  };

  const lastId = ((await encodePrompt(PROBE, {})).at(-1) as { ids: Int32Array }).ids.at(-1)!;
  const context = await tokenizer.decode([lastId], { skipSpecialTokens: false });
  const gap = /\s$/.test(context) || tokenizer.isSpecial(lastId) ? "" : " ";
  const contextIds = await plain(context);
  // Without a template, the examples show that a line feed ends an answer.
  const endId = usesTemplate ? await endOfTurn(language) : (await plain("a\n")).at(-1);
  if (endId === undefined) throw new InputError("This model has no token that ends a reply.", "Use another --model.");

  return {
    encodePrompt,
    stopIds: new Set([...language.stopIds, endId]),
    async encodeReply(given) {
      const reply = tokenizer.escape(given);
      // In context, since a tokenizer may add a space to the start of a text.
      const whole = await plain(context + gap + reply);
      const keepsContext = sharedLength(contextIds, whole) === contextIds.length;
      return Int32Array.of(...(keepsContext ? whole.subarray(contextIds.length) : await plain(gap + reply)), endId);
    },
  };
}

/** The stop token that the template writes after a reply, which need not be the tokenizer's own. */
async function endOfTurn({ tokenizer, stopIds }: LanguageModel): Promise<number | undefined> {
  const after = await tokenizer.encode(tokenizer.replyFrame().closing, { addSpecialTokens: false });
  return after.find((id) => stopIds.has(id) || tokenizer.isSpecial(id)) ?? tokenizer.eosId ?? [...stopIds][0];
}
