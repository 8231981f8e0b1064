import { join } from "node:path";
import { exists, readJsonObject } from "../formats/files.js";
import type { Render } from "../inference/endpoints/scorer.js";
import { isEncoder } from "../models/source.js";
import { asPlainText, withSeparator } from "../models/tokenizer/plain-text.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { readCard } from "./card.js";
import { writtenFrame } from "./encoders/text-pair.js";
import { defaultEncoding } from "./encoding.js";
import { endingInConfig } from "./head.js";
import { type Example, isForEncoder, plainTexts, renderExample, type RenderingSettings } from "./rendering.js";

/**
 * Renders examples for a scoring server. A server adds no special tokens, so a BOS that the tokenizer would add is
 * written out. A control token that was typed keeps its escape mark, so that no tokenizer reads it as that token.
 *
 * The ending is that of `changes`, or else the one that the served model's `folder` shows. Failing both, OpenRLHF's
 * server is sent the ending of OpenRLHF's training, and vLLM the template's.
 */
export async function serverText(
  tokenizer: Tokenizer,
  changes: Partial<RenderingSettings>,
  folder?: string,
): Promise<Render> {
  const [first] = await tokenizer.encode("", { addSpecialTokens: true });
  const bos = first !== undefined && first === tokenizer.bosId ? tokenizer.tokenOf(first)! : "";
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  const known: Partial<RenderingSettings> = {
    ...(folder && (await savedSettings(tokenizer, folder))),
    ...Object.fromEntries(given),
  };
  const frame = isForEncoder(known) && known.format !== "chat" && (await writtenFrame(tokenizer));
  return (example: Example, protocol) => {
    const ending = protocol === "openrlhf" ? "eos" : "template";
    const settings = { ...defaultEncoding(tokenizer, Infinity), ending, ...known } as const;
    const { text, addSpecialTokens } = renderExample(tokenizer, settings, example);
    if (frame) {
      const texts = settings.format === "pair" && !example.joined ? plainTexts(tokenizer, settings, example) : [text];
      return frame.opening + texts.join(frame.middle) + frame.closing;
    }
    return addSpecialTokens && !text.startsWith(bos) ? bos + text : text;
  };
}

/** For a server whose tokenizer is not known. */
export function plainServerText({ prompt, response, joined }: Example, separator = "\n"): string {
  const text = asPlainText(response);
  return withSeparator(asPlainText(prompt), joined ? "" : separator, text) + text;
}

async function savedSettings(tokenizer: Tokenizer, folder: string): Promise<Partial<RenderingSettings>> {
  const [card, config] = [await readCard(folder), join(folder, "config.json")];
  if (card) return card.encoding;
  if (!(await exists(config))) return {};
  const values = await readJsonObject(config);
  if (isEncoder(values)) return { format: tokenizer.hasTemplate ? "chat" : "pair", pooling: "first" };
  const ending = endingInConfig(values);
  return ending ? { ending } : {};
}
