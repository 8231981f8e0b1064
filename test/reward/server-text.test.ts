import { expect, test } from "vitest";
import { Tokenizer } from "../../src/models/tokenizer.js";
import { defaultEncoding, encodeExample } from "../../src/reward/encoding.js";
import { serverText } from "../../src/reward/server-text.js";

test.each([
  ["llama3", "plain"],
  ["llama3", "chat"],
  ["gpt2", "plain"],
])("%s, %s: a server that adds no special tokens gets the ids of local scoring", async (family, format) => {
  const tokenizer = await Tokenizer.load(`test/fixtures/models/${family}`);
  const [settings, example] = [
    { ...defaultEncoding(tokenizer, 512), format },
    { prompt: "Hi", response: "Hello" },
  ];
  const sent = (await serverText(tokenizer, settings))(example);
  const { ids } = await encodeExample(tokenizer, settings, example);
  expect(await tokenizer.encode(sent, { addSpecialTokens: false })).toEqual(ids);
});
