import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { range } from "../../../src/base/numbers.js";
import { loadScorer } from "../../../src/commands/shared/load-scorer.js";
import { startCli } from "../../support/cli.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../../support/data-files.js";
import { judgeReply, mockJudge, shown, yes } from "../../support/mock-judge.js";
import { choice, mockServer, openAiReasoner, sendJson, withKeys } from "../../support/mock-server.js";

const rowsOf = (...responses) => responses.map((response) => ({ prompt: "2+2?", response }));

async function judged(options, rows = rowsOf("4")) {
  await using scorer = await loadScorer({ judge: "tiny", judgeCache: "none", retries: 0, ...options });
  const results = await scorer.score(rows, options);
  return { results, scores: results.map(({ score }) => score), cost: scorer.cost(), identity: scorer.identity };
}

const through = async (handle, options = {}, rows = undefined) =>
  judged({ judgeEndpoint: (await mockServer(handle)).url, ...options }, rows);
const scoreOf = async (tokens, options = {}, extras = {}) =>
  (await through(({ body }) => judgeReply(body, tokens, extras), options)).scores[0];
const refuse = (response, status, message) => sendJson(response, status, { error: { message } });

beforeEach(() => withKeys());

describe("the score", () => {
  test("is the chance of Yes among the verdicts, in all their spellings", async () => {
    expect(await scoreOf([{ Yes: 0.5, No: 0.15, The: 0.15, " yes": 0.1, NO: 0.05, Not: 0.05 }])).toBeCloseTo(0.75, 12);
  });

  test("is the expected number on a range", async () => {
    const first = new Map([["4", 0.5]]).set("5", 0.3).set("2", 0.1).set("9", 0.1);
    expect(await scoreOf([first, "/", "5"], { verdicts: "1-5" })).toBeCloseTo((2 + 1.5 + 0.2) / 0.9, 12);
  });

  test("also comes as a probability from 0 to 1, unless there is no verdict", async () => {
    const { named } = await mockJudge((body) => [shown(body)]);
    const { results } = await judged({ ...named, verdicts: "1-5" }, rowsOf("1", "4", "Hm"));
    expect(results.map(({ probability }) => probability)).toEqual([0, 0.75, undefined]);
  });

  test("follows the order of the verdicts, with a warning if the good one seems to be first", async () => {
    const warnings = [];
    const onProgress = ({ kind, message }) => kind === "warning" && warnings.push(message);
    for (const [verdicts, value] of [
      ["Fail,Pass", 1],
      ["Pass,Fail", 0],
    ])
      expect(await scoreOf(["Pass"], { verdicts, onProgress })).toBe(value);
    expect(warnings).toEqual([expect.stringContaining("Pass scores 0 and Fail scores 1")]);
  });

  test("comes from the text where a token may begin 1 or 10, and from the probabilities where 10 is one token", async () => {
    const nineOr = (other) => new Map([["9", 0.6]]).set(other, 0.4);
    expect(await scoreOf([nineOr("1")], { verdicts: "1-10" })).toBe(9);
    expect(await scoreOf([nineOr("10")], { verdicts: "1-10" })).toBeCloseTo(9.4, 12);
  });

  test("is read at the first piece of a verdict of several tokens", async () => {
    expect(await scoreOf([{ PA: 0.8, F: 0.2 }, "SS"], { verdicts: "Fail,Pass" })).toBeCloseTo(0.8, 12);
  });

  test("is read at the start of a reply without a verdict, if the judge weighed the verdicts there", async () => {
    expect(await scoreOf([{ The: 0.6, Yes: 0.3, No: 0.1 }, " response"])).toBeCloseTo(0.75, 12);
    expect(await scoreOf([{ The: 0.9, Yes: 0.05, No: 0.05 }, " response"])).toBeNaN();
    expect(await scoreOf([{ I: 0.7, No: 0.3 }, " cannot"])).toBeNaN();
    expect(await scoreOf([yes(0.25), " doubt"])).toBeNaN();
  });

  test("is read at the verdict, and not in the thought or the explanation before it", async () => {
    const thought = ["<think>", yes(0.99), "?", "</think>"];
    const answer = ["I", " first", " said ", yes(0.9), ".\n", "Verdict", ":", { " Yes": 0.6, " No": 0.4 }];
    expect(await scoreOf(answer, { judgeThink: true }, { thought, end: ["<|im_end|>"] })).toBeCloseTo(0.6, 12);
    expect(await scoreOf([...thought, yes(0.3)])).toBeCloseTo(0.3, 12);
  });

  test("comes from the text of a server that sends no probabilities, with one note", async () => {
    const notes = [];
    const handle = ({ body }) => ({ choices: [choice(shown(body) === "4" ? "Yes." : "No.")] });
    const { scores } = await through(handle, { onProgress: ({ message }) => notes.push(message) }, rowsOf("4", "5"));
    expect(scores).toEqual([1, 0]);
    expect(notes.filter((note) => note?.includes("no token probabilities"))).toHaveLength(1);
  });

  test("comes from the text of a reasoning model that forbids them, after its thought", async () => {
    const reasoner = openAiReasoner({ answer: "No, it is five." });
    const handle = (post, response) =>
      post.body.logprobs
        ? refuse(response, 403, "You are not allowed to request logprobs from this model")
        : reasoner(post, response);
    expect((await through(handle)).results).toEqual([{ score: 0, probability: 0, truncated: false }]);
  });

  test.each([
    "Invalid value for 'top_logprobs': must be less than or equal to 5.",
    "Requested sample logprobs of 20, which is greater than max allowed: 5",
  ])("comes from fewer listed tokens after %j", async (message) => {
    const handle = ({ body }, response) =>
      body.top_logprobs > 5 ? refuse(response, 400, message) : judgeReply(body, [yes(0.7)]);
    expect((await through(handle)).scores[0]).toBeCloseTo(0.7, 12);
  });
});

