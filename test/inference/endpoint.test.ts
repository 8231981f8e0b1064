import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { beforeEach, describe, expect, test } from "vitest";
import { RunError } from "../../src/base/errors.js";
import { generate } from "../../src/commands/policy/generate.js";
import { loadGenerator } from "../../src/commands/shared/load-generator.js";
import { EndpointClient } from "../../src/inference/endpoints/client.js";
import { endpointScorer } from "../../src/inference/endpoints/scorer.js";
import { retryAfterMs } from "../../src/formats/http.js";
import { chooseKey } from "../../src/inference/endpoints/keys.js";
import { refusal } from "../support/data-files.js";
import { choice, completion, mockServer, sendJson, sglangScorer, withKeys } from "../support/mock-server.js";

const KEY = "made-up/key+0123456789";
const ask = (server, options = {}) => generate({ endpoint: server.url, prompt: "Hi", ...options });
const sample = async (server, prompts, sampling, options = {}) =>
  (await loadGenerator({ endpoint: server.url, ...options })).generate(prompts, sampling);
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

beforeEach(() => withKeys());

describe("requests", () => {
  test("a request carries our sampling, with thinking off, to the server's only model", async () => {
    const server = await mockServer(() => ({ choices: [choice("Hello", "length")] }));
    const result = await ask(server, { temperature: 0.3, topP: 0.8, maxNewTokens: 7 });
    expect(result).toEqual({ text: "Hello", tokenIds: [], finishReason: "length" });
    expect(server.posts[0].body).toMatchObject({
      ...{ model: "tiny", messages: [{ role: "user", content: "Hi" }], temperature: 0.3, top_p: 0.8, max_tokens: 7 },
      ...{ n: 1, top_k: -1, chat_template_kwargs: { enable_thinking: false } },
    });
    expect(server.posts[0].headers.authorization).toBeUndefined();
    await ask(server, { think: true, topK: 5 });
    expect(server.posts[1].body).toMatchObject({ top_k: 5, chat_template_kwargs: { enable_thinking: true } });
  });

  test.each([
    ["/", "/v1"],
    ["/v1/", "/v1"],
    ["/v1/chat/completions", "/v1"],
    ["/team", "/team/v1"],
    ["/v1beta/openai", "/v1beta/openai"],
    ["/api/chat/completions", "/api"],
  ])("the address %s has its routes under %s", async (path, root) => {
    const server = await mockServer();
    await ask(server, { endpoint: server.url + path });
    expect([server.gets[0].url, server.posts[0].url]).toEqual([`${root}/models`, `${root}/chat/completions`]);
  });

  test("among several models, one must be named", async () => {
    const server = await mockServer(undefined, ["small", "large"]);
    expect(await refusal(ask(server))).toMatch(/small, large.*--model/s);
    await ask(server, { model: "large" });
    expect(server.posts.map(({ body }) => body.model)).toEqual(["large"]);
  });

  test.each([
    ["ignores", ({ body }) => completion({ ...body, n: 1 })],
    ["caps", ({ body }) => completion({ ...body, n: Math.min(body.n, 2) })],
    [
      "refuses",
      ({ body }, response) =>
        body.n > 1 ? sendJson(response, 400, { error: { message: "'n' must be at most 1" } }) : completion(body),
    ],
  ])("a server that %s n still gives n different samples, and the same ones next time", async (_, handle) => {
    const generator = await loadGenerator({ endpoint: (await mockServer(handle)).url });
    const [first] = await generator.generate(["Hi"], { samples: 5 });
    expect([first.length, new Set(first.map(({ text }) => text)).size]).toEqual([5, 5]);
    expect(await generator.generate(["Hi"], { samples: 5 })).toEqual([first]);
  });

  test.each([
    ["names them", (field) => `Unrecognized request argument supplied: ${field}`],
    ["does not name them", () => "Extra inputs are not permitted"],
  ])("fields are left out for a server that refuses them and %s", async (_, complain) => {
    const known = ["model", "messages", "temperature", "top_p", "max_tokens", "n", "seed"];
    const server = await mockServer(({ body }, response) => {
      const unknown = Object.keys(body).find((field) => !known.includes(field));
      return unknown ? sendJson(response, 400, { error: complain(unknown) }) : completion(body);
    });
    await sample(server, ["a", "b"], { samples: 2 }, { concurrency: 1 });
    // Three refusals teach it, and the second prompt needs one request.
    expect(server.posts).toHaveLength(5);
    expect(Object.keys(server.posts[4].body).sort()).toEqual(known.sort());
  });

  test("no more than --concurrency requests are under way, and results keep their order", async () => {
    const server = await mockServer(async ({ body }) => {
      while (server.busiest < 3) await sleep(1);
      await sleep(body.seed % 10);
      return completion({ ...body, n: 1 });
    });
    const prompts = [..."abcdefgh"];
    const samples = await sample(server, prompts, { samples: 3 }, { concurrency: 3 });
    expect(samples.map((own) => own.map(({ text }) => text[0]).join(""))).toEqual(prompts.map((p) => p.repeat(3)));
    expect(server.busiest).toBe(3);
  });

  test("a server on loopback is never reached through a proxy", async () => {
    const [server, proxy] = [await mockServer(), await mockServer()];
    withKeys({ http_proxy: proxy.url, HTTP_PROXY: proxy.url, no_proxy: "", NO_PROXY: "" });
    await ask(server);
    expect([server.posts.length, proxy.posts.length + proxy.gets.length]).toEqual([1, 0]);
  });
});

