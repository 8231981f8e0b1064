import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { resolveFlags } from "../../src/commands/latent/collect.js";
import { solve, trainPrm } from "../../src/index.js";
import { chainOf } from "../../src/latent/labels.js";
import { loadLatentModel } from "../../src/latent/latent-model.js";
import { readGenerator } from "../../src/latent/prm/generator.js";
import { solveQuestion, winnerOf } from "../../src/latent/solve.js";
import { openSource } from "../../src/models/source.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { testStorage } from "../support/engine.js";
import { collect, SMALL, sums } from "../support/latent.js";

const EXACT = { precision: "f32", temperature: 0, noiseScale: 4 };

async function smallModel() {
  const loading = { precision: "f32", availableBytes: 2 ** 32, latentSpaceRealign: false };
  return loadLatentModel(await testStorage({ threads: 1 }), await openSource(SMALL.model), loading, {});
}

test("pruning level by level decodes the leaves that a search of the whole tree would choose", async () => {
  const { nodes } = await collect({ ...EXACT, branching: "4,2,2" });
  const worth = (chain) => 0.5 + chain.at(-1).at(-1)[0] / 100;
  let kept = [{ id: null }];
  for (const count of [2, 2, 3]) {
    const level = nodes.filter(({ parentId }) => kept.some(({ id }) => id === parentId));
    kept = level.sort((a, b) => worth(chainOf(nodes, b)) - worth(chainOf(nodes, a))).slice(0, count);
  }

  const solution = await solveQuestion(
    await smallModel(),
    { index: 0, question: sums(1)[0].question, kind: "number" },
    { ...resolveFlags({ ...SMALL, ...EXACT })[0], shape: { branching: [4, 2, 2] } },
    { prm: { score: async (chains) => chains.map(worth), latentSteps: [2], stateProbes: {} }, keep: [2, 2, 3] },
    {},
  );
  expect(solution.nodes).toBe(12);
  expect(solution.candidates).toMatchObject(
    kept.map((leaf) => ({
      text: leaf.rollouts[0].decodedAnswer,
      score: expect.closeTo(worth(chainOf(nodes, leaf)), 6),
    })),
  );
});

test("the judger's first state chooses the leaves, and their answers' states choose among them", async () => {
  const { nodes } = await collect({ ...EXACT, branching: "4,2,2" });
  const size = nodes[0].hidden.length;
  // Each probe reads one coordinate.
  const reading = (at) => ({
    weight: Float32Array.from({ length: size }, (_, i) => Number(i === at)),
    calibration: { scale: 1, offset: 0 },
  });
  const expected = nodes
    .filter(({ agent }) => agent === 2)
    .sort((a, b) => b.judgerState[0] - a.judgerState[0])
    .slice(0, 5)
    .map(({ rollouts: [answer] }) => answer)
    .sort((a, b) => b.state[1] - a.state[1]);

  const stateProbes = { judger: reading(0), answer: reading(1) };
  const solution = await solveQuestion(
    await smallModel(),
    { index: 0, question: sums(1)[0].question, kind: "number" },
    { ...resolveFlags({ ...SMALL, ...EXACT })[0], shape: { branching: [4, 2, 2] }, generateBs: 2 },
    { prm: { score: async (chains) => chains.map(() => 0.5), latentSteps: [2], stateProbes }, keep: [4, 8, 5] },
    {},
  );
  expect(solution.candidates).toMatchObject(
    expected.map(({ decodedAnswer, state }) => ({
      text: decodedAnswer,
      score: expect.closeTo(1 / (1 + Math.exp(-state[1])), 4),
    })),
  );
  expect(solution.tokens).toBe(expected.reduce((total, { tokens }) => total + tokens, 0));
});

test("the weighted vote is neither the plain vote nor the best candidate", () => {
  const ballots = [
    ["1", 0.1],
    ["1", 0.1],
    ["1", 0.1],
    ["2", 0.4],
    ["2", 0.4],
    ["3", 0.7],
    [null, 0.9],
  ];
  const candidates = ballots.map(([answer, score]) => ({ answer, score }));
  expect([winnerOf(candidates, true), winnerOf(candidates, false), winnerOf(candidates.slice(-1), true)]).toEqual([
    "2",
    "1",
    null,
  ]);
});