test("a reply without a verdict, a withheld one and a filtered prompt give no score, and rank last", async () => {
  const server = await mockServer(({ body }, response) => {
    if (shown(body) === "withheld") return { choices: [choice(null, "content_filter")] };
    if (shown(body) === "filtered")
      return refuse(
        response,
        400,
        "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
      );
    return judgeReply(body, shown(body) === "vague" ? ["Hard", " to", " say"] : [yes(Number(shown(body)))]);
  });
  await using scorer = await loadScorer({ judge: "tiny", judgeEndpoint: server.url, judgeCache: "none" });
  expect(await scorer.rank("Q", ["vague", "0.25", "withheld", "filtered", "0.5"])).toMatchObject([
    { response: "0.5", score: 0.5 },
    { response: "0.25", score: 0.25 },
    { response: "vague", score: NaN, unparsed: "Hard to say" },
    { response: "withheld", score: NaN, unparsed: "" },
    { response: "filtered", score: NaN, unparsed: "" },
  ]);
});

test("a text over the server's context loses its middle, and the rubric stays whole", async () => {
  const server = await mockServer(({ body }, response) =>
    body.messages[0].content.length > 1000
      ? refuse(response, 400, "This model's maximum context length is 1000 tokens. However, you requested more.")
      : judgeReply(body, [yes(0.75)]),
  );
  const rubric = dataFile("rubric.txt", Buffer.from("\uFEFFPréférez\r\nle vrai.", "utf16le"));
  const { results } = await judged({ judgeEndpoint: server.url, rubric }, rowsOf(`start ${"😀".repeat(2000)} end`));
  expect(results).toEqual([{ score: 0.75, probability: 0.75, truncated: true }]);
  const { body } = server.posts.at(-1);
  expect([shown(body, "rubric"), shown(body, "conversation")]).toEqual(["Préférez\nle vrai.", "2+2?"]);
  expect(shown(body)).toMatch(/^start (😀)+\n\[…\]\n(😀)+ end$/u);
});

describe("a pairwise judge", () => {
  /** Its chance of A is 0.6, plus 0.3 if the first is longer, less 0.3 if it is shorter. */
  const biased = (body) => {
    const a = 0.6 + 0.3 * Math.sign(shown(body, "response_a").length - shown(body, "response_b").length);
    return shown(body, "response_a") === "?" ? ["Neither"] : [a > 0.5 ? { A: a, B: 1 - a } : { B: 1 - a, A: a }];
  };
  const near = (value) => expect.closeTo(value, 12);

  test("is asked in both orders, so that its taste for the first position cancels", async () => {
    await using scorer = await loadScorer({ ...(await mockJudge(biased)).named, pairwise: true });
    const pairs = ["long,no", "ab,cd", "?,no"].map((text) => ({
      prompt: "Q",
      a: text.split(",")[0],
      b: text.split(",")[1],
    }));
    expect(await scorer.compare(pairs)).toEqual([
      { preference: near(0.8), aFirst: near(0.9), bFirst: near(0.7), truncated: false },
      { preference: 0.5, aFirst: near(0.6), bFirst: near(0.4), truncated: false },
      { preference: NaN, aFirst: NaN, bFirst: near(0.1), truncated: false, unparsed: "Neither" },
    ]);
  });

  test("ranks by the mean chance of beating each other response", async () => {
    await using scorer = await loadScorer({ ...(await mockJudge(biased)).named, pairwise: true });
    const ranked = await scorer.rank("Q", ["bb", "a", "ccc"]);
    expect(ranked.map(({ index, score }) => [index, score])).toEqual([
      [2, near(0.8)],
      [0, near(0.5)],
      [1, near(0.2)],
    ]);
  });
});

