import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { resolveFlags } from "../../src/commands/latent/collect.js";
import { collectLatent, InputError } from "../../src/index.js";
import { loadLatentModel } from "../../src/latent/latent-model.js";
import { START, Thinker } from "../../src/latent/thinker.js";
import { openSource } from "../../src/models/source.js";
import { runCli, startCli } from "../support/cli.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";
import { forThisTest, largestDifference, testStorage } from "../support/engine.js";
import { collect, questionsIn, SMALL, sums } from "../support/latent.js";

const perAgent = (nodes) => [0, 1, 2].map((agent) => nodes.filter((node) => node.agent === agent).length);
const graded = (nodes) => nodes.filter(({ status }) => status === "graded");
const questionFiles = (folder) => readdirSync(folder).filter((name) => name.startsWith("question_"));
const byLength = ({ response }) => response.length % 2 === 0;

describe("the tree", () => {
  test("ten paths with no pruning are ten chains, and the run says so", async () => {
    const { nodes, said, result } = await collect({ numPaths: 10, prmDisablePruning: true, collectPrmData: true });
    expect(perAgent(nodes)).toEqual([10, 10, 10]);
    expect(new Set(nodes.map(({ parentId }) => parentId)).size).toBe(21);
    expect(graded(nodes)).toHaveLength(10);
    expect(said).toMatch(/10 separate chains.*--branching/);
    expect(result).toMatchObject({ questions: 1, paths: 30 });
  });

  test("--branching 4,2,2 has 28 different nodes and grades 16 leaves", async () => {
    const { nodes, result } = await collect({ branching: "4,2,2", rollouts: 2, grader: byLength });
    expect(perAgent(nodes)).toEqual([4, 8, 16]);
    expect(new Set(nodes.map(({ latents }) => latents[0][0])).size).toBe(28);
    for (const { rollouts, label } of graded(nodes)) {
      expect(label).toBe(rollouts.filter(({ decodedAnswer }) => byLength({ response: decodedAnswer })).length / 2);
    }
    expect(result).toMatchObject({ mixedLabelShare: 1, statistics: { gradedLeaves: 16 } });
  });

  test("removed nodes stay in the file with no label, and the run warns", async () => {
    const { nodes, said } = await collect({
      collectPrmData: true,
      enableMerging: true,
      mergeThreshold: 0,
      noiseScale: 0.01,
    });
    const statuses = (agent) =>
      nodes
        .filter((node) => node.agent === agent)
        .map(({ status }) => status)
        .sort();
    expect(statuses(1)).toEqual(["expanded", "merged", "pruned", "pruned", "pruned"]);
    expect(statuses(2)).toEqual(["graded", "pruned", "pruned", "pruned", "pruned"]);
    expect(nodes.filter(({ label }) => label !== null)).toHaveLength(3);
    expect(nodes.every(({ parentId }) => parentId === null || nodes[parentId].status === "expanded")).toBe(true);
    expect(said).toMatch(/sparse and biased.*--prm-disable-pruning and --prm-disable-merging/);
  });

  test("a survivor that is not chosen as a parent is unexplored, not wrong", async () => {
    const { nodes } = await collect({ numPaths: 3, numParentPaths: 1, prmDisablePruning: true });
    expect(nodes.filter(({ status }) => status === "unexplored").map(({ label }) => label)).toEqual(
      Array(4).fill(null),
    );
  });

  test("latent_mas is the branch of a tree with no noise, and baseline has text alone", async () => {
    const exact = { temperature: 0, precision: "f32" };
    const chain = await collect({ ...exact, method: "latent_mas", numPaths: 4 });
    const tree = await collect({ ...exact, branching: [2, 1, 1], noiseScale: 0 });
    expect(perAgent(chain.nodes)).toEqual([1, 1, 1]);
    expect(largestDifference(chain.nodes[2].hidden, tree.nodes[5].hidden)).toBeLessThan(1e-4);
    const { questions, result } = await collect({ method: "baseline", rollouts: 3 });
    expect(questions[0].rollouts).toHaveLength(3);
    expect(result.paths).toBe(0);
  });

  test("each prompt option changes the vectors", async () => {
    const variants = [{}, { promptMode: "hierarchical" }, { promptMode: "inline" }, { think: true }];
    const firsts = [];
    for (const options of variants)
      firsts.push((await collect({ method: "latent_mas", ...options })).nodes[0].hidden[0]);
    expect(new Set(firsts).size).toBe(4);
  });

  test("with no latent steps the judger still reads the agents' prompts", async () => {
    const loading = { precision: "f32", availableBytes: 2 ** 32, latentSpaceRealign: false };
    const model = await loadLatentModel(await testStorage({ threads: 1 }), await openSource(SMALL.model), loading, {});
    const [settings] = resolveFlags({ ...SMALL, latentSteps: 0, temperature: 0 });
    const question = { index: 0, question: sums(1)[0].question, kind: "number" };
    const thinker = forThisTest(await Thinker.open(model, question, [1, 1, 1], settings));
    let leaf = START;
    for (const agent of [0, 1, 2]) [leaf] = await thinker.think(agent, [{ parent: leaf, count: 1 }], {});
    const [afterPrompts, alone] = (await thinker.answer([leaf, START], {})).map(({ answers }) => answers[0]);
    expect(afterPrompts.text).not.toBe(alone.text);
    const { questions } = await collect({ method: "latent_mas", latentSteps: 0, temperature: 0, precision: "f32" });
    expect(questions[0]).toMatchObject({ nodes: [], rollouts: [{ decodedAnswer: afterPrompts.text }] });
  });

  test("siblings, their order and their company change nothing", async () => {
    const loading = { precision: "f32", availableBytes: 2 ** 32, latentSpaceRealign: false };
    const model = await loadLatentModel(await testStorage({ threads: 1 }), await openSource(SMALL.model), loading, {});
    // The other strategies give the only node of a level less varied noise, on purpose.
    const [settings] = resolveFlags({ ...SMALL, latentSteps: 5, diversityStrategy: "temperature" });
    const grow = async (families) => {
      const question = { index: 0, question: "1+1?", kind: "number" };
      const thinker = forThisTest(await Thinker.open(model, question, [2, 4, 4], settings));
      const planners = await thinker.think(0, [{ parent: START, count: 2 }], {});
      // The start is a shorter branch than a planner's.
      const critics = await thinker.think(1, families(planners), {});
      const own = critics.find(({ position }) => position.join() === "1,0");
      return { ...own, text: (await thinker.answer(critics, {}))[critics.indexOf(own)].answers[0].text };
    };
    const alone = await grow(([, b]) => [{ parent: b, count: 1 }]);
    const first = await grow(([a, b]) => [b, a].map((parent) => ({ parent, count: 3 })));
    const last = await grow(([a, b]) => [START, a, b].map((parent) => ({ parent, count: 2 })));
    for (const other of [first, last]) {
      expect(largestDifference(other.latents[4], alone.latents[4])).toBeLessThan(1e-5);
      expect(other.text).toBe(alone.text);
    }
  });
});