describe("solve follows the collection", () => {
  const grader = ({ response }) => response.length % 2 === 0;
  const trained = async (options) => {
    const { result, questions } = await collect({ rows: sums(6), grader, precision: "f32", ...options });
    const training = { architecture: "probe", epochs: 1, holdOut: 0, validationShare: 0, threads: 1 };
    const { out: prm } = await trainPrm({ data: result.out, out: join(dataFolder(), "prm"), ...training });
    return { prm, question: questions[0] };
  };

  test.for([
    { branching: "2,1,2", rows: sums(6).map(({ question }) => ({ question, gold: "b" })) },
    { numPaths: 3, prmDisablePruning: true, rollouts: 2 },
  ])("and writes the same texts, in case %#", async (options) => {
    const { prm, question } = await trained(options);
    const { candidates } = await solve({ prm, question: question.question, keep: "9,9,9", threads: 1 });
    const texts = question.nodes.flatMap(({ rollouts }) => rollouts.map(({ decodedAnswer }) => decodedAnswer));
    expect(candidates.map(({ text }) => text).sort()).toEqual(texts.sort());
  });

  test("or refuses, where that had trees with no steps", async () => {
    const { prm } = await trained({ branching: "2,1,2", latentSteps: 0 });
    await expect(solve({ prm, question: "1+1?", threads: 1 })).rejects.toThrow("--method baseline");
  });

  test("and a folder of unlike collections gets a warning", async () => {
    const [parent, said] = [dataFolder(), []];
    for (const latentFeedback of ["hidden", "soft"])
      await collect({ latentFeedback, out: join(parent, latentFeedback) });
    await readGenerator([parent], { onProgress: ({ message }) => said.push(message) });
    expect(said.join()).toContain('--latent-feedback "hidden" and "soft"');
  });
});

test("a PRM of plain samples draws as many as its data had, and grows no tree", async () => {
  const grader = ({ response }) => response.length % 2 === 0;
  const sampling = { method: "baseline", rollouts: 5, precision: "f32" };
  const { result, questions } = await collect({ rows: sums(8), ...sampling, grader });
  const { out: prm } = await trainPrm({ data: result.out, out: join(dataFolder(), "prm"), threads: 1 });
  const { nodes, candidates } = await solve({ prm, question: questions[0].question, precision: "f32", threads: 1 });
  expect(nodes).toBe(0);
  expect(candidates.map(({ text }) => text).sort()).toEqual(questions[0].rollouts.map((r) => r.decodedAnswer).sort());
  expect(candidates[0].score).toBeGreaterThan(candidates.at(-1).score);
});

test("without a PRM every leaf is decoded, and the answer is the collection's", async () => {
  const { questions } = await collect({ ...EXACT, branching: "4,2,2", maxNewTokens: 6 });
  const solution = await solve({ ...SMALL, ...EXACT, question: questions[0].question });
  expect(solution).toMatchObject({ nodes: 28, answer: questions[0].finalAnswer });
  const texts = questions[0].nodes.flatMap(({ rollouts }) => rollouts.map(({ decodedAnswer }) => decodedAnswer));
  expect(solution.candidates.map(({ text }) => text).sort()).toEqual(texts.sort());
});

test("a trained PRM brings the settings of its data, and refuses what it cannot read", async () => {
  const grader = ({ response }) => response.length % 2 === 0;
  const { result } = await collect({ rows: sums(12), branching: "3,2,1", noiseScale: 4, grader });
  const { out: prm } = await trainPrm({ data: result.out, out: join(dataFolder(), "prm"), epochs: 1, threads: 1 });
  const asked = { prm, question: "7+1?", threads: 1 };

  const { nodes, candidates } = await solve({ ...asked, keep: "1,2,1" });
  expect([nodes, candidates.length]).toEqual([3 + 2 + 2, 1]);
  const said = [];
  await solve({ ...asked, noiseScale: 1, onProgress: ({ message }) => said.push(message) });
  expect(said.join()).toMatch(/The PRM's data had --noise-scale 4/);
  expect(await refusal(solve({ ...asked, latentSteps: 3 }))).toMatch(/--latent-steps 2, not 3/);
  expect(await refusal(solve({ ...asked, prm: result.out }))).toMatch(/no PRM is here/);
  expect(await refusal(solve({ question: "7+1?" }))).toMatch(/--model is required/);
});

test("a PRM of a multiple-choice task asks for a letter, and options that go unused or unknown are reported", async () => {
  const rows = sums(8).map(({ question }) => ({ question, gold: "A" }));
  const grader = ({ response }) => response.length % 2 === 0;
  const { result } = await collect({ rows, task: "gpqa", branching: "2,1,1", grader });
  const { out: prm } = await trainPrm({ data: result.out, out: join(dataFolder(), "prm"), epochs: 1, threads: 1 });
  const run = async (options) => {
    const said = [];
    const onProgress = ({ message }) => said.push(message);
    const { candidates } = await solve({ ...SMALL, branching: "1,1,1", question: "7+1?", onProgress, ...options });
    return { candidates, said: said.join() };
  };
  const { candidates } = await run({ prm });
  expect(candidates).toEqual((await run({ prm, answerKind: "choice" })).candidates);
  expect(candidates).not.toEqual((await run({ prm, answerKind: "number" })).candidates);
  expect((await run({ keep: "1,1,1" })).said).toMatch(/--keep has no effect/);

  const file = join(prm, "prm_config.json");
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), generator: undefined }));
  expect((await run({ prm })).said).toMatch(/does not record how its data was made/);
});
