import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range, sum } from "../../src/base/numbers.js";
import { policySummary } from "../../src/commands/policy/methods.js";
import { audit, debias, evalReward, generate, loadScorer, merge, score, serve, trainReward } from "../../src/index.js";
import { continuing, predict } from "../../src/inference/sequences.js";
import { openPolicySource } from "../../src/policy/policy.js";
import { encodeResponse } from "../../src/reward/implicit/replies.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { RANKED, readLines, scoresOf } from "../support/engine.js";
import { copyOf, editJson, editTensors } from "../support/model-folders.js";
import { loadPolicy, outcome, rowsFile, stepsOf, stoppedAt, tiny, trained } from "./policy-runs.js";

const ENGINE = { precision: "f32", threads: 1 };
// Each answer is one token of the small vocabulary, so length tells nothing.
const pairs = (count, first = 0, [chosen, rejected] = ["G", "R"]) =>
  range(count, first).map((i) => ({ prompt: `Colour ${i}?`, chosen, rejected }));
const dpo = (options) => ({ method: "dpo", data: rowsFile(pairs(20)), epochs: 2, learningRate: 0.01, ...options });
const RIVALS = ["G", "R"].map((response) => ({ prompt: "Colour 99?", response }));
const closeTo = (values, digits = 4) => values.map((value) => expect.closeTo(value, digits));

