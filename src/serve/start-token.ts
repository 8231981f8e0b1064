import type { Tokenizer } from "../models/tokenizer.js";
import { type EncodingSettings, renderExample } from "../reward/encoding.js";

/** What `add_special_tokens` puts before a text that has no BOS: BOS as text, BOS as an id, or nothing. */
export type StartRule = (text: string) => "text" | "id" | "none";

/**
 * verl takes BOS off a rendered conversation, and counts on the tokenizer to put it back. Some tokenizers do not
 * (SmolLM2's BOS is its `<|im_start|>`), and some add one that the template lacks. So a text that ends as the template
 * does is made to start as the template does, and only other text is left to the tokenizer.
 */
export async function findStartRule(tokenizer: Tokenizer, encoding: EncodingSettings): Promise<StartRule> {
  const startsWithBos = async (text: string, addSpecialTokens: boolean): Promise<boolean> =>
    (await tokenizer.encode(text, { addSpecialTokens }))[0] === tokenizer.bosId;
  const byTokenizer = (await startsWithBos("Hi", true)) ? "id" : "none";
  if (encoding.format === "plain") return () => byTokenizer;

  const sample = renderExample(tokenizer, encoding, { prompt: "Hi", response: "Hello" });
  const ending = [...sample.text].slice(sample.findResponse()[1]).join("").trim();
  // As text, because SentencePiece splits the start of a text differently from what follows a special token.
  const byTemplate = (await startsWithBos(sample.text, false)) ? "text" : "none";
  return (text) => (text.trimEnd().endsWith(ending) ? byTemplate : byTokenizer);
}
