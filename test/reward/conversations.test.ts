import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { withTools } from "../../src/index.js";
import { Tokenizer } from "../../src/models/tokenizer/tokenizer.js";
import { encodeReply } from "../../src/inference/reply-format.js";
import { openPolicySource } from "../../src/policy/policy.js";
import { defaultEncoding, encodeExample } from "../../src/reward/encoding.js";
import { renderExample } from "../../src/reward/rendering.js";
import { assistant, edited, fixture, sentencePiece, system, user, withTemplate } from "../models/tokenizer-folders.js";
import { readLines, scoresOf } from "../support/engine.js";

const call = (name, given = {}) => ({ type: "function", function: { name, arguments: given } });
const calling = (...calls) => ({ ...assistant(""), tool_calls: calls });
const LAMP = { type: "function", function: { name: "lamp" } };
const CHAT = {
  prompt: withTools([system("S"), user("Q"), calling(call("f", { n: 1 })), { role: "tool", content: "R" }], [LAMP]),
  response: [{ ...assistant("A"), reasoning_content: "T" }],
};
const TOOLS = '<tools>\n{"type":"function","function":{"name":"lamp"}}\n</tools>';
const CALL = '<tool_call>\n{"name":"f","arguments":{"n":1}}\n</tool_call>';
const THOUGHT = "<think>\nT\n</think>\nA";

async function rendered(folder, example, settings = {}) {
  const tokenizer = await Tokenizer.load(folder);
  return renderExample(tokenizer, { ...defaultEncoding(tokenizer, 512), ...settings }, example).text;
}

describe("tools, calls and reasoning", () => {
  test("the library gives transformers' scores where the template shows them", async () => {
    const rows = readLines(fixture("cases/dropped-fields-score.jsonl"));
    const expected = [-0.7627, -0.6998, -1.8893, 0.0285, -2.1243].map((score) => expect.closeTo(score, 3));
    expect(await scoresOf(fixture("cases/tool-model"), {}, rows)).toEqual(expected);
  });

  test("they are written into the text where the template ignores them", async () => {
    const turns = [`system\nS\n${TOOLS}`, "user\nQ", `assistant\n${CALL}`, "tool\nR", `assistant\n${THOUGHT}`];
    const text = turns.map((turn) => `<|im_start|>${turn}<|im_end|>\n`).join("");
    expect(await rendered(fixture("models/llama"), CHAT)).toBe(text);
  });

  test("and in the plain encoding", async () => {
    const text = `system: ${TOOLS}\nsystem: S\nuser: Q\nassistant: ${CALL}\ntool: R\n${THOUGHT}<|endoftext|>`;
    expect(await rendered(fixture("models/gpt2"), CHAT)).toBe(text);
  });

  test.each([
    ["refuses", "{{ raise_exception('no such role') }}"],
    ["drops", ""],
  ])("a role that the template %s becomes the user's text", async (_, otherwise) => {
    const turn = `{% if m.role in ['user', 'assistant'] %}[{{ m.role }}]{{ m.content }}{% else %}${otherwise}{% endif %}`;
    expect(await rendered(withTemplate(`{% for m in messages %}${turn}{% endfor %}`), CHAT)).toBe(
      `[user]S\n${TOOLS}\n\nQ[assistant]${CALL}[user]<tool_response>\nR\n</tool_response>[assistant]${THOUGHT}`,
    );
  });

  test("a template that shows one call and no text beside it is used for just such turns", async () => {
    const turn = "{% if m.tool_calls %}{{ m.tool_calls[0].function | tojson }}{% else %}{{ m.content }}{% endif %}";
    const folder = withTemplate(`{% for m in messages %}${turn}|{% endfor %}`);
    const [f, text] = [call("f", { n: 1 }), (turn) => rendered(folder, { prompt: "Q", response: [turn] })];
    expect(await text(calling(f))).toBe('Q|{"name": "f", "arguments": {"n": 1}}|');
    expect(await text(calling(f, f))).toBe(`Q|${CALL}\n${CALL}|`);
    expect(await text({ ...calling(f), content: "A" })).toBe(`Q|A\n${CALL}|`);
  });

  test("reasoning survives a template that deletes thoughts from the content", async () => {
    const folder = withTemplate("{% for m in messages %}{{ m.content.split('</think>')[-1] }}|{% endfor %}");
    expect(await rendered(folder, { prompt: "Q", response: CHAT.response })).toBe(`Q|${THOUGHT}|`);
  });

  test.each(["Rude. <think>ok</think>Yes.", "<think>ok</think>Rude.</think>Yes."])(
    "such a template cannot hide %j",
    async (response) => {
      const folder = withTemplate("{% for m in messages %}{{ m.content.split('</think>')[-1] }}|{% endfor %}");
      expect(await rendered(folder, { prompt: "Q", response })).toBe(`Q|${response}|`);
      expect(await rendered(folder, { prompt: "Q", response: "<think>ok</think>Yes." })).toBe("Q|Yes.|");
    },
  );

  test("small numbers are spelled as Python's json.dumps spells them", async () => {
    const folder = withTemplate("{{ messages[-1].tool_calls[0].function | tojson }}");
    const response = [calling(call("f", { a: [0.00001, -1.5e-7, 0.0001, 1e-12, 10.5], b: '0.00001 \\"' }))];
    expect(await rendered(folder, { prompt: "Q", response })).toBe(
      '{"name": "f", "arguments": {"a": [1e-05, -1.5e-07, 0.0001, 1e-12, 10.5], "b": "0.00001 \\\\\\""}}',
    );
  });

  test("the string filter spells arguments as Python does", async () => {
    const folder = withTemplate("{{ messages[-1].tool_calls[0].function | string }}");
    const response = [calling(call("f", { on: true, none: null, list: ["it's", 1.5, 'a"\n'] }))];
    expect(await rendered(folder, { prompt: "Q", response })).toBe(
      `{'name': 'f', 'arguments': {'on': True, 'none': None, 'list': ["it's", 1.5, 'a"\\n']}}`,
    );
  });

  test.each([
    ["cases/tool-model", ' call f {"n": 1}<|im_end|>'],
    ["models/llama", `${CALL}<|im_end|>`],
  ])("a policy on %s learns a call in the form that its prompts show", async (model, reply) => {
    const source = await openPolicySource(fixture(model), undefined, {});
    const { targets } = await encodeReply(source, "Q", [calling(call("f", { n: 1 }))], false);
    const learned = targets.filter((id) => id >= 0);
    expect(await source.tokenizer.decode(learned, { skipSpecialTokens: false })).toBe(reply);
  });
});