describe("training", () => {
  test("with no flags it learns a preference, and reports it beside both baselines", async () => {
    const result = await trained({ method: "dpo", data: rowsFile(pairs(60)), evalData: rowsFile(pairs(20, 100)) });
    expect(result).toMatchObject({ accuracy: 1, lengthBaseline: 0.5, wordCountBaseline: 1, pairs: 20, trainPairs: 60 });
    expect(result.interval[0]).toBeGreaterThan(0.7);
    expect(stepsOf(result)[0].loss).toBeCloseTo(Math.log(2), 5);
    expect(policySummary(result)).toMatch(/Accuracy: 100.0% \(95% interval.*\nLength baseline.*\nWord-count baseline/);
  });

  test("pairs, ranks, scores and messages that say the same give the same steps", async () => {
    const said = (role, content) => ({ role, content });
    const forms = [
      [{ prompt: "Q", chosen: "G", rejected: "R" }],
      [{ prompt: "Q", responses: ["G", "R"], ranks: [1, 2] }],
      [
        { prompt: "Q", response: "G", score: 5 },
        { prompt: "Q", response: "R", score: 1 },
      ],
      [{ chosen: [said("user", "Q"), said("assistant", "G")], rejected: [said("user", "Q"), said("assistant", "R")] }],
    ];
    const losses = [];
    for (const rows of forms)
      losses.push(
        stepsOf(await trained(dpo({ model: tiny("llama"), data: rowsFile(rows), epochs: 3 }))).map(({ loss }) => loss),
      );
    expect(losses[0][2]).toBeLessThan(0.69);
    expect(losses).toEqual(forms.map(() => losses[0]));
  });

  const learned = async (name, example, maxLength = 512) => {
    const source = await openPolicySource(tiny(name), undefined, {});
    const { turns, truncated } = await encodeResponse(source, { think: false, maxLength }, example);
    const spell = (ids) =>
      Array.from(ids, (id) => source.tokenizer.tokenOf(id))
        .join("")
        .replaceAll("Ċ", "\n")
        .replaceAll("Ġ", " ");
    return { read: spell(turns.at(-1).ids), predicted: turns.map(({ targets }) => spell(targets)), truncated };
  };

  test("every assistant turn of a response is learned, and a tool's result only read", async () => {
    const call = { type: "function", function: { name: "f", arguments: {} } };
    const response = [
      { role: "assistant", content: "", tool_calls: [call] },
      { role: "tool", content: "Sunny" },
      { role: "assistant", content: "Fine" },
    ];
    const { read, predicted } = await learned("llama", { prompt: "Weather?", response });
    expect(predicted).toEqual(['<tool_call>\n{"name":"f","arguments":{}}\n</tool_call><|im_end|>', "Fine<|im_end|>"]);
    expect(read).toContain("Sunny");
  });

  test("a pair of whole texts is learned as it was written, even with no opening in common", async () => {
    const joined = (prompt, response) => learned("gpt2", { prompt, response, joined: true });
    expect(await joined("The sea is", " blue")).toMatchObject({
      read: "The sea is blue",
      predicted: [" blue<|endoftext|>"],
    });
    expect(await joined("", "Blue")).toMatchObject({ read: "<|endoftext|>Blue", predicted: ["Blue<|endoftext|>"] });
    const data = rowsFile([{ chosen: "The sea is blue", rejected: "The sea is dry" }]);
    expect((await trained(dpo({ model: tiny("llama"), data }))).said).toMatch(/learned as plain text/);
  });

  test("an over-long response loses its end, and is never dropped from the evaluation", async () => {
    const cut = await learned("gpt2", { prompt: "Q", response: "@".repeat(20) }, 6);
    expect(cut).toEqual({ read: "Q\n@@@", predicted: ["@@@@"], truncated: true });
    const long = { prompt: "Long?", chosen: "@".repeat(40), rejected: "R" };
    const result = await trained(
      dpo({ data: rowsFile([...pairs(20), long]), evalData: rowsFile([{ ...long, prompt: "More?" }]), maxLength: 20 }),
    );
    expect(result).toMatchObject({ trainPairs: 20, pairs: 1 });
    expect(result.said).toMatch(/Dropped 1 of 21 training pairs over --max-length 20[^]*Cut 1 over-long text/);
  });

  test("ratings beside pairs are left out with a warning, and alone are refused", async () => {
    const ratings = [true, false].map((label, i) => ({ prompt: `Rate ${i}`, completion: "G", label }));
    expect((await trained(dpo({ data: rowsFile([...pairs(2), ...ratings]) }))).said).toMatch(/leaves out 2 ratings/);
    expect(await refusal(trained(dpo({ data: rowsFile(ratings) })))).toMatch(
      /DPO needs pairs, and there are none, only 2 ratings/,
    );
  });

  test("--eval-data changes no weight, even when it contradicts the training data", async () => {
    const run = (order) => trained(dpo({ validationShare: 0.25, evalData: rowsFile(pairs(10, 100, order)) }));
    const [agreeing, opposed] = [await run(["G", "R"]), await run(["R", "G"])];
    expect([agreeing.accuracy, opposed.accuracy, opposed.validationPrompts]).toEqual([1, 0, 5]);
    expect(outcome(opposed.out, "adapter_model.safetensors").files).toEqual(
      outcome(agreeing.out, "adapter_model.safetensors").files,
    );
  });

  test("it warns when even the chosen responses have become unlikely", async () => {
    // A model that has learned to give both answers has much to lose.
    const { out: model } = await trained({
      data: rowsFile(pairs(20)),
      weighting: "uniform",
      epochs: 5,
      learningRate: 0.01,
    });
    const [gentle, harsh] = [
      await trained(dpo({ model, learningRate: 1e-4 })),
      await trained(dpo({ model, learningRate: 0.1 })),
    ];
    expect(gentle.warnings).toEqual([]);
    expect(harsh.heldOut.after.meanLoss).toBeGreaterThan(harsh.heldOut.before.meanLoss + 0.5);
    expect(harsh.warnings).toEqual([expect.stringMatching(/much less likely/)]);
  });

  test("a run that only gets worse keeps its starting weights, and says so", async () => {
    const data = rowsFile(
      range(40).map((i) => ({
        prompt: `Q ${i}`,
        chosen: `${(i * 7919) % 1000}`,
        rejected: `${(i * 104_729 + 1) % 1000}`,
      })),
    );
    const { bestStep, warnings, accuracy } = await trained(
      dpo({ data, validationShare: 0.5, learningRate: 30, beta: 50 }),
    );
    expect([bestStep, accuracy]).toEqual([0, 0.5]);
    expect(warnings).toEqual([expect.stringMatching(/saved unchanged/)]);
  });

  test.each([
    ["lora", "adapter_model.safetensors", false],
    ["lora", "adapter_model.safetensors", true],
    ["full", "model.safetensors", true],
  ])(
    "with %s a resumed run keeps its reference, and ends with the same %s (from an adapter: %s)",
    async (tune, file, isAdapted) => {
      const model = isAdapted ? (await trained(dpo())).out : tiny("gpt2");
      const options = dpo({ model, tune, batchSize: 4, validationShare: 0.2, learningRate: 1e-3 });
      const whole = await trained(options);
      const out = await stoppedAt(3, options);
      expect(await refusal(trained({ ...options, out, resume: true, beta: 0.2 }))).toMatch(/another --beta/);
      const tasks = new Set();
      const resumed = await trained({ ...options, out, resume: true, onProgress: ({ task }) => tasks.add(task) });
      expect(outcome(out, file, "policy_config.json")).toEqual(outcome(whole.out, file, "policy_config.json"));
      expect(resumed.meanGap).toBe(whole.meanGap);
      expect([tasks.has("Training"), tasks.has("Scoring with the reference")]).toEqual([true, false]);
    },
  );

  test("--beta defaults to 0.1 here, and still to 1 for the exp weighting", async () => {
    const betaOf = async (options) =>
      JSON.parse(readFileSync(join((await trained(options)).out, "run.json"), "utf8")).settings.beta;
    expect([await betaOf(dpo()), await betaOf({ data: RANKED, epochs: 1 })]).toEqual([0.1, 1]);
  });

  test.each([
    [{ weighting: "exp" }, /--weighting is for --method reward-weighted/],
    [{ method: "grpo", beta: 0.1 }, /--beta is for --method reward-weighted or dpo/],
    [{ method: "reward-weighted", lossType: "ipo" }, /--loss-type is for --method dpo/],
    [{ rewardModel: "test/fixtures/classifiers/llama" }, /takes no reward model/],
    [{ model: "test/fixtures/classifiers/llama" }, /this is a reward model/],
    [{ maxLength: 3 }, /leaves none/],
  ])("it refuses %j before it writes anything", async (options, message) => {
    const out = dataFolder();
    expect(await refusal(trained(dpo({ out, ...options })))).toMatch(message);
    expect(existsSync(join(out, "run.json"))).toBe(false);
  });
});

describe("as a scorer", () => {
  /** ln π of each of `RIVALS`, from a model that is loaded on its own. */
  async function logProbsOf(model) {
    const policy = await loadPolicy(model);
    const { tokenizer } = policy.source;
    const prompt = await tokenizer.encode("Colour 99?\n", { addSpecialTokens: false });
    const sequences = RIVALS.map(({ response }) => continuing(prompt, [tokenizer.idOf(response), tokenizer.eosId]));
    return (await predict(policy.at(1), sequences, {})).map(({ logProbs }) => sum(logProbs));
  }

  test.each([
    ["lora", false, "sigmoid", 0.3],
    ["lora", true, "sigmoid", 0.3],
    ["full", false, "ipo", 0.3 / 2],
    ["full", true, "sigmoid_norm", 0.3 / 2],
  ])(
    "%s (from an adapter: %s) with %s scores %d times its log-ratio to where it started",
    async (tune, isAdapted, lossType, scale) => {
      const model = isAdapted ? (await trained(dpo())).out : tiny("gpt2");
      const evalData = rowsFile(pairs(1, 99));
      const result = await trained(dpo({ model, tune, lossType, beta: 0.3, evalData }));
      const [now, before] = [await logProbsOf(result.out), await logProbsOf(model)];
      const expected = now.map((logProb, i) => scale * (logProb - before[i]));
      expect(expected[0] - expected[1]).toBeGreaterThan(0.01);
      expect(await scoresOf(result.out, {}, RIVALS)).toEqual(closeTo(expected));
      expect([result.meanChosen, result.meanRejected]).toEqual(closeTo(expected));
      if (tune === "full") return;
      const merged = await merge({ model: result.out, out: dataFolder() });
      expect(await scoresOf(merged.out, {}, RIVALS)).toEqual(closeTo(expected, 3));
    },
  );

  test("eval reward, score, audit, debias, best-of and GRPO all take its folder", async () => {
    const data = rowsFile(pairs(30, 100));
    const result = await trained(dpo({ evalData: data }));
    const model = result.out;
    const notes = [];
    const evaluation = await evalReward({ model, data, ...ENGINE, onProgress: ({ message }) => notes.push(message) });
    expect(evaluation).toMatchObject({ accuracy: 1, wordCountBaseline: 1, meanGap: expect.closeTo(result.meanGap, 4) });
    expect(notes.join()).toMatch(/is a DPO policy. Its score is the implicit reward/);

    const expected = await scoresOf(model, {}, RIVALS);
    const out = join(dataFolder(), "scored.jsonl");
    await score({ model, data: rowsFile(RIVALS), out, ...ENGINE });
    expect(readLines(out).map((row) => row.score)).toEqual(closeTo(expected));

    const audited = await audit({ model, evalData: data, interventions: 2, ...ENGINE });
    expect(JSON.stringify(audited.rungs)).toContain('"accuracy":1');
    const corrected = await debias({ model, data, out: dataFolder(), ...ENGINE });
    const [high, low] = await scoresOf(corrected.out, {}, RIVALS);
    expect(high - low).toBeCloseTo(expected[0] - expected[1], 4);

    const prompt = "Colour 99?";
    const { candidates } = await generate({ model, rewardModel: model, prompt, bestOf: 3, maxNewTokens: 2, ...ENGINE });
    const rows = candidates.map(({ text }) => ({ prompt, response: text }));
    expect(candidates.map((one) => one.score)).toEqual(closeTo(await scoresOf(model, {}, rows)));

    const sampling = { steps: 1, samples: 2, maxNewTokens: 2, data: rowsFile([{ prompt }]) };
    const grpo = await trained({ method: "grpo", model, rewardModel: model, ...sampling });
    expect(Math.abs(stepsOf(grpo)[0].reward)).toBeGreaterThan(1e-4);
    // What another method makes of it has no implicit reward.
    expect(await refusal(scoresOf(grpo.out, {}, RIVALS))).toMatch(/no score head/);
  });

  test("it is refused once its reference has changed or gone, until the new place is named", async () => {
    const start = copyOf(tiny("gpt2"));
    const { out } = await trained(dpo({ model: start, tune: "full" }));
    const expected = await scoresOf(out, {}, RIVALS);
    await editTensors(join(start, "model.safetensors"), (own) => (own["transformer.ln_f.weight"].values[0] += 1));
    expect(await refusal(scoresOf(out, {}, RIVALS))).toMatch(/now has other weights/);
    rmSync(start, { recursive: true });
    expect(await refusal(scoresOf(out, {}, RIVALS))).toMatch(/started from, which cannot be opened/);

    const [moved, file] = [dataFolder(), "policy_config.json"];
    cpSync(out, moved, { recursive: true });
    const { implicit_reward: record } = JSON.parse(readFileSync(join(out, file), "utf8"));
    editJson(join(moved, file), { implicit_reward: { ...record, reference: tiny("gpt2") } });
    expect(await scoresOf(moved, {}, RIVALS)).toEqual(expected);
    editJson(join(moved, file), { implicit_reward: { ...record, beta: "high" } });
    expect(await refusal(scoresOf(moved, {}, RIVALS))).toMatch(/policy_config.json: implicit_reward.beta/);
  });

  test("it is refused once its chat template has changed", async () => {
    const { out } = await trained(dpo({ model: tiny("llama"), epochs: 1 }));
    expect(await scoresOf(out, {}, RIVALS)).toHaveLength(2);
    const file = join(out, "chat_template.jinja");
    writeFileSync(file, `Hello. ${readFileSync(file, "utf8")}`);
    expect(await refusal(scoresOf(out, {}, RIVALS))).toMatch(/now gives other token ids/);
  });

  test("what needs a score head says that this has none", async () => {
    const { out: model } = await trained(dpo());
    expect(await refusal(loadScorer({ model, pooling: "mean", ...ENGINE }))).toMatch(/DPO policy.*takes no --pooling/);
    expect(await refusal(serve({ model, port: 0, ...ENGINE }))).toMatch(
      /DPO policy, and this command needs a reward model/,
    );
    const { said } = await trained({ model, data: RANKED, epochs: 1 }, trainReward);
    expect(said).toMatch(/is a DPO policy. It gets a new score head/);
  });

  test("a reward model that replaces it in its folder scores with its own head", async () => {
    const { out } = await trained(dpo());
    const options = { data: RANKED, epochs: 1 };
    await trained({ ...options, out, overwrite: true }, trainReward);
    expect(await scoresOf(out)).toEqual(await scoresOf((await trained(options, trainReward)).out));
  });
});
