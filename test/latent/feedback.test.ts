import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { RunError } from "../../src/base/errors.js";
import { mean, range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { AnswerMeans } from "../../src/latent/answer-states.js";
import { readMetadata } from "../../src/latent/files/metadata.js";
import { softMixture } from "../../src/latent/soft-thought.js";
import { dataFolder } from "../support/data-files.js";
import { collect, questionsIn, sums } from "../support/latent.js";

describe("a soft thought", () => {
  test("with no noise, weighs the 15 likeliest tokens by their squared probabilities", () => {
    const logits = Float32Array.from(range(20, 1), Math.log);
    const { ids, weights } = softMixture(logits, 0, new Random(1));
    expect(ids).toEqual(range(15, 5).toReversed());
    // 6² + … + 20² = 2815.
    expect(weights).toEqual(ids.map((id) => expect.closeTo((id + 1) ** 2 / 2815, 6)));
  });

  test("with Gumbel noise, a token leads as often as it would be sampled", () => {
    const [logits, random] = [Float32Array.of(0.2, 0.7, 0.1).map(Math.log), new Random(1)];
    const leads = range(4000).map(() => {
      const { ids, weights } = softMixture(logits, 1, random);
      return Number(ids[weights.indexOf(Math.max(...weights))] === 1);
    });
    expect(Math.abs(mean(leads) - 0.7)).toBeLessThan(0.025);
  });

  test("differs between siblings and seeds, and not at --noise-scale 0", async () => {
    const firsts = async (options) => {
      const { nodes } = await collect({ latentFeedback: "soft", branching: "3,1,1", ...options });
      return nodes.slice(0, 3).map(({ latents }) => latents[0][0]);
    };
    expect(new Set([...(await firsts({})), ...(await firsts({ seed: 1 }))]).size).toBe(6);
    expect(new Set(await firsts({ noiseScale: 0 })).size).toBe(1);
  });
});

describe("the record of the feedback", () => {
  const chain = { branching: "1,1,1" };

  test("auto says its choice, and the folder records that with its wording", async () => {
    const { said, result } = await collect(chain);
    expect(said).toContain("Using --latent-feedback hidden");
    expect((await readMetadata(result.out)).config).toMatchObject({
      latent_feedback: "hidden",
      prompt_mode: "sequential",
    });
    const { out } = (await collect({ ...chain, latentFeedback: "soft" })).result;
    expect((await readMetadata(out)).config).toMatchObject({ latent_feedback: "soft", prompt_mode: "inline" });
  });

  test("a folder without it is hidden", async () => {
    const { out } = (await collect(chain)).result;
    const job = JSON.parse(readFileSync(join(out, "job.json"), "utf8"));
    delete job.settings.latent_feedback;
    writeFileSync(join(out, "job.json"), JSON.stringify(job));
    await expect(collect({ ...chain, out, latentFeedback: "soft" })).rejects.toThrow(
      /another --latent-feedback \("hidden", now "soft"\)/,
    );
    const { result, said } = await collect({ ...chain, out, rows: sums(2) });
    expect(result).toMatchObject({ skipped: 1, questions: 2 });
    expect(said).not.toContain("trial");
  });

  test("auto resumes an unfinished replacement with that one's feedback", async () => {
    const { out } = (await collect(chain)).result;
    const [stop, asked] = [new AbortController(), { ...chain, rows: sums(3) }];
    const onProgress = ({ task, done }) => task === "Collecting" && done === 1 && stop.abort();
    const replacing = { ...asked, out, latentFeedback: "soft", overwrite: true, signal: stop.signal, onProgress };
    await expect(collect(replacing)).rejects.toThrow();
    const { result, questions } = await collect({ ...asked, out });
    expect(result.skipped).toBe(1);
    expect(questions).toEqual((await collect({ ...asked, latentFeedback: "soft" })).questions);
  });
});

describe("a collection with no answers", () => {
  const options = {
    branching: "2,1,2",
    rows: sums(7),
    maxNewTokens: 16,
    grader: () => ({ correct: false, answer: null }),
  };

  test("stops after five questions and keeps them, and a rerun goes on", async () => {
    const out = dataFolder();
    const error = await collect({ ...options, out }).catch((caught) => caught);
    expect(error).toBeInstanceOf(RunError);
    expect(error.message).toMatch(/first 5 questions.*--latent-feedback soft/s);
    expect(await questionsIn(out)).toHaveLength(5);
    expect((await collect({ ...options, out })).result).toMatchObject({ skipped: 5, questions: 7 });
  });

  test("goes on if the grader finds a text right", async () => {
    const grader = ({ question }) => ({ correct: question === "0+1?", answer: null });
    expect((await collect({ ...options, grader })).result.questions).toBe(7);
  });
});

describe("the states", () => {
  test("are means over an answer's tokens, each at a root mean square of 1", () => {
    const means = new AnswerMeans(Float32Array.of(100, 0));
    means.add(Float32Array.of(1, 7), -1);
    means.add(Float32Array.of(-50, 50), -2);
    means.stop(-50);
    const { state, ...rest } = means.result();
    expect([...state]).toEqual([expect.closeTo(-0.4, 6), expect.closeTo(1.2, 6)]);
    expect(rest).toEqual({ meanLogProbability: -1.5, tokens: 2 });
  });

  test("of an empty answer are the judger's", () => {
    const means = new AnswerMeans(Float32Array.of(3, -3));
    means.stop(-2);
    expect(means.result()).toEqual({ state: Float32Array.of(1, -1), meanLogProbability: -2, tokens: 0 });
  });

  test("are stored for leaves and for plain samples", async () => {
    const { nodes } = await collect({ branching: "1,1,2" });
    const { length } = nodes[0].hidden;
    expect(nodes.map(({ judgerState }) => judgerState?.length)).toEqual([undefined, undefined, length, length]);
    const { questions, result } = await collect({ method: "baseline", rollouts: 2 });
    expect((await readMetadata(result.out)).hidden_dim).toBe(length);
    for (const rollout of [...nodes[2].rollouts, ...questions[0].rollouts]) {
      expect([rollout.state.length, rollout.tokens]).toEqual([length, 6]);
      expect(rollout.meanLogProbability).toBeLessThan(0);
    }
  });

  test("survive grading again", async () => {
    const { result, nodes } = await collect({ branching: "1,1,1", rows: [{ question: "1+1?", gold: "y = 2 or so" }] });
    const again = await collect({ branching: "1,1,1", rows: [{ question: "1+1?", gold: "2" }], out: result.out });
    expect(again.said).toContain("changed 1 question");
    expect(again.nodes[2].judgerState).toEqual(nodes[2].judgerState);
    expect(again.nodes[2].rollouts[0].state).toEqual(nodes[2].rollouts[0].state);
  });
});
