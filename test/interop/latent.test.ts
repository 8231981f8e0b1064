import { expect, test } from "vitest";
import { largest, range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { resolveModel } from "../../src/formats/hub/index.js";
import { readMetadata } from "../../src/latent/files/metadata.js";
import { agentChat } from "../../src/latent/prompts.js";
import { largestDifference } from "../support/engine.js";
import { collect } from "../support/latent.js";
import { python } from "../support/python.js";

const STORY = "Ivan starts with 16 eggs. He gets 19 more. How many eggs does Ivan have now?";

const chatsOf = (question) =>
  ["planner", "critic", "refiner", "judger"].map((role) => agentChat(role, { question, kind: "number" }, "sequential"));
const relativeError = (ours, theirs) => largestDifference(ours, theirs) / largest(theirs.map(Math.abs));

test.for([
  { model: "HuggingFaceTB/SmolLM2-135M-Instruct", question: STORY, steps: 5, tolerance: 1e-3 },
  { model: "openai-community/gpt2", question: STORY, steps: 5, tolerance: 1e-3 },
  { model: "test/fixtures/models/qwen3", question: "2+2?", steps: 3, tolerance: 1e-4 },
  { model: "test/fixtures/models/llama3", question: "2+2?", steps: 3, tolerance: 1e-4, realign: true },
  { model: "test/fixtures/models/llama", question: "2+2?", steps: 0, tolerance: 1e-4 },
  { model: "HuggingFaceTB/SmolLM2-135M-Instruct", question: STORY, steps: 5, tolerance: 1e-3, feedback: "soft" },
  { model: "test/fixtures/models/gpt2", question: "2+2?", steps: 3, tolerance: 1e-4, feedback: "soft" },
  { model: "test/fixtures/models/llama3", question: "2+2?", steps: 3, tolerance: 1e-4, feedback: "soft" },
])("with no noise, each branch of case %#, $model, is PyTorch's plain loop", async (given, { annotate }) => {
  const { model, question, steps, tolerance, realign = false, feedback = "hidden" } = given;
  const request = JSON.stringify({ chats: chatsOf(question), steps, new_tokens: 32, realign, feedback });
  const theirs = await python("latent_loop.py", (await resolveModel(model)).path, request);
  const { nodes, questions } = await collect({
    ...{ model, rows: [{ question, gold: "35" }], branching: "2,1,2", latentSteps: steps, maxNewTokens: 32 },
    ...{ noiseScale: 0, temperature: 0, precision: "f32", latentSpaceRealign: realign, threads: undefined },
    ...{ latentFeedback: feedback, promptMode: "sequential" },
  });

  const answers = [...(questions[0].rollouts ?? []), ...nodes.flatMap(({ rollouts }) => rollouts)];
  expect(theirs.text.length).toBeGreaterThan(5);
  expect(answers.map(({ decodedAnswer }) => decodedAnswer)).toEqual(Array(4).fill(theirs.text));
  expect(nodes).toHaveLength(steps > 0 ? 8 : 0);
  const errors = { latents: 0, relativeHidden: 0 };
  for (const { agent, latents, hidden } of nodes) {
    const expected = theirs.nodes[agent];
    errors.latents = largest([errors.latents, ...latents.map((z, s) => largestDifference(z, expected.latents[s]))]);
    errors.relativeHidden = Math.max(errors.relativeHidden, relativeError(hidden, expected.hidden));
  }
  for (const { state, meanLogProbability, tokens } of answers) {
    expect(tokens).toBe(theirs.tokens);
    expect(Math.abs(meanLogProbability - theirs.mean_log_probability)).toBeLessThan(tolerance);
    expect(relativeError(state, theirs.state)).toBeLessThan(tolerance);
  }
  for (const { judgerState } of nodes.filter(({ agent }) => agent === 2))
    expect(relativeError(judgerState, theirs.judger_state)).toBeLessThan(tolerance);
  await annotate(JSON.stringify(errors));
  expect(largest(Object.values(errors))).toBeLessThan(tolerance);
});

test("with the same Gumbel draws, soft thoughts are PyTorch's", async () => {
  const [model, question, steps] = ["test/fixtures/models/qwen3", "2+2?", 3];
  const uniforms = [[0], [0, 0], [0, 0, 0]].map((position) => {
    const random = new Random(42, "node", 0, ...position);
    random.uniform(); // A node's first draw is its temperature.
    return range(steps).map(() => range(15).map(() => random.uniform()));
  });
  const request = { chats: chatsOf(question), steps, new_tokens: 8, realign: false, feedback: "soft", uniforms };
  const theirs = await python("latent_loop.py", model, JSON.stringify(request));
  const { nodes } = await collect({
    ...{ model, rows: [{ question, gold: "4" }], branching: "1,1,1", latentSteps: steps, precision: "f32" },
    ...{ latentFeedback: "soft", promptMode: "sequential" },
  });
  const errors = nodes.flatMap(({ latents }, i) => latents.map((z, s) => relativeError(z, theirs.nodes[i].latents[s])));
  expect(errors).toHaveLength(9);
  expect(largest(errors)).toBeLessThan(1e-4);
});

test.for([
  ["HuggingFaceTB/SmolLM2-135M-Instruct", "hidden"],
  ["HuggingFaceTB/SmolLM2-360M-Instruct", "soft"],
])("auto gives %s %s feedback", async ([model, feedback]) => {
  const { said, result } = await collect({ model, method: "latent_mas", latentSteps: 4, threads: undefined });
  expect(said).toContain(`Using --latent-feedback ${feedback}`);
  expect((await readMetadata(result.out)).config.latent_feedback).toBe(feedback);
});
