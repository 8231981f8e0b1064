import { z } from "zod";
import { count, seed, toggle } from "./options.js";

export const sampleCount = count.max(100_000).default(1);

export const samplingOptions = {
  maxNewTokens: count.default(256).describe("Most tokens in a reply"),
  temperature: z.number().min(0).default(0.7).describe("0 is greedy"),
  topP: z
    .number()
    .gt(0)
    .max(1)
    .default(0.95)
    .describe("Sample from the likeliest tokens that together have this probability"),
  topK: z.int().min(0).default(0).describe("Sample from this many likeliest tokens; 0 sets no limit"),
  think: toggle.describe("Let a model with a thinking mode use it"),
  seed,
};

export const SamplingOptions = z.strictObject({ ...samplingOptions, samples: sampleCount });
