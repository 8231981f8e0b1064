import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Owned } from "../../src/base/owned.js";
import { startEngine } from "../../src/inference/engine.js";
import { answererOptions } from "../../src/commands/selector/options.js";
import { needsOf, openAnswerer } from "../../src/selector/answering/open.js";
import { TreeCache } from "../../src/inference/tree-cache.js";
import { VisionReader } from "../../src/models/vision-reader.js";
import { beamCalls, beamJob, searchSequences } from "../../src/selector/beams.js";
import { buildPrompt, promptText, systemMessage } from "../../src/selector/prompt.js";
import { answerWeights, groundTruthProbability } from "../../src/selector/rl-collect.js";
import { refusal } from "../support/data-files.js";
import { expectedOf, forThisTest, largestDifference } from "../support/engine.js";
import { mockServer, sendJson, vllmCompletion, withKeys } from "../support/mock-server.js";

const item = (question, shownAnswer, more = {}) => ({ question, shownAnswer, answers: [shownAnswer], ...more });
const textPrompt = (text, system = "Be brief.") => ({ system, parts: [{ type: "text", text }] });
const pictured = (file, answer) => item(`What is in ${file}?`, answer, { image: `test/fixtures/images/${file}` });

async function open(given, train = []) {
  const owned = forThisTest(new Owned());
  const options = z.object(answererOptions).parse({ precision: "f32", threads: 1, device: "cpu", ...given });
  const use = { ...needsOf({ train }), engine: () => startEngine(owned, options, {}), wantsScores: true };
  return (await openAnswerer(owned, options, use, {})).model;
}

function spy(object, method) {
  const calls = vi.spyOn(object, method);
  onTestFinished(() => calls.mockRestore());
  return calls;
}

describe("the prompt", () => {
  test("shows the examples in order, each after its image, and ends at the query's label", () => {
    const { parts } = buildPrompt(
      "S",
      [pictured("b.png", "two"), pictured("a.png", "one")],
      pictured("c.png", "secret"),
    );
    expect(parts.map((part) => part.text ?? part.path.slice(-5))).toEqual([
      ...["b.png", "Question: What is in b.png? Short answer: two\n"],
      ...["a.png", "Question: What is in a.png? Short answer: one\n"],
      ...["c.png", "Question: What is in c.png? Short answer:"],
    ]);
  });

  test("writes a caption as a line of context, and lists the labels", () => {
    const prompt = buildPrompt(systemMessage(["cat", "dog"]), [], item("Who?", "cat", { caption: "a mat" }));
    expect(promptText(prompt)).toMatch(/labels: cat, dog\n\nContext: a mat\nQuestion: Who\? Short answer:$/);
  });
});

