import { inspect } from "node:util";
import { expect, test } from "vitest";
import { collectLatent, collectShotBeams, worker } from "../../src/index.js";
import { QueueAddress } from "../../src/jobs/queue/address.js";
import { packAttempts, unpackAttempts } from "../../src/latent/attempts-payload.js";
import { beamJob } from "../../src/selector/beams.js";
import { unpackQuery } from "../../src/selector/query-payload.js";
import { latentTask, shotTask } from "../support/collections.js";
import { dataFolder, refusal } from "../support/data-files.js";

test("an address gives its login to the client, and to nothing that is shown", async () => {
  const address = new QueueAddress("rediss://ana:p%40ss-word@[::1]:7000/3");
  expect(address.options()).toEqual({
    host: "::1",
    port: 7000,
    db: 3,
    username: "ana",
    password: "p@ss-word",
    tls: {},
  });
  expect(address.shown).toBe("rediss://[::1]:7000/3");
  expect(inspect(address) + address.quote("ERR p@ss-word, with args beginning with: 'p@ss'")).not.toContain("p@ss");
  for (const queue of [
    "http://:hunter2@localhost",
    "redis://:hunter2@localhost/x",
    "redis://localhost?password=hunter2",
  ]) {
    for (const run of [() => worker({ queue }), () => collectLatent({ ...latentTask(), queue })]) {
      expect(await refusal(run())).toMatch(/^--queue is not a Redis address(?![^]*hunter2)/);
    }
  }
  expect(await refusal(worker({}))).toContain("--queue is required");
});

test("a caller's own answerer is refused with a queue", async () => {
  const options = { ...shotTask(), model: undefined, out: dataFolder(), queue: "redis://queue.invalid", dryRun: true };
  const answerer = { name: "mine", generate: () => "sea" };
  expect(await refusal(collectShotBeams({ ...options, answerer }))).toContain("workers cannot call it");
});

test("a tree comes back bit for bit, and a damaged one is refused", () => {
  const vector = Float32Array.of(0, 1e-42, -0, 1 / 3).subarray(1);
  const node = {
    id: 0,
    agent: 0,
    parentId: null,
    latents: [vector],
    hidden: vector,
    score: 0.1,
    label: null,
    status: "pruned",
    rollouts: [],
  };
  const sent = (changes) =>
    unpackAttempts(JSON.parse(JSON.stringify(packAttempts({ nodes: [{ ...node, ...changes }] }))), 3, 1);
  expect(sent({})).toEqual({ nodes: [node] });
  const answer = { decodedAnswer: "1", extractedAnswer: "1", isCorrect: null, truncated: false };
  const states = { state: vector, meanLogProbability: -0.5, tokens: 1 };
  const leaf = { judgerState: vector, rollouts: [{ ...answer, ...states }] };
  expect(sent(leaf)).toEqual({ nodes: [{ ...node, ...leaf }] });
  expect(() => sent({ judgerState: Float32Array.of(1, NaN, 1) })).toThrow("NaN");
  expect(() => sent({ hidden: vector.subarray(1) })).toThrow("expected 3 numbers");
  expect(() => sent({ hidden: Float32Array.of(1, NaN, 1) })).toThrow("NaN");
  expect(() => sent({ parentId: 0 })).toThrow("not a sound tree");
  expect(() => sent({ label: 1 })).toThrow("label");
});

test("an item cannot name a path as its image, and a beam cannot leave its pool", () => {
  const item = (image) => ({
    ...{ index: 0, files: new Map() },
    input: {
      sequences: [[]],
      answers: [],
      answerSource: "plain",
      items: [{ index: 0, question: "?", shownAnswer: "", image }],
    },
  });
  expect(() => unpackQuery(item("test/fixtures/images/wide.png"), {})).toThrow("items.0.image");
  expect(() => unpackQuery(item("a".repeat(64)), {})).toThrow("without example 0");
  const { codec } = beamJob([], {}, { shots: 2, beamWidth: 1, scorer: "accuracy" }, {});
  const complete = (row) => codec.complete({ index: 0, pool: [1, 2] }, { rows: [row], gains: [0.5], singles: [0, 1] });
  expect(complete([2, 1])).toEqual({ queryId: 0, rows: [[2, 1]], gains: [0.5], pool: [1, 2] });
  for (const row of [[2, 3], [2, 2], [2]]) expect(() => complete(row)).toThrow("not valid");
});
