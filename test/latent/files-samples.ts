import { Random } from "../../src/base/random.js";

export const INFO = {
  task: "gsm8k",
  split: "train",
  method: "latent_mas_multipath",
  model: "tiny",
  config: { numPaths: 2, seed: 42 },
};

export async function all(items) {
  const result = [];
  for await (const item of items) result.push(item);
  return result;
}

const answer = (value) => ({
  decodedAnswer: `So it is \\boxed{${value}}.`,
  extractedAnswer: value,
  isCorrect: value === "12",
  truncated: false,
});

/** Every status, with labels worked out by hand: leaves of 1, 1/2 and 0 below one critic. */
export function sampleQuestion(index, { hiddenSize = 4, seed = 1 } = {}) {
  const random = new Random(seed, index);
  const vector = () => Float32Array.from({ length: hiddenSize }, () => (random.below(2 ** 12) - 2 ** 11) / 64);
  const failed = { decodedAnswer: "First, 日本 😀", extractedAnswer: null, isCorrect: null, truncated: true };
  const nodes = [
    { agent: 0, parentId: null, label: 0.5, status: "expanded", baseScore: 1, latentConsistency: 0 },
    { agent: 0, parentId: null, label: null, status: "unexplored" },
    { agent: 1, parentId: 0, label: 0.5, status: "expanded", mergedScore: 0.75 },
    { agent: 1, parentId: 0, label: null, status: "merged", mergedInto: 2 },
    { agent: 2, parentId: 2, label: 1, status: "graded", rollouts: [answer("12"), failed] },
    { agent: 2, parentId: 2, label: 0.5, status: "graded", rollouts: [answer("12"), answer("15")] },
    { agent: 2, parentId: 2, label: 0, status: "graded", rollouts: [answer("7"), answer("9")] },
    { agent: 2, parentId: 2, label: null, status: "pruned" },
  ].map((node, id) => ({
    id,
    latents: [vector(), vector()],
    hidden: vector(),
    score: 1 - id / 8,
    rollouts: [],
    temperature: 1,
    diversityStrategy: "hybrid",
    ...node,
  }));
  return { id: `q_${index}`, question: `Café ${index}?`, goldAnswer: "12", finalAnswer: "12", isCorrect: true, nodes };
}

export function baselineQuestion(index, value = "15") {
  const { id, question, goldAnswer } = sampleQuestion(index);
  const isCorrect = value === goldAnswer;
  return { id, question, goldAnswer, finalAnswer: value, isCorrect, nodes: [], rollouts: [answer(value)] };
}