describe("grading", () => {
  test("a run with no mixed question says so", async () => {
    const { said, result } = await collect({ branching: "2,1,1", grader: () => false });
    expect(result.mixedLabelShare).toBe(0);
    expect(said).toMatch(/cannot teach/i);
  });

  test("the remedy for leaves that agree is noise, not the judger's luck", async () => {
    expect((await collect({ branching: "2,1,1", grader: () => true })).said).toMatch(/higher --noise-scale/);
  });

  test("a grader that fails leaves no label, and loses no text", async () => {
    let calls = 0;
    const grader = () => (calls++ === 0 ? Promise.reject(new Error("offline")) : { correct: true, answer: "x" });
    const { nodes, said, questions } = await collect({ branching: "1,1,2", grader });
    expect(nodes.map(({ label }) => label)).toEqual([1, 1, null, 1]);
    expect(nodes[2].rollouts).toHaveLength(1);
    expect(questions[0]).toMatchObject({ finalAnswer: "x", isCorrect: true });
    expect(said).toMatch(/grader failed.*offline/);
  });
});

describe("options", () => {
  const flags = (options) => resolveFlags({ model: "m", ...options })[0];

  test("the flags that do nothing are checked, and are not in the help", async () => {
    expect(() => flags({ branchThreshold: 2 })).toThrow("--branch-threshold cannot be 2");
    const { stdout } = await runCli(["collect", "latent", "--help"]);
    expect(stdout).toContain("--enable-merging");
    expect(stdout).not.toMatch(/--enable-branching|--branch-threshold/);
  });

  test("an option wins over a preset, and a preset over the default", () => {
    expect(flags({ configPreset: "quality" })).toMatchObject({ numPaths: 15, latentSteps: 20, enableMerging: false });
    expect(flags({ configPreset: "fast", numPaths: 5, topP: undefined })).toMatchObject({ numPaths: 5, topP: 0.9 });
  });

  test("PRM data that leaves the tree to the defaults takes the prm preset, and says so", () => {
    const said = [];
    const prm = (options) => flags({ collectPrmData: true, ...options });
    expect(prm({ task: "arithmetic", think: false, onProgress: ({ message }) => said.push(message) })).toMatchObject({
      ...{ branching: "4,2,2", latentSteps: 4, latentFeedback: "soft", promptMode: "inline" },
      ...{ temperature: 0, maxNewTokens: 48 },
    });
    expect(said).toEqual(["Using --config-preset prm."]);
    expect(prm({ maxNewTokens: 9, rollouts: 2 })).toMatchObject({ latentSteps: 4, maxNewTokens: 9, temperature: 0.7 });
    expect(prm({ method: "baseline" })).toMatchObject({ rollouts: 16, temperature: 0.7, maxNewTokens: 256 });
    expect(prm({ configPreset: "prm", branching: "2,2,2" })).toMatchObject({ branching: "2,2,2", latentSteps: 4 });
    expect(prm({ configPreset: "prm", numPaths: 3 })).toMatchObject({ numPaths: 3, prmDisablePruning: true });
    expect(prm({ configPreset: "prm", numPaths: 3 }).branching).toBeUndefined();
    expect(prm({ method: "baseline", promptMode: "sequential" })).toMatchObject({ rollouts: 16 });
    prm({ latentSteps: 4, onProgress: ({ message }) => said.push(message) });
    expect(said.at(-1)).toMatch(/^With --latent-steps .* add --config-preset prm/);
  });

  test.for([
    { collectPrmData: false },
    { branching: "4,2,2" },
    { numPaths: 10 },
    { noiseScale: 0 },
    { latentFeedback: "hidden" },
    { method: "latent_mas" },
    { think: true },
  ])("with %o the prm preset stays out", (options) => {
    const expected = { latentSteps: 10, temperature: 0.7, maxNewTokens: 4096, latentFeedback: "auto", ...options };
    expect(flags({ collectPrmData: true, ...options })).toMatchObject(expected);
  });

  test("plain samples are PRM data", async () => {
    const { questions } = await collect({ method: "baseline", collectPrmData: true, latentSteps: undefined });
    expect(questions[0].rollouts.map(({ state }) => state)).toEqual(Array(16).fill(expect.any(Float32Array)));
  });

  test("--num-paths beside --branching is not dropped in silence", () => {
    const said = [];
    const onProgress = ({ message }) => said.push(message);
    flags({ branching: "2,1,1", configPreset: "fast", onProgress });
    expect(said).toEqual([]);
    flags({ branching: "2,1,1", numPaths: 10, onProgress });
    expect(said.join()).toMatch(/--num-paths.*no effect/);
  });

  test.for([
    [{ numPaths: 0 }, /--num-paths cannot be 0/],
    [{ maxSamples: 0 }, /--max-samples cannot be 0/],
    [{ mergeThreshold: 1.5 }, /--merge-threshold/],
    [{ branching: "4,2" }, /three whole numbers/],
    [{ branching: "99,99,99" }, /970299 nodes/],
    [{ configPreset: "toString" }, /--config-preset/],
    [{ shard: "3/2" }, /--shard/],
    [{ latentSteps: 0, collectPrmData: true }, /--latent-steps 0 gives no vectors/],
    [{ method: "baseline", rollouts: 1, collectPrmData: true }, /cannot differ.*--rollouts 16/s],
    [{ latentSteps: 400 }, /positions.*--latent-steps/s],
    [{ maxMemory: 0.302, branching: "16,16,16" }, /GiB.*--branching/s],
  ])("%o is refused", async ([options, message]) => {
    const error = await collect(options).catch((caught) => caught);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(message);
  });

  test("underscores, other names for flags and a config file all work, and a flag wins", async () => {
    const out = join(dataFolder(), "prm_data");
    const config = {
      model_name: "missing",
      num_paths: 2,
      latent_steps: 3,
      config_preset: "fast",
      prompt: "hierarchical",
    };
    const { status, stdout, stderr } = await runCli([
      ...["collect", "latent", "--method", "latent_mas_multipath", "--model_name", SMALL.model, "--task", "gsm8k"],
      ...["--data", dataFile("q.jsonl", jsonLines(sums(2))), "--max_samples", -1, "--latent_steps=1"],
      ...["--collect_prm_data", "--prm_output_dir", out, "--prm_disable_pruning", "--prm_disable_merging"],
      ...["--enable_branching", "--branch_threshold", 0.4, "--max_new_tokens", 4, "--json"],
      ...["--config", dataFile("config.json", JSON.stringify(config))],
    ]);
    expect(status, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ questions: 2, paths: 12, mixed_label_share: expect.any(Number) });
    const metadata = readdirSync(out).find((name) => name.endsWith("_metadata.json"));
    expect(JSON.parse(readFileSync(join(out, metadata), "utf8")).config).toMatchObject({
      ...{ num_paths: 2, latent_steps: 1, temperature: 0.6, prompt_mode: "hierarchical" },
    });
  });
});

