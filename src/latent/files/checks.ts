import { createHash } from "node:crypto";
import { InputError } from "../../base/errors.js";
import { rolloutsOf } from "../labels.js";
import { AGENTS, type LatentNode, type LatentQuestion } from "../types.js";

const isLabel = (label: number | null): boolean => label === null || (label >= 0 && label <= 1);

function isFiniteVector(vector: Float32Array): boolean {
  for (let i = 0; i < vector.length; i++) if (!Number.isFinite(vector[i])) return false;
  return true;
}

function nodeFault(node: LatentNode, parent: LatentNode | undefined, hiddenSize: number): string | undefined {
  const vectors = [...node.latents, node.hidden];
  const odd = vectors.find(({ length }) => length !== hiddenSize);
  if (AGENTS[node.agent] === undefined) return `has the unknown agent ${node.agent}`;
  if (node.latents.length === 0 || hiddenSize === 0) return "has no latent steps";
  if (odd) return `has a vector of size ${odd.length}, where others have ${hiddenSize}`;
  if (!vectors.every(isFiniteVector)) return "has a vector with NaN or infinity in it";
  if (!Number.isFinite(node.score)) return `has the score ${node.score}`;
  if (!isLabel(node.label)) return `has the prm_score ${node.label}, which is not from 0 to 1`;
  if (node.parentId !== null && !parent) return `has the parent ${node.parentId}, which is not among the earlier paths`;
  // This also rules out cycles.
  if (node.agent !== (parent ? parent.agent + 1 : 0)) {
    return `is a ${AGENTS[node.agent]} ${parent ? `below a ${AGENTS[parent.agent]}` : "with no parent"}`;
  }
  return undefined;
}

/** The first way in which `nodes` are not a sound tree, with parents before their children. */
export function treeFault(nodes: readonly LatentNode[]): string | undefined {
  const earlier = new Map<number | null, LatentNode>();
  for (const node of nodes) {
    if (earlier.has(node.id)) return `two paths have the id ${node.id}`;
    const fault = nodeFault(node, earlier.get(node.parentId), nodes[0]!.hidden.length);
    if (fault) return `path ${node.id} ${fault}`;
    earlier.set(node.id, node);
  }
  return undefined;
}

type Attempts = Pick<LatentQuestion, "nodes" | "rollouts">;

function statesOf(attempts: Attempts): Float32Array[] {
  const ofAnswers = rolloutsOf(attempts).map(({ state }) => state);
  return [...attempts.nodes.map(({ judgerState }) => judgerState), ...ofAnswers].filter((state) => state !== undefined);
}

/** The size of a question's vectors, if it has any. A baseline question has only its answers' states. */
export function hiddenSizeOf(attempts: Attempts): number | undefined {
  return (attempts.nodes[0]?.hidden ?? statesOf(attempts)[0])?.length;
}

/** The first way in which the states of the judger and its answers are unfit for a PRM. */
export function statesFault(attempts: Attempts): string | undefined {
  const [states, size] = [statesOf(attempts), hiddenSizeOf(attempts)];
  const odd = states.find(({ length }) => length !== size);
  if (odd) return `an answer has a state of size ${odd.length}, where other vectors have ${size}`;
  return states.every(isFiniteVector) ? undefined : "an answer has a state with NaN or infinity in it";
}

/** Holds a collection to the hidden size of its first vectors. */
export class HiddenSize {
  private first?: { size: number; file: string };

  get value(): number | null {
    return this.first?.size ?? null;
  }

  check(question: LatentQuestion, file: string): void {
    const size = hiddenSizeOf(question);
    if (size === undefined) return;
    this.first ??= { size, file };
    if (size === this.first.size) return;
    const cause = `its vectors have size ${size}, but those of ${this.first.file} have ${this.first.size}`;
    throw new InputError(cause, "Keep the collections of different models apart.", { file });
  }
}

/** Equal for two copies of a question. A baseline question has no vectors, so its answers stand in for them. */
export function fingerprint({ id, question, nodes, rollouts = [] }: LatentQuestion): string {
  const texts = [id, question, ...rollouts.map(({ decodedAnswer }) => decodedAnswer)];
  const hash = createHash("sha256").update(JSON.stringify(texts));
  for (const { latents, hidden } of nodes) for (const vector of [...latents, hidden]) hash.update(vector);
  return hash.digest().toString("hex", 0, 16);
}
