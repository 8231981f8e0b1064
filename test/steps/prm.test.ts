import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { audit, evalFirstError, evalPrm, generate, loadScorer, merge, solve } from "../../src/index.js";
import { trainPolicy, trainPrm, trainReward } from "../../src/index.js";
import { readStepData } from "../../src/steps/data.js";
import { firstErrorFigures } from "../../src/steps/first-error.js";
import { searchSteps } from "../../src/steps/search.js";
import { prefixText } from "../../src/steps/writers.js";
import { dataFile, dataFolder, refusal } from "../support/data-files.js";
import { rowsFile, servedSteps, stepRows, TINY } from "../support/steps.js";

const training = (options) => ({ model: TINY, out: dataFolder(), epochs: 4, learningRate: 5e-3, ...options });
const read = async (file, column = []) => (await readStepData([file], { column }, {})).questions;

test("first-error figures agree with a hand calculation", () => {
  const solution = (labels, ...probabilities) => ({ labels, probabilities, steps: probabilities.length });
  const questions = [
    [solution([1, 0], 0.9, 0.2, 0.1, 0.1), solution([1, 1], 0.9, 0.5)],
    [solution([1, 0], 0.4, 0.1), solution([1, 1], 0.9, 0.35)],
    [solution([0], 0.9, 0.1, 0.1, 0.1)],
  ];
  expect(firstErrorFigures(questions, 0.5)).toMatchObject({
    errorAccuracy: { value: 1 / 3 },
    correctAccuracy: { value: 1 / 2 },
    f1: expect.closeTo(0.4),
    randomStep: 1 / 3,
    commonestStep: 2 / 3,
    bestThreshold: 0.35,
  });
  expect(firstErrorFigures([[solution([0], 0.9)], [solution([1], 0.9)]], 0.5).f1).toBe(0);
  expect(firstErrorFigures([[solution([1], 0.9)]], 0.5)).toMatchObject({ f1: null, errorAccuracy: null });
});

test("rows of TRL, ProcessBench and a table are read, and a bad one is named", async () => {
  const steps = ["a", "b", "c"];
  const rows = [
    { prompt: "Q ", completions: steps, labels: [true, 0.25, false] },
    { problem: "Q ", steps, label: 1 },
    { problem: "Q ", steps, label: -1 },
  ];
  const [{ question, solutions }, ...others] = await read(rowsFile(rows));
  expect([question, others, solutions.map(({ labels }) => labels)]).toEqual([
    "Q ",
    [],
    [
      [1, 0.25, 0],
      [1, 0],
      [1, 1, 1],
    ],
  ]);
  const table = dataFile("rows.csv", `q,completions,labels\nQ,"['a', 'b']","[True, False]"\n`);
  expect((await read(table, ["prompt=q"]))[0].solutions).toEqual([{ steps: ["a", "b"], labels: [1, 0] }]);
  for (const [change, cause] of [
    [{ labels: [true] }, /1 values for 3 steps/],
    [{ labels: [1, -1, 0] }, /label 2 cannot be the number -1/],
    [{ labels: undefined, label: 3 }, /from 0 to 2/],
    [{ completions: [] }, /is empty/],
    [{ completions: ["a", 1] }, /step 2 must be text/],
    [{ completions: undefined }, /no labelled steps/],
  ])
    expect(await refusal(read(rowsFile([rows[0], { ...rows[0], ...change }])))).toMatch(cause);
});

test("a PRM learns where rows go wrong, resumes to the same weights, and is not tested on what it has seen", async () => {
  const options = training({ data: rowsFile(stepRows(12)), holdOut: 0.25 });
  const result = await trainPrm(options);
  expect(result).toMatchObject({ architecture: "text", trainQuestions: 9, accuracy: null });
  expect(result.firstError).toMatchObject({ f1: 1, wrongSolutions: 6, rightSolutions: 3 });
  expect(await evalFirstError({ model: result.out, data: options.data })).toEqual({
    seenQuestions: 9,
    firstError: result.firstError,
  });

  const [out, stop] = [dataFolder(), new AbortController()];
  const onProgress = ({ task, done }) => task === "Training" && done === 5 && stop.abort();
  await expect(trainPrm({ ...options, out, signal: stop.signal, onProgress })).rejects.toThrow();
  expect(await refusal(trainPrm({ ...options, out, resume: true, separator: "\n\n" }))).toMatch(/data/);
  await trainPrm({ ...options, out, resume: true });
  const weights = (folder) => readFileSync(join(folder, "adapter_model.safetensors"));
  expect(weights(out).equals(weights(result.out))).toBe(true);

  const further = await trainPrm(
    training({ model: out, data: rowsFile(stepRows(2, 20)), holdOut: 0, learningRate: 1e-9 }),
  );
  expect(await evalFirstError({ model: further.out, data: options.data })).toMatchObject({
    seenQuestions: 9,
    firstError: { f1: 1 },
  });
  expect(await refusal(evalPrm({ model: out, data: dataFolder() }))).toMatch(/reads text/);
});

test("a step's probability learns its soft label, or its hard one", async () => {
  const rows = (first, labels) =>
    [0, 1, 2, 3].map((i) => ({ prompt: `${first + i}?`, completions: ["yes", "no"], labels }));
  const options = { data: rowsFile(rows(10, [0.25, 0])), evalData: rowsFile(rows(14, [true, true])), epochs: 40 };
  const passes = async (model, threshold) => {
    const data = rowsFile([{ prompt: "15?", completions: ["yes"], labels: [true] }]);
    return (await evalFirstError({ model, data, threshold })).firstError.correctAccuracy.value;
  };
  const [soft, hard] = [await trainPrm(training(options)), await trainPrm(training({ ...options, hardLabels: true }))];
  expect([await passes(soft.out, 0.18), await passes(soft.out, 0.32), await passes(hard.out, 0.8)]).toEqual([1, 0, 1]);
});

