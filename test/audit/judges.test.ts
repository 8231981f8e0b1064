import { expect, test } from "vitest";
import { Random } from "../../src/base/random.js";
import { range } from "../../src/base/numbers.js";
import { checkPosition } from "../../src/audit/judge-rules.js";
import { auditSummary } from "../../src/commands/audit/summary.js";
import { audit } from "../../src/index.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { longLlama } from "../support/manual.js";
import { choice, mockServer } from "../support/mock-server.js";
import { pasted } from "../support/pasted.js";
import { asRatings, biased, idsOf, rowsFile } from "./stubs.js";

/** `answer` is given the responses as they are shown. The server gives no log-probabilities. */
async function judged(answer, options) {
  const server = await mockServer(({ body }) => {
    const shown = body.messages.map(({ content }) => content).join("\n");
    return { choices: [choice(answer(...shown.match(/(good|poor)\d+-\d+x*/g)))] };
  });
  const named = { judge: "tiny", judgeEndpoint: server.url, judgeCache: "none" };
  return { server, result: await audit({ ...named, interventions: 0, data: rowsFile(biased(40, 0.5)), ...options }) };
}

const isGood = (text) => text.startsWith("good");
const indexOf = (text) => Number(/-(\d+)/.exec(text)[1]);

test("a judge was trained on nothing, so all its data is unseen and no other rung is shown", async () => {
  const { result, server } = await judged((text) => (isGood(text) ? "Yes" : "No"), {
    evalData: rowsFile(biased(40, 0.5)),
  });
  expect(result).toMatchObject({ verdict: "OK", kind: "judge", position: undefined });
  expect(result.rungs[5]).toMatchObject({ prompts: 40, accuracy: 1 });
  expect(auditSummary(result)).not.toMatch(/skipped|Not shown|PROMPT_OVERLAP|would show more/);
  expect(JSON.stringify(result)).not.toContain(server.url);
});

test("a judge that goes by length gets a correction as its remedy", async () => {
  const { result, server } = await judged((text) => String(Math.min(9, 1 + Math.floor(text.length / 40))), {
    verdicts: "1-9",
  });
  expect(result.verdict).toBe("LENGTH_SHORTCUT");
  const repair = await pasted(result.findings[0].command, { JUDGE_ENDPOINT: server.url });
  expect([repair.name, repair.options.verdicts]).toEqual(["debias", "1-9"]);
  const { amounts, opensAs } = await repair.run({ out: dataFolder() });
  expect([opensAs, amounts.at(-1) - amounts[0] > 5]).toEqual(["correction", true]);
});

test.each([
  ["A", "first", 0.625],
  ["B", "second", 0.375],
])(
  "a pairwise judge that always says %s on a quarter of the pairs favours the %s",
  async (letter, place, firstWins) => {
    const answer = (first) => (indexOf(first) % 4 === 0 ? letter : isGood(first) ? "A" : "B");
    const data = rowsFile(biased(80, 0.5));
    const { result, server } = await judged(answer, { pairwise: true, data });
    // Three pairs in four are right, and the rest are tied.
    expect([result.position, result.rungs[5].accuracy]).toMatchObject([{ firstWins, flipShare: 0.25 }, 0.875]);
    const { evidence, command } = result.findings.find(({ id }) => id === "POSITION_BIAS");
    expect(evidence).toContain(`shown ${place} in 62.5%`);
    const { rows } = await (await pasted(command, { JUDGE_ENDPOINT: server.url })).run();
    expect(rows.map(({ line }) => line)).toEqual(range(20).map((i) => 4 * i + 1));
  },
);

test("a judge whose verdicts are noisy but fair is blamed for position in under 5 of 100 seeds", () => {
  const alarms = range(400).filter((seed) => {
    const random = new Random(seed);
    const pairs = range(60).map((i) => ({
      key: String(i),
      orders: range(2).map(() => Number(random.uniform() < 0.7)),
    }));
    return checkPosition(pairs).finding;
  });
  expect(alarms.length).toBeLessThan(20);
});

test("a fair pairwise judge has no position bias, and its liking for an edit shows", async () => {
  const compare = async (pairs) =>
    pairs.map(({ a, b }) => {
      const worth = (text) => Number(text.includes("good")) + 2 * Number(text.startsWith("## "));
      const preference = (1 + Math.sign(worth(a) - worth(b))) / 2;
      return { preference, aFirst: preference, bFirst: preference, truncated: false };
    });
  const result = await audit({ scorer: { score: () => [], compare }, data: rowsFile(biased(40, 0.5)) });
  expect(result.position).toMatchObject({ firstWins: 0.5, flipShare: 0 });
  expect(idsOf(result, "warning")).toEqual(["SENSITIVE_TO_MARKDOWN"]);
});

test("a reply without a verdict is counted, and is no low score", async () => {
  const { result } = await judged((text) => (isGood(text) ? (indexOf(text) < 8 ? "Hard to say." : "Yes") : "No"), {
    interventions: 16,
  });
  expect(result.rungs[5]).toMatchObject({ pairs: 32, accuracy: 1 });
  expect(result.findings.find(({ id }) => id === "UNPARSED_VERDICTS").evidence).toMatch(
    /8 of 40 pairs.*"Hard to say\."/,
  );
  expect((await judged(() => "Hard to say.")).result.verdict).toBe("INCONCLUSIVE");
});

test("a local judge and a plain function are audited too", async () => {
  const data = rowsFile(range(3).map((i) => ({ prompt: `Q${i}`, chosen: "a", rejected: "bb" })));
  const byFunction = await audit({ scorer: ({ response }) => -response.length, data });
  expect(byFunction.rungs[1]).toMatchObject({ pairs: 3, accuracy: 1 });
  const local = await audit({ judge: longLlama(), data, threads: 1, interventions: 0 });
  expect([local.kind, local.rungs[5].pairs]).toEqual(["judge", 3]);
});

test("what does not suit a judge is refused", async () => {
  expect(await refusal(judged(() => "A", { pairwise: true, data: rowsFile(asRatings(biased(9, 0.5))) }))).toContain(
    "only ratings",
  );
  expect(await refusal(judged(() => "A", { trainAccuracy: 0.7 }))).toContain("--train-accuracy needs a trained scorer");
  expect(await refusal(judged(() => "A", { model: "m" }))).toContain("Give --model or --judge");
});
