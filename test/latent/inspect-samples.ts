import { assignLabels } from "../../src/latent/labels.js";

export const answer = (value, isCorrect = value === "12") => ({
  decodedAnswer: `Seven and five make ${value}.`,
  extractedAnswer: value,
  isCorrect,
  truncated: false,
});

/**
 * A question whose gold is 12, from its answers nested by planner and critic. A leaf is an answer, or { rollouts }.
 * { status } ends a chain at any depth.
 */
export function questionOf(planners, { index = 0, hiddenSize = 2, ...fields } = {}) {
  const nodes = [];
  const queue = planners.map((below) => ({ below, agent: 0, parentId: null }));
  for (const { below, agent, parentId } of queue) {
    const [id, hidden] = [nodes.length, new Float32Array(hiddenSize).fill(nodes.length)];
    const node = { id, agent, parentId, latents: [hidden], hidden, score: 0.5, label: null, rollouts: [] };
    if (Array.isArray(below)) {
      nodes.push({ ...node, status: "expanded" });
      queue.push(...below.map((child) => ({ below: child, agent: agent + 1, parentId: id })));
    } else
      nodes.push({ ...node, status: "graded", ...(typeof below === "string" ? { rollouts: [answer(below)] } : below) });
  }
  assignLabels(nodes);
  const question = "Ana has 7 pens and buys 5 more. How many has she now?";
  return { id: `q_${index}`, question, goldAnswer: "12", finalAnswer: "12", isCorrect: true, nodes, ...fields };
}

/** The same, with 1 for a right leaf and 0 for a wrong one: "10 11|00" has two planners and three critics. */
export function gradedAs(grades, fields) {
  const leaves = (critic) => [...critic].map((grade) => (grade === "1" ? "12" : "15"));
  return questionOf(
    grades.split("|").map((planner) => planner.split(" ").map(leaves)),
    fields,
  );
}