describe("failures", () => {
  const begin = (response, then) => void response.writeHead(200, { "content-length": 99 }).write('{"choices":', then);
  const FAULTS = {
    "a 500": (response) => sendJson(response, 500, { error: "out of memory" }),
    "a reset": (response) => void response.destroy(),
    "a cut reply": (response) => begin(response, () => response.destroy()),
    "a page of HTML": (response) => void response.end("<html>Please wait</html>"),
    "an error with status 200": () => ({ error: { message: "busy" } }),
    "no choices": () => ({ choices: [] }),
    "a null content": () => ({ choices: [choice(null)] }),
    "an aborted generation": () => ({ choices: [choice("Hal", "abort")] }),
  };
  const STALLS = {
    "a stall before the headers": () => undefined,
    "a stall in the body": (response) => begin(response),
  };

  test.each(Object.entries({ ...FAULTS, ...STALLS }))("%s is followed by the same request", async (name, fault) => {
    const server = await mockServer((_, response, count) =>
      count === 1 ? fault(response) : { choices: [choice("Whole")] },
    );
    expect((await ask(server, name in STALLS ? { timeout: 1 } : {})).text).toBe("Whole");
    expect(server.posts[1].body).toEqual(server.posts[0].body);
  });

  test.each(Object.entries(FAULTS))("%s that lasts is an error, not an empty response", async (_, fault) => {
    const server = await mockServer((_post, response) => fault(response));
    expect(await failure(ask(server, { retries: 0 }))).toBeInstanceOf(RunError);
    expect(server.posts).toHaveLength(1);
  });

  test("an empty reply is kept, unless thinking took all the tokens", async () => {
    expect((await ask(await mockServer(() => ({ choices: [choice("")] })))).text).toBe("");
    const thought = { message: { content: "", reasoning_content: "Hmm" }, finish_reason: "length" };
    expect((await failure(ask(await mockServer(() => ({ choices: [thought] }))))).message).toContain("thinking");
  });

  test.each([
    [{ message: { content: "", reasoning_content: "Hello" }, finish_reason: "stop" }],
    [choice("", null)],
    [choice("", "tool_calls")],
    [choice("<think>Hmm</think>")],
    [choice("<think>Hmm")],
  ])("an empty text that is not the model's whole reply is asked for again (%#)", async (first) => {
    const server = await mockServer((_, __, count) => ({ choices: [count === 1 ? first : choice("Hello")] }));
    expect((await ask(server)).text).toBe("Hello");
  });

  test("after a 429, the next request waits for Retry-After", async () => {
    const server = await mockServer(({ body }, response, count) =>
      count === 1 ? sendJson(response, 429, {}, { "retry-after": "1" }) : completion(body),
    );
    await ask(server);
    expect(server.posts[1].at - server.posts[0].at).toBeGreaterThanOrEqual(1000);
  });

  test("Retry-After is seconds or a date, and counts for a minute at most", () => {
    const now = Date.UTC(2015, 9, 21, 7, 27, 45);
    const values = ["2", "Wed, 21 Oct 2015 07:28:00 GMT", "Wed, 21 Oct 2015 07:00:00 GMT", "9999", "soon", undefined];
    expect(values.map((value) => retryAfterMs(value, now))).toEqual([2000, 15_000, 0, 60_000, 0, 0]);
  });

  test("a 400 is shown in the server's words, and not repeated", async () => {
    const server = await mockServer((_, response) => sendJson(response, 400, { error: { message: "too long" } }));
    expect(await refusal(ask(server))).toContain("status 400 (too long)");
    expect(server.posts).toHaveLength(1);
  });

  test.each([
    ["a silent server", () => undefined],
    ["a long Retry-After", (response) => sendJson(response, 429, {}, { "retry-after": "60" })],
  ])("a signal ends the wait for %s", async (_, fault) => {
    const stop = new AbortController();
    const server = await mockServer((_post, response) => {
      setTimeout(() => stop.abort(), 50);
      return fault(response);
    });
    const error = await failure(sample(server, ["a", "b"], { signal: stop.signal }, { concurrency: 1 }));
    expect([error.name, server.posts.length]).toEqual(["AbortError", 1]);
  });
});