describe("paid answers", () => {
  const filesIn = (folder) =>
    readdirSync(folder, { recursive: true })
      .filter((name) => name.endsWith(".json"))
      .map((name) => join(folder, name));

  test("are stored by default, so that a rerun needs no server, and equal rows are asked once", async () => {
    const { server, named } = await mockJudge((body) => (shown(body) === "?" ? ["Hm"] : [yes(0.75)]));
    const home = dataFolder();
    vi.stubEnv("XDG_CACHE_HOME", home);
    const run = () => judged({ ...named, judgeCache: undefined }, rowsOf("4", "?", "4"));
    const first = await run();
    await server.close();
    const second = await run();
    expect(second.results).toEqual(first.results);
    expect(first.cost).toMatchObject({ requests: 2, inputTokens: 200, outputTokens: 2, storedAnswers: 0 });
    expect(second.cost).toMatchObject({ requests: 0, inputTokens: 0, outputTokens: 0, storedAnswers: 2 });
    expect(filesIn(join(home, "rewardtree/judge"))).toHaveLength(2);
  });

  test("are not used for another model, server, rubric, scale or text, but are under another key", async () => {
    const [{ server, named }, other] = [await mockJudge(() => ["Yes"]), await mockJudge(() => ["Yes"])];
    const base = { ...named, judgeCache: dataFolder(), judgeEndpoint: `${server.url}?key=first-made-up-key` };
    const { identity } = await judged(base);
    const rubric = dataFile("rubric.txt", "Be kind.");
    for (const change of [{ judge: "big" }, { rubric }, { verdicts: "Yes,No" }, { judgeThink: true }]) {
      const run = await judged({ ...base, ...change });
      expect([run.cost.requests, run.identity === identity]).toEqual([1, false]);
    }
    for (const judgeEndpoint of [other.server.url, `${server.url}?deployment=b`])
      expect((await judged({ ...base, judgeEndpoint })).cost.requests).toBe(1);
    expect((await judged(base, rowsOf("5"))).cost.requests).toBe(1);
    expect((await judged({ ...base, judgeEndpoint: `${server.url}?key=another` })).cost.requests).toBe(0);
  });

  test("hold no key, even one that the server echoes, and a damaged one is asked again", async () => {
    const key = "made-up-key-0123456789";
    withKeys({ REWARDTREE_JUDGE_API_KEY: key });
    const { server, named } = await mockJudge(() => [{ Yes: 0.6, No: 0.2, [key]: 0.2 }, `. ${key}`]);
    const options = { ...named, judgeCache: dataFolder() };
    await judged(options);
    const [file] = filesIn(options.judgeCache);
    expect(server.posts[0].headers.authorization).toBe(`Bearer ${key}`);
    expect(readFileSync(file, "utf8")).not.toContain(key);
    writeFileSync(file, '{"format_version":1,"te');
    expect(await judged(options)).toMatchObject({ scores: [expect.closeTo(0.75, 12)], cost: { requests: 1 } });
  });

  test("survive a kill", async () => {
    const server = await mockServer(({ body }, _, count) =>
      count === 4 ? void run.child.kill("SIGKILL") : judgeReply(body, [yes(0.75)]),
    );
    const [rows, judgeCache] = [rowsOf(...range(6).map(String)), dataFolder()];
    const flags = ["--judge", "tiny", "--judge-endpoint", server.url, "--judge-cache", judgeCache, "--concurrency", 1];
    const run = startCli(["score", "--data", dataFile("rows.jsonl", jsonLines(rows)), ...flags]);
    await run.finished;
    const { cost } = await judged({ judgeEndpoint: server.url, judgeCache }, rows);
    expect(cost).toMatchObject({ storedAnswers: 3, requests: 3 });
  });

  test("need a folder that can be written, before anything is paid for", async () => {
    const { server, named } = await mockJudge(() => ["Yes"]);
    expect(await refusal(judged({ ...named, judgeCache: join(dataFile("file", ""), "below") }))).toContain(
      "--judge-cache",
    );
    expect(server.posts).toEqual([]);
  });
});