describe("a local model", () => {
  const expected = expectedOf("shot-replies");
  const request = { generate: true, replies: expected.replies };

  test.each([["llama chat", "chat"], ["gpt2 plain"], ["llama3 plain", "plain"]])(
    "%s scores and answers prompts in one tree as PyTorch does each alone",
    async (name, encoding) => {
      const model = await open({
        model: `test/fixtures/models/${name.split(" ")[0]}`,
        encoding,
        numBeams: 1,
        maxNewTokens: 4,
      });
      const prompts = expected.users.map((user) => textPrompt(user, expected.system));
      for (const [at, answer] of (await model.ask(prompts, request, {})).entries()) {
        const reference = expected[name][at];
        expect(answer).toMatchObject({ text: reference.greedy, promptTokens: reference.prompt_tokens });
        expect(largestDifference(answer.logProbabilities.flat(), reference.log_probabilities.flat())).toBeLessThan(
          1e-4,
        );
        const weights = answerWeights(expected.answers, "always_normalise");
        expect(groundTruthProbability(weights, answer.logProbabilities) / reference.gt_prob).toBeCloseTo(1, 3);
      }
    },
  );

  test("40 prompts in waves give what each gives alone, and a shared start is computed once", async () => {
    const model = await open({ model: "test/fixtures/models/qwen3" });
    const start = "Question: Is the sea wet? Short answer: yes\n".repeat(3);
    const prompts = Array.from({ length: 40 }, (_, at) => textPrompt(`${start}${(at * 7) % 39} is it? Short answer:`));
    const extend = spy(TreeCache.prototype, "extend");
    const together = await model.ask(prompts, request, {});
    const tokensOf = ([nodes]) => nodes.reduce((total, { input }) => total + input.ids.length, 0);
    const withoutLogits = extend.mock.calls.filter(([, options]) => !options?.logits).map(tokensOf);
    expect(Math.max(...withoutLogits)).toBeLessThanOrEqual(512);
    expect(withoutLogits.reduce((a, b) => a + b)).toBeLessThan(0.4 * 40 * together[0].promptTokens);
    expect(
      extend.mock.calls.filter(([, options]) => options?.logits).every((call) => tokensOf(call) === call[0].length),
    ).toBe(true);
    for (const at of [0, 17, 33, 39]) {
      const [alone] = await model.ask([prompts[at]], request, {});
      expect(together[at].text).toBe(alone.text);
      expect(largestDifference(together[at].logProbabilities.flat(), alone.logProbabilities.flat())).toBeLessThan(1e-4);
    }
    // Only the system message's pages are left.
    expect(extend.mock.contexts[0].blocksInUse).toBeLessThanOrEqual(2);
  });

  test("the system message is computed once, and no bit of a result depends on the queries before it", async () => {
    const options = { model: "test/fixtures/models/llama", precision: "q8" };
    const system = systemMessage(["north", "south", "east", "west"]);
    const query = (name) =>
      ["x", "yy z"].map((example) => textPrompt(`Question: ${example}\n${name} Short answer:`, system));
    const [late, fresh] = [await open(options), await open(options)];
    const extend = spy(TreeCache.prototype, "extend");
    for (const name of ["one", "a much longer question than the others"]) await late.ask(query(name), request, {});
    const result = await late.ask(query("three"), request, {});
    expect(extend.mock.calls.flatMap(([nodes]) => nodes).filter(({ parent }) => !parent)).toHaveLength(1);
    expect(result).toEqual(await fresh.ask(query("three"), request, {}));
  });

  test("a prompt that is too long fails alone", async () => {
    const model = await open({ model: "test/fixtures/models/llama" });
    const outcomes = await model.ask([textPrompt("word ".repeat(600)), textPrompt("Hi")], request, {});
    expect(outcomes).toMatchObject([{ error: expect.stringContaining("takes 512") }, { text: expect.any(String) }]);
  });

  test("SmolVLM encodes each image once, and its tree gives what each prompt gives alone", async () => {
    const [a, b, query] = [pictured("wide.png", "sea"), pictured("tall.jpg", "sky"), pictured("grey.png", "fog")];
    const model = await open({ model: "test/fixtures/models/smolvlm" }, [a]);
    const tower = spy(VisionReader.prototype, "runTower");
    const prompts = [[a, b], [b, a], [a], [], [{ ...a, image: b.image }]].map((shown) =>
      buildPrompt("Be brief.", shown, query),
    );
    const together = await model.ask(prompts, request, {});
    for (const [at, prompt] of prompts.entries()) {
      const [alone] = await model.ask([prompt], request, {});
      expect(together[at].text).toBe(alone.text);
      expect(largestDifference(together[at].logProbabilities.flat(), alone.logProbabilities.flat())).toBeLessThan(1e-4);
    }
    expect(largestDifference(together[2].logProbabilities[0], together[4].logProbabilities[0])).toBeGreaterThan(1e-3);
    expect(tower).toHaveBeenCalledTimes(3);
    expect(await refusal(open({ model: "test/fixtures/models/llama" }, [a]))).toContain("reads text only");
  });
});