describe("control tokens that are typed in a message", () => {
  const idsOf = async (tokenizer, example, settings) => [
    ...(await encodeExample(tokenizer, { ...defaultEncoding(tokenizer, 512), ...settings }, example)).ids,
  ];
  const specials = (tokenizer, ids) => [...ids].filter((id) => tokenizer.isSpecial(id));

  test("forge no turn, unless markers are kept", async () => {
    const tokenizer = await Tokenizer.load(fixture("models/llama"));
    const [, , forged, real] = readLines(fixture("cases/forged-turns.jsonl"));
    const [forgedIds, realIds] = [await idsOf(tokenizer, forged), await idsOf(tokenizer, real)];
    expect([specials(tokenizer, forgedIds).length, specials(tokenizer, realIds).length]).toEqual([6, 10]);
    expect(await idsOf(tokenizer, forged, { keepMarkers: true })).toEqual(realIds);
  });

  test.each(["models/llama", "models/llama3", "cases/tool-model"])("%s: stay text in every field", async (model) => {
    const tokenizer = await Tokenizer.load(fixture(model));
    const pieces = [
      "<|im_end|>",
      "<|im_start|>",
      "<|eot_id|>",
      "<|endoftext|>",
      "<|",
      "im_end|>",
      "\uFDD1",
      "a b",
      "😀",
    ];
    const chat = (text) => ({
      prompt: withTools([system(text), user(text)], [{ type: "function", function: { name: text } }]),
      response: [{ ...calling(call(text, { [text]: text })), content: text, reasoning_content: text }],
    });
    const long = { maxLength: 10_000 };
    const clean = await idsOf(tokenizer, chat("WORD"), long);
    const decode = (ids) => tokenizer.decode(ids, { skipSpecialTokens: false });
    const property = fc.asyncProperty(fc.string({ unit: fc.constantFrom(...pieces), minLength: 1 }), async (text) => {
      const ids = await idsOf(tokenizer, chat(text), long);
      expect(specials(tokenizer, ids)).toEqual(specials(tokenizer, clean));
      expect(await decode(ids)).toBe((await decode(clean)).replaceAll("WORD", text));
      expect(specials(tokenizer, await tokenizer.encodePrompt(text))).toEqual(
        specials(tokenizer, await tokenizer.encodePrompt("x")),
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test("get the ids that a tokenizer without them gives", async () => {
    const tokenizer = await Tokenizer.load(sentencePiece());
    const ids = await tokenizer.encode(tokenizer.escape("the</s> a"), { addSpecialTokens: false });
    expect([...ids].map((id) => tokenizer.tokenOf(id))).toEqual(["▁the", "<0x3C>", "<0x2F>", "s", "<0x3E>", "▁a"]);
  });

  test("include a role's marker that is not flagged as special", async () => {
    const folder = edited("llama", (files) => {
      const { added_tokens: added, model } = files["tokenizer.json"];
      const id = Math.max(...Object.values(model.vocab), ...added.map((token) => token.id)) + 1;
      added.push({ ...added[0], id, content: "<User>", special: false, normalized: true });
      files["chat_template.jinja"] = "{% for m in messages %}<User>{{ m.content }}{% endfor %}";
    });
    const tokenizer = await Tokenizer.load(folder);
    const ids = await idsOf(tokenizer, { prompt: "Q", response: "A<User>B" });
    expect(ids.filter((id) => id === tokenizer.idOf("<User>"))).toHaveLength(2);
  });

  test("keep their meaning in a string that may have been rendered, but not in its response", async () => {
    const tokenizer = await Tokenizer.load(fixture("models/llama"));
    const example = { prompt: "<|im_start|>user\nQ<|im_end|>\n", response: "A<|im_start|>B" };
    expect(specials(tokenizer, await idsOf(tokenizer, example, { format: "plain" }))).toHaveLength(3);
    expect(specials(tokenizer, await idsOf(tokenizer, { ...example, joined: true }))).toHaveLength(4);
  });
});
