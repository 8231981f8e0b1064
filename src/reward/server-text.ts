import type { Tokenizer } from "../models/tokenizer.js";
import { type EncodingSettings, type Example, renderExample } from "./encoding.js";

/** Renders examples for a scoring server. A server adds no special tokens, so a BOS that the tokenizer would add is written out. */
export async function serverText(
  tokenizer: Tokenizer,
  settings: EncodingSettings,
): Promise<(example: Example) => string> {
  const [first] = await tokenizer.encode("", { addSpecialTokens: true });
  const bos = first !== undefined && first === tokenizer.bosId ? tokenizer.tokenOf(first)! : "";
  return (example) => {
    const { text, addSpecialTokens } = renderExample(tokenizer, settings, example);
    return addSpecialTokens && !text.startsWith(bos) ? bos + text : text;
  };
}