test("on a collection its choice beats the vote, and solve takes the collection's settings", async () => {
  const { result } = await servedSteps({ count: 50, samples: 5, rollouts: 1, maxNewTokens: 5 });
  const trained = await trainPrm(training({ data: result.out, holdOut: 0.6, epochs: 2 }));
  const evaluated = await evalPrm({ model: trained.out, data: result.out });
  expect(evaluated).toMatchObject({ questions: 30, seenQuestions: 20, verdict: "beats", accuracy: trained.accuracy });
  expect(evaluated.accuracy).toBe(evaluated.oracle.value);
  expect(await refusal(evalPrm({ model: trained.out, data: result.out, threshold: 0.9 }))).toMatch(
    /--threshold needs rows/,
  );

  const asked = { prm: trained.out, question: "1+1?", beams: 2, expansions: 2 };
  expect(await refusal(solve(asked))).toMatch(/--model is required/);
  const { tokens, candidates } = await solve({ ...asked, model: TINY });
  expect([candidates.length, tokens]).toEqual([4, 4 * 5]);
  expect(await refusal(solve({ ...asked, model: TINY, latentSteps: 2 }))).toMatch(/--latent-steps needs latent trees/);
  expect(await refusal(solve({ ...asked, model: TINY, prm: TINY }))).toMatch(/not a PRM for text/);
});

test("what belongs to the other kind of PRM, or teaches nothing, is refused", async () => {
  const data = rowsFile(stepRows(4));
  const trees = "test/fixtures/stored/v1/prm";
  expect(await refusal(trainPrm(training({ data, aggregate: "last" })))).toMatch(/--aggregate needs a folder/);
  expect(await refusal(trainPrm(training({ data, width: 8 })))).toMatch(/--width needs latent trees/);
  expect(await refusal(trainPrm({ data: trees, out: dataFolder(), tune: "head" }))).toMatch(
    /--tune needs a PRM on text/,
  );
  expect(await refusal(trainPrm(training({ data: [data, trees] })))).toMatch(/no written steps/);
  expect(await refusal(evalFirstError({ model: trees, data }))).toMatch(/reads latent trees/);
  expect(await refusal(trainPrm(training({ data, model: "test/fixtures/models/bert" })))).toMatch(/an encoder/);
  expect(await refusal(trainPrm(training({ data, evalData: data })))).toMatch(/none is left/);
  expect(await refusal(trainPrm(training({ data, maxLength: 8 })))).toMatch(/steps that end after --max-length 8/);
  const allGood = rowsFile(stepRows(4).filter(({ labels }) => labels[1]));
  expect(await refusal(trainPrm(training({ data: allGood })))).toMatch(/same label/);
});

const pairs = () => rowsFile([0, 1, 2, 3].map((i) => ({ prompt: `${i}?`, chosen: "yes", rejected: "no" })));

// GPT-2's token classifier has another name than the others'.
test.each(["gpt2", "gemma3"])("a PRM on %s passes for neither a language model nor a reward model", async (family) => {
  const own = { model: `test/fixtures/models/${family}`, data: rowsFile(stepRows(4)), epochs: 1 };
  const { out: adapter } = await trainPrm(training(own));
  for (const model of [adapter, (await merge({ model: adapter, out: dataFolder() })).out])
    for (const use of [
      () => generate({ model, prompt: "Hi" }),
      () => trainPolicy({ model, method: "dpo", data: pairs(), out: dataFolder() }),
      () => trainReward({ model, data: pairs(), out: dataFolder() }),
      () => loadScorer({ model }),
      () => audit({ model, data: pairs() }),
    ])
      expect(await refusal(use())).toMatch(/is a process reward model.*eval prm/s);
});

test("a reward model is no start for a PRM", async () => {
  const { out: model } = await trainReward({ model: TINY, data: pairs(), epochs: 1, out: dataFolder() });
  expect(await refusal(trainPrm(training({ model, data: rowsFile(stepRows(4)) })))).toMatch(/this is a reward model/);
});

test("the search extends only the best distinct prefixes, and ended texts vote by their scores", async () => {
  const next = {
    "": ["A. Lost", "A. Lost too", "B. Lost", "C. Lost"],
    "A.": [" So 1.", " D. Lost"],
    "B.": [" So 1.", " E. Lost"],
    "A. D.": [" So 2.", " So 3."],
  };
  const merits = { "A.": 0.9, "B.": 0.8, "C.": 0.7, "D.": 0.95, "E.": 0.1, "So 1.": 0.4, "So 2.": 0.6, "So 3.": 0.2 };
  const asked = [];
  const write = async (prefixes, count) =>
    prefixes.map(prefixText).map((begun) => {
      asked.push([begun, count]);
      return next[begun].map((text) => ({ text: begun + text, finishReason: "stop", decoded: 1 }));
    });
  const score = async (_, solutions) => solutions.map((steps) => steps.map((step) => merits[step]));
  const settings = { beams: 2, expansions: 2, aggregate: "min", stepUnit: "sentence" };
  const found = await searchSteps({ write }, score, { question: "?", kind: "number" }, settings, {});
  expect(asked).toEqual([
    ["", 4],
    ["A.", 2],
    ["B.", 2],
    ["A. D.", 2],
  ]);
  expect(found).toMatchObject({ answer: "1", text: "A. So 1.", nodes: 9, tokens: 10 });
  expect(found.candidates.map(({ score }) => score)).toEqual([0.6, 0.4, 0.4, 0.2]);
});
