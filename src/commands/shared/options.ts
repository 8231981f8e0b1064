import { z } from "zod";
import { snakeCase } from "../../base/names.js";
import { endpointFlag } from "../../inference/endpoints/address.js";
import { ENDINGS } from "../../reward/rendering.js";
import { count, folder, mayChange, model, toggle, under } from "../../base/options.js";

/**
 * Small, openly licensed and chat-tuned: a laptop trains it on a thousand pairs in minutes.
 * In equal training time on TruthfulQA, SmolLM2-360M, ModernBERT and RoBERTa were not shown to do better.
 */
export const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

const COMPUTE = "Device and memory";

export const engineOptions = under(COMPUTE, {
  precision: z.enum(["q8", "bf16", "f32"]).default("q8").describe("Number format of the frozen weights"),
  ...mayChange({
    device: z
      .string()
      .regex(/^(auto|cpu|metal|(cuda|vulkan)(:\d+)?)$/, "expected auto, cpu, cuda[:N], vulkan[:N] or metal")
      .meta({ value: "device" })
      .default("auto")
      .describe("Device to run on: auto, cpu, cuda[:N], vulkan[:N] or metal"),
    threads: count.max(512).optional().describe("Number of CPU threads; REWARDTREE_THREADS or all cores by default"),
    maxMemory: z.number().positive().optional().describe("Memory limit in GiB; the free memory by default"),
  }),
});

export const treeOptions = under(
  COMPUTE,
  mayChange({
    maxTreeTokens: count
      .max(2 ** 20)
      .default(2048)
      .describe("Most tokens in one forward pass; a larger token tree is split"),
  }),
);

/** A run records the encoding that these resolve to, or the token ids that it gives. */
export const encodingOptions = under(
  "Encoding",
  mayChange({
    maxLength: count
      .optional()
      .describe("Most tokens in a prompt with its response; by default the limit given in training, or all that fits"),
    encoding: z
      .enum(["chat", "plain", "pair"])
      .optional()
      .describe("How a conversation becomes text; by default chat if there is a template, else pair for an encoder"),
    separator: z
      .string()
      .optional()
      .describe("Text between prompt and response in the plain encoding; a line feed by default"),
    ending: z
      .enum(ENDINGS)
      .optional()
      .describe("Last token of the scored text: the template's, the end-of-turn token (verl), or EOS (OpenRLHF)"),
    pooling: z.enum(["last-non-pad", "last", "mean"]).optional().describe("Token positions that the score is read at"),
    keepMarkers: toggle.describe(
      "Keep the ends of responses as they are, and read control tokens in messages as tokens",
    ),
  }),
);

export const rowOptions = mayChange({
  column: z
    .array(z.string().regex(/^[^=]+=.*$/, "expected FIELD=YOUR_COLUMN, such as prompt=query"))
    .meta({ value: "FIELD=YOUR_COLUMN" })
    .default([])
    .describe("Read a field from a column of another name; FIELD= leaves a column out"),
});

export const outputOptions = mayChange({
  out: folder.describe("Folder to write to"),
  overwrite: toggle.describe("Replace what an earlier run left in the output folder"),
});

const DISTRIBUTION = "Several machines";

export const jobOptions = under(
  DISTRIBUTION,
  mayChange({
    shard: z
      .string()
      .regex(/^\d+\/\d+$/, "expected i/n, such as 0/4")
      .meta({ value: "i/n" })
      .optional()
      .describe("Shard to do: every nth item, from the ith on"),
  }),
);

export const queueOptions = under(
  DISTRIBUTION,
  mayChange({
    // Checked on opening instead, because a schema's refusal would quote its password.
    queue: z
      .custom<string>()
      .meta({ value: "url" })
      .optional()
      .describe("Redis server (redis://HOST:PORT) through which `rewardtree worker` processes take the items"),
  }),
);

export const loopOptions = {
  ...under("Optimiser", {
    warmupRatio: z
      .number()
      .min(0)
      .max(1)
      .default(0.03)
      .describe("Share of the steps over which the learning rate warms up"),
    weightDecay: z.number().min(0).default(0).describe("AdamW weight decay"),
    maxGradNorm: z.number().min(0).default(1).describe("Norm that gradients are clipped to; 0 turns clipping off"),
  }),
  ...under(
    "Checkpoints and evaluation",
    mayChange({
      evalEvery: count.optional().describe("Steps between evaluations; only at the end by default"),
      saveEvery: count.optional().describe("Steps between checkpoints for --resume; about a minute's worth by default"),
      resume: toggle.describe("Continue the run in the output folder, or start it if there is none"),
    }),
  ),
};

type EndpointKey<Role extends string> = Role extends "model" ? "endpoint" : `${Role}Endpoint`;
type RoleFields<Role extends string> = Record<Role | EndpointKey<Role>, z.ZodOptional<z.ZodType<string, string>>>;

/** `ROLE` and `ROLEEndpoint`. An address may hold a key, so it must never be stored or shown. */
export function roleOptions<Role extends string>(role: Role): RoleFields<Role> {
  const who = snakeCase(role).replaceAll("_", " ");
  return {
    [role]: model.optional().describe(`The ${who}: a folder, a hub name, or its name at ${endpointFlag(role)}`),
    // Checked on opening instead, because a schema's refusal would quote it.
    [role === "model" ? "endpoint" : `${role}Endpoint`]: z
      .custom<string>()
      .meta({ value: "url" })
      .optional()
      .describe(`URL of a server that runs the ${who}`),
  } as unknown as RoleFields<Role>;
}

export const endpointOptions = under(
  "Servers",
  mayChange({
    concurrency: count.max(1024).default(8).describe("Most concurrent requests to one server"),
    timeout: z.number().positive().max(86_400).default(600).describe("Seconds to wait for a server's reply"),
    retries: z.int().min(0).max(100).default(6).describe("Number of times to retry a failed request"),
  }),
);
