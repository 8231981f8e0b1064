// A question's ungraded tree as it comes back from a worker: JSON, with each vector's bytes in base64.
import { z } from "zod";
import { RunError } from "../base/errors.js";
import { received } from "../jobs/queue/protocol.js";
import type { Attempts } from "./collect.js";
import { statesFault, treeFault } from "./files/checks.js";
import { NODE_STATUSES, type Rollout } from "./types.js";

const toText = ({ buffer, byteOffset, byteLength }: Float32Array): string =>
  Buffer.from(buffer, byteOffset, byteLength).toString("base64");

const packRollout = (rollout: Rollout): unknown => ({ ...rollout, state: rollout.state && toText(rollout.state) });

export function packAttempts({ nodes, rollouts }: Attempts): unknown {
  return {
    nodes: nodes.map((node) => ({
      ...node,
      latents: node.latents.map(toText),
      hidden: toText(node.hidden),
      judgerState: node.judgerState && toText(node.judgerState),
      rollouts: node.rollouts.map(packRollout),
    })),
    rollouts: rollouts?.map(packRollout),
  };
}

function attemptsSchema(hiddenSize: number, latentSteps: number): z.ZodType<Attempts> {
  const vector = z
    .string()
    // Copied, since a Buffer may start at an offset that a Float32Array cannot.
    .transform((text) => new Uint8Array(Buffer.from(text, "base64")))
    .refine(({ length }) => length === 4 * hiddenSize, `expected ${hiddenSize} numbers`)
    .transform(({ buffer }) => new Float32Array(buffer));
  const [place, figure] = [z.int().min(0), z.number().optional()];
  const Rollouts = z.array(
    z.object({
      decodedAnswer: z.string(),
      extractedAnswer: z.string().nullable(),
      isCorrect: z.null(),
      truncated: z.boolean(),
      state: vector.optional(),
      meanLogProbability: figure,
      tokens: place.optional(),
    }),
  );
  const node = z.object({
    id: place,
    agent: place,
    parentId: place.nullable(),
    latents: z.array(vector).length(latentSteps),
    hidden: vector,
    judgerState: vector.optional(),
    score: z.number(),
    label: z.null(),
    rollouts: Rollouts,
    status: z.enum(NODE_STATUSES),
    temperature: figure,
    diversityStrategy: z.string().optional(),
    baseScore: figure,
    latentConsistency: figure,
    mergedInto: place.optional(),
    mergedScore: figure,
  });
  return z.object({ nodes: z.array(node), rollouts: Rollouts.optional() });
}

export function unpackAttempts(output: unknown, hiddenSize: number, latentSteps: number): Attempts {
  const attempts = received(attemptsSchema(hiddenSize, latentSteps), output, "a result");
  const { nodes, rollouts = [] } = attempts;
  // With no latent steps only the answers are kept.
  const fault = (latentSteps > 0 ? treeFault(nodes) : undefined) ?? statesFault(attempts);
  const isInOrder = nodes.every(({ id, parentId }, at) => id === at && (parentId ?? -1) < id);
  if (fault === undefined && isInOrder && nodes.length + rollouts.length > 0) return attempts;
  throw new RunError(`The queue holds a result that is not a sound tree${fault ? ` (${fault})` : ""}.`);
}