describe("a model on a server", () => {
  const FIGURES = { sea: Math.log(0.5), salt: Math.log(0.4), "<|im_end|>": Math.log(0.8) };
  const vllm = ({ body }) =>
    vllmCompletion(
      body,
      () => "Sea",
      (word) => FIGURES[word] ?? -9,
    );

  test("only a reply's tokens count, however long the prompt with its system text and images", async () => {
    withKeys();
    const server = await mockServer(vllm);
    const model = await open({ endpoint: server.url });
    const query = pictured("grey.png", "sea");
    const prompts = [[], [pictured("wide.png", "sea"), pictured("tall.jpg", "salt sea")]].map((shown) =>
      buildPrompt(systemMessage(), shown, query),
    );
    const weights = answerWeights([...Array(8).fill("sea"), "salt sea", "salt sea "], "always_normalise");
    for (const answer of await model.ask(prompts, { generate: true, replies: [...weights.keys()] }, {})) {
      expect(answer.text).toBe("Sea");
      expect(groundTruthProbability(weights, answer.logProbabilities)).toBeCloseTo(0.4 + (2 / 3) * 0.16, 12);
    }
    const longest = server.posts.map(({ body }) => body).find(({ messages }) => messages.length === 6);
    expect(longest).toMatchObject({ temperature: 0, max_tokens: 5 });
    const parts = longest.messages.slice(1).flatMap(({ content }) => content);
    expect(parts.map((part) => part.image_url?.url.slice(0, 15) ?? part.type ?? part)).toEqual([
      "data:image/png;",
      "text",
      "sea",
      "data:image/jpeg",
      "text",
      "salt sea",
      "data:image/png;",
      "text",
    ]);
  });

  test("a server that ignores or refuses prompt_logprobs cannot score replies", async () => {
    withKeys();
    const strict = (post, response) =>
      "prompt_logprobs" in post.body
        ? sendJson(response, 400, { error: "Unknown field: prompt_logprobs" })
        : vllm(post);
    for (const server of [await mockServer(), await mockServer(strict)]) {
      const model = await open({ endpoint: server.url });
      expect(model).toMatchObject({ scoresReplies: false, generation: { numBeams: 1 } });
      await model.ask([textPrompt("Hi")], { generate: true, replies: [] }, {});
      expect(server.posts.at(-1).body).toHaveProperty("chat_template_kwargs");
    }
  });
});

test("counts of 6, 2 and 2 with probabilities 0.5, 0.2 and 0.1 give a ground-truth probability of 0.7", () => {
  const weights = answerWeights([..."aaaaaabbcc"], "official");
  expect(groundTruthProbability(weights, [[Math.log(0.5)], [Math.log(0.2)], [Math.log(0.1)]])).toBeCloseTo(0.7, 12);
  expect([...answerWeights(["card"], "exact")]).toEqual([["card", 1]]);
});

describe("the search over example sequences", () => {
  test("keeps the highest gain", async () => {
    const values = { "": 0.3, 10: 0.4, 11: 0.8, 12: 0.1 };
    const found = await searchSequences([10, 11, 12], { shots: 1, beamWidth: 1 }, async (rows) =>
      rows.map((row) => values[row.join()]),
    );
    expect(found).toEqual({ rows: [[11]], gains: [0.5], singles: [0.4, 0.8, 0.1] });
  });

  test("extends at the front, ranks by the whole gain, and costs 380 calls at the defaults", async () => {
    let calls = 0;
    const valuesOf = async (rows) =>
      rows.map((row) => (calls++, row.reduce((total, index) => 2 * total + index, 0) + 1));
    const shape = { shots: 2, beamWidth: 5 };
    const { rows, gains } = await searchSequences([...Array(64).keys()], shape, valuesOf);
    expect(rows).toEqual([
      [63, 62],
      [62, 63],
      [63, 61],
      [63, 60],
      [61, 63],
    ]);
    expect(gains).toEqual([188, 187, 187, 186, 185]);
    expect([calls, beamCalls(64, shape)]).toEqual([380, 380]);
  });

  test("infoscore is the geometric mean over the answer's tokens, without the end of the reply", async () => {
    const train = [item("q", "a"), item("example", "b")];
    const probabilities = ({ parts }) => (parts[0].text.includes("example") ? [0.9, 0.4, 0.01] : [0.1, 0.1, 0.5]);
    const ask = async (prompts) =>
      prompts.map((prompt) => ({ logProbabilities: [probabilities(prompt).map(Math.log)] }));
    const job = beamJob([], { train }, { shots: 1, beamWidth: 1, scorer: "infoscore" }, {});
    expect((await job.run({ index: 0, pool: [1] }, { ask }, {})).gains[0]).toBeCloseTo(0.6 - 0.1, 12);
  });
});