describe("keys", () => {
  test.each([
    ["https://api.openai.com/v1", undefined, true],
    ["https://API.OpenAI.com:443", undefined, true],
    ["https://eu.api.openai.com/v1", undefined, true],
    ["http://api.openai.com/v1", undefined, false],
    ["https://api.openai.com:8443/v1", undefined, false],
    ["https://api.openai.com.example.org/v1", undefined, false],
    ["https://myapi.openai.com/v1", undefined, false],
    ["https://api.openai.com@example.org/api.openai.com", undefined, false],
    ["http://localhost:8000", undefined, false],
    ["http://localhost:8000", "", false],
    ["http://localhost:8000", "localhost:8000", false],
    ["http://localhost:8000", " http://localhost:8000/v1/ ", true],
    ["http://localhost:8001", "http://localhost:8000/v1", false],
    ["http://example.org/v1", "https://example.org/v1", false],
  ])("whether %s gets OPENAI_API_KEY when OPENAI_BASE_URL is %j: %s", (url, base, gets) => {
    const env = { OPENAI_API_KEY: "openai", OPENAI_BASE_URL: base, HF_TOKEN: "hub" };
    for (const role of ["model", "teacher"]) expect(chooseKey(new URL(url), role, env).key).toBe(gets ? "openai" : "");
  });

  test("the key that is most particular to a server wins, so none goes to another's", () => {
    const env = { OPENAI_API_KEY: "openai", REWARDTREE_API_KEY: "general\n", REWARDTREE_TEACHER_API_KEY: "teacher" };
    const keyOf = (url, role, more) => chooseKey(new URL(url), role, { ...env, ...more }).key;
    expect(keyOf("https://api.openai.com", "teacher")).toBe("teacher");
    expect(keyOf("https://api.openai.com", "student")).toBe("openai");
    expect(keyOf("https://example.org", "student")).toBe("general");
    expect(keyOf("https://example.org", "student", { REWARDTREE_STUDENT_API_KEY: "" })).toBe("");
  });

  test("OPENAI_API_KEY is sent to the server of OPENAI_BASE_URL, and another's 401 says why it got none", async () => {
    const guarded = ({ headers, body }, response) =>
      headers.authorization ? completion(body) : sendJson(response, 401, { error: "Unauthorized" });
    const [named, other] = [await mockServer(guarded), await mockServer(guarded)];
    withKeys({ OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${named.url}/v1` });
    await ask(named);
    expect(named.posts[0].headers.authorization).toBe(`Bearer ${KEY}`);
    expect(await refusal(ask(other))).toMatch(/REWARDTREE_API_KEY.*OPENAI_BASE_URL/);
    expect(JSON.stringify([other.gets, other.posts])).not.toContain(KEY);
  });

  const encoded = encodeURIComponent(KEY);
  test.each([
    ["the environment", { REWARDTREE_API_KEY: KEY }, (url) => url, `Bearer ${KEY}`],
    ["the URL's user info", {}, (url) => url.replace("//", `//me:${encoded}@`), `Basic ${btoa(`me:${KEY}`)}`],
    ["the URL's query", {}, (url) => `${url}/v1?key=${encoded}`, `?key=${encoded}`],
  ])("a key in %s is sent, and its echo is in no event or error", async (_, keys, address, sent) => {
    withKeys(keys);
    const server = await mockServer(({ url, headers }, response, count) =>
      sendJson(response, count === 1 ? 500 : 401, { error: `Bad key ${KEY} in ${headers.authorization} for ${url}` }),
    );
    const events = [];
    const error = await failure(ask(server, { endpoint: address(server.url), onProgress: (e) => events.push(e) }));
    expect(`${server.posts[0].headers.authorization} ${server.posts[0].url}`).toContain(sent);
    for (const shown of [inspect(error, { showHidden: true, depth: null }), JSON.stringify(events)]) {
      expect(shown).toContain("Bad key [hidden]");
      for (const secret of ["0123456789", btoa(`me:${KEY}`)]) expect(shown).not.toContain(secret);
    }
  });

  test("a stand-in key does not change generated text", async () => {
    withKeys({ REWARDTREE_API_KEY: "ollama" });
    expect((await ask(await mockServer(() => ({ choices: [choice("Run ollama.")] })))).text).toBe("Run ollama.");
  });

  test("an address that is malformed, or given as the model, is refused without being quoted", async () => {
    const { url } = await mockServer();
    const keyed = `${url}?key=0123456789`;
    for (const options of [{ endpoint: keyed.replace("http://", "") }, { endpoint: [keyed] }, { model: keyed }]) {
      const message = await refusal(generate({ prompt: "Hi", ...options }));
      expect([message.includes("--endpoint"), message.includes("0123456789")]).toEqual([true, false]);
    }
  });

  test("a redirect is followed within the server only", async () => {
    const other = await mockServer();
    const redirecting = (location) =>
      mockServer(({ url, body }, response) =>
        url === "/moved" ? completion(body) : sendJson(response, 307, {}, { location }),
      );
    expect((await ask(await redirecting("/moved"))).text).toContain("Hi at");
    expect(await refusal(ask(await redirecting(`${other.url}/moved`)))).toContain("was not followed");
    expect(other.posts).toEqual([]);
  });
});

describe("scoring", () => {
  const rows = Array.from({ length: 40 }, (_, index) => ({ prompt: "Q", response: "x".repeat(index) }));
  const open = async (endpoint, options = {}) =>
    endpointScorer(
      new EndpointClient({ endpoint, role: "model", concurrency: 2, timeout: 60, retries: 0, ...options }, {}),
      options,
      ({ prompt, response }) => prompt + response,
    );
  const lengthScorer = ({ url, body }) =>
    url === "/get_reward"
      ? { rewards: body.query.map((text) => text.length) }
      : { data: body.input.map((text, index) => ({ index, probs: [text.length] })).reverse() };

  test.each([
    ["/get_reward", undefined, "/get_reward"],
    ["/classify", undefined, "/classify"],
    ["", "openrlhf", "/get_reward"],
    ["/v1", "vllm", "/classify"],
  ])("the address '%s' with protocol %s gives scores in row order from %s", async (path, protocol, route) => {
    const server = await mockServer(lengthScorer);
    const scores = await (await open(server.url + path, { protocol })).score(rows);
    expect(scores.map(({ score }) => score)).toEqual(rows.map((_, index) => index + 1));
    expect(server.posts[0].url).toBe(route);
    if (route === "/classify") expect(server.posts[0].body).toMatchObject({ use_activation: false, activation: false });
  });

  test.each([
    ["/v1/classify", undefined],
    ["/classify", undefined],
    ["/v1", "vllm"],
  ])("SGLang at '%s' gives its raw scores, even for one text", async (path, protocol) => {
    const server = await mockServer(sglangScorer((text) => -text.length));
    const scorer = await open(server.url + path, { protocol });
    expect(await scorer.score([rows[4]])).toEqual([{ score: -5, truncated: false }]);
    expect((await scorer.score(rows)).map(({ score }) => score)).toEqual(rows.map((_, index) => -index - 1));
    expect(server.posts).toHaveLength(2 + 3);
  });

  test("a softmax of one output is refused where the raw scores are out of reach", async () => {
    const server = await mockServer(sglangScorer(() => 0, { gateway: true }));
    expect(await refusal((await open(`${server.url}/v1/classify`)).score([rows[0]]))).toContain("1.0 for every text");
  });

  test("a server that has only ever given one score is refused, and one that has given two is not", async () => {
    const server = await mockServer(({ body }) => ({ rewards: body.query.map((text) => (text === "Q" ? 1 : 0.5)) }));
    const [constant, varied] = [await open(`${server.url}/get_reward`), await open(`${server.url}/get_reward`)];
    expect(await constant.score(Array(30).fill(rows[1]))).toHaveLength(30);
    expect(await constant.score(rows.slice(1, 5))).toHaveLength(4);
    expect(await refusal(constant.score(rows.slice(5, 9)))).toContain("same score, 0.5, to all 8 different texts");
    await varied.score(rows.slice(0, 2));
    expect(await varied.score(rows.slice(2))).toHaveLength(38);
  });

  test.each([
    ["/get_reward", { rewards: [3, 4], truncated: [false, true] }],
    [
      "/classify",
      {
        data: [
          { index: 1, probs: [4], truncated: true },
          { index: 0, probs: [3] },
        ],
      },
    ],
  ])("%s passes on which texts the server cut", async (path, reply) => {
    const scores = await (await open((await mockServer(() => reply)).url + path)).score(rows.slice(0, 2));
    expect(scores).toEqual([
      { score: 3, truncated: false },
      { score: 4, truncated: true },
    ]);
  });

  test("an address that does not show the protocol, or shows another, is refused", async () => {
    const { url } = await mockServer();
    expect(await refusal(open(url))).toContain("/get_reward");
    expect(await refusal(open(`${url}/classify`, { protocol: "openrlhf" }))).toContain("/classify");
  });

  test.each([
    ["/get_reward", '{"rewards":[1]}', "1 scores for 2 texts"],
    ["/get_reward", '{"rewards":[1,null]}', "null as a score"],
    ["/get_reward", '{"rewards":[1,1e999]}', "Infinity as a score"],
    ["/get_reward", '{"rewards":[1,NaN]}', "NaN"],
    ["/classify", '{"data":[{"index":0,"probs":[1,2]},{"index":1,"probs":[1,2]}]}', "[1,2] as a score"],
    ["/classify", '{"ok":true}', "no list of scores"],
  ])("%s answering %s is an error", async (path, reply, cause) => {
    const server = await mockServer((_, response) => void response.end(reply));
    expect((await failure((await open(server.url + path)).score(rows.slice(0, 2)))).message).toContain(cause);
  });
});