describe("resuming", () => {
  const options = { branching: "2,1,2", rows: sums(5) };

  test.for(["hidden", "soft"])("with %s feedback, a kill and a rerun equal an unbroken run", async (latentFeedback) => {
    const [data, out] = [dataFile("q.jsonl", jsonLines(sums(30))), dataFolder()];
    const args = ["collect", "latent", "--model", SMALL.model, "--data", data, "--out", out, "--branching", "2,1,2"];
    args.push("--latent-steps", 2, "--max-new-tokens", 6, "--threads", 1, "--json");
    const { child, finished } = startCli([...args, "--latent-feedback", latentFeedback]);
    while (questionFiles(out).length < 3 && child.exitCode === null) await sleep(2);
    child.kill("SIGKILL");
    await finished;
    const kept = await questionsIn(out);
    expect(kept.length).toBeGreaterThanOrEqual(3);
    expect(kept.length).toBeLessThan(30);

    // The rerun leaves the feedback at auto, which keeps to the folder's.
    expect(JSON.parse((await runCli(args)).stdout)).toMatchObject({ questions: 30, skipped: kept.length });
    expect(await questionsIn(out)).toEqual((await collect({ ...options, rows: sums(30), latentFeedback })).questions);
  });

  test("shards, in either numbering, and a growing --max-samples make the same collection", async () => {
    const { questions } = await collect(options);
    expect(questions.map(({ id }) => id)).toEqual(["q_0", "q_1", "q_2", "q_3", "q_4"]);
    const out = dataFolder();
    expect((await collect({ ...options, out, shard: "1/2" })).result.questions).toBe(2);
    expect((await collect({ ...options, out, shard: "2/2", maxSamples: 3 })).result.questions).toBe(4);
    const rerun = await collect({ ...options, out });
    expect(rerun.result.skipped).toBe(4);
    expect(rerun.questions).toEqual(questions);
    expect(readdirSync(out).filter((name) => name.startsWith("batch_"))).toHaveLength(2);
  });

  test("other settings or questions are refused, unless --overwrite replaces the results", async () => {
    const { out } = (await collect(options)).result;
    await expect(collect({ ...options, out, noiseScale: 2 })).rejects.toThrow(/another --noise-scale \(1, now 2\)/);
    await expect(collect({ ...options, out, rows: sums(5).reverse() })).rejects.toThrow(/q_0 here is not the question/);
    expect(questionFiles(out)).toHaveLength(5);
    expect((await collect({ out, overwrite: true })).questions).toHaveLength(1);
  });

  test("--overwrite with settings that cannot run loses nothing", async () => {
    const { result, questions } = await collect({ branching: "1,1,1" });
    const { out } = result;
    await expect(collect({ out, overwrite: true, latentSteps: 400 })).rejects.toThrow(/positions/);
    expect(await questionsIn(out)).toEqual(questions);
    expect((await collect({ out, branching: "1,1,1" })).result.skipped).toBe(1);
    const replacing = { out, branching: "2,1,1", rows: sums(2) };
    expect((await collect({ ...replacing, overwrite: true })).result).toMatchObject({ skipped: 0, paths: 12 });
    expect((await collect(replacing)).result).toMatchObject({ skipped: 2, paths: 12 });
  });

  test("the record of another kind of job is left alone", async () => {
    const out = dataFolder();
    const record = JSON.stringify({ format_version: 1, kind: "collect responses", settings: {}, conditions: {} });
    writeFileSync(join(out, "job.json"), record);
    await expect(collect({ out })).rejects.toThrow(/other results are here, from `collect responses`/);
    expect(readFileSync(join(out, "job.json"), "utf8")).toBe(record);
  });

  test("a damaged question file is named, and made again once it is removed", async () => {
    const { result, questions } = await collect({ branching: "1,1,1" });
    const again = { branching: "1,1,1", out: result.out };
    const file = join(result.out, questionFiles(result.out)[0]);
    truncateSync(file, 100);
    await expect(collect(again)).rejects.toThrow(/question_000000.*damaged.*Remove this file/s);
    rmSync(file);
    expect((await collect(again)).questions).toEqual(questions);
  });

  test("a question that is too long is reported, and does not block the rest", async () => {
    const rows = [{ question: "x y ".repeat(400), gold: "1" }, ...sums(2)];
    const { result, said } = await collect({ rows, branching: "1,1,1" });
    expect(result).toMatchObject({ questions: 2, failures: [{ index: 0 }] });
    expect(said).toMatch(/Left out question 0/);

    // A rerun that adds nothing says so, and still writes what a run that was cut short had left undone.
    rmSync(join(result.out, "dataset_index.json"));
    const again = await collect({ rows, branching: "1,1,1", out: result.out });
    expect(again.result).toMatchObject({ questions: 2, skipped: 2, failures: [{ index: 0 }] });
    expect(again.said).toMatch(/Every question that was left has failed. The 2 of 3/);
    expect(readdirSync(result.out)).toContain("dataset_index.json");
  });

  test("the arithmetic task needs no data", async () => {
    const result = await collectLatent({
      ...SMALL,
      task: "arithmetic",
      method: "baseline",
      maxSamples: 2,
      out: dataFolder(),
    });
    expect(result.questions).toBe(2);
  });
});
