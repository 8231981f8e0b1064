import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Random } from "../../src/base/random.js";
import { MockHub } from "../support/mock-hub.js";
import { dataFolder } from "../support/data-files.js";

/** A mock hub and an empty cache that this process and its children use for the current test. */
export async function useMockHub() {
  const [hub, home] = [await MockHub.start(), dataFolder()];
  for (const [name, value] of Object.entries(hub.environment(home))) vi.stubEnv(name, value);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await hub[Symbol.asyncDispose]();
  });
  const events = [];
  const messages = (kind) => events.filter((event) => event.kind === kind).map((event) => event.message);
  return { hub, home, cache: join(home, "hub"), events, messages, call: { onProgress: (event) => events.push(event) } };
}

export function noise(length, seed = 1) {
  const random = new Random(seed);
  return Buffer.from(Uint8Array.from({ length }, () => random.below(256)));
}

export const WEIGHTS = noise(200_000);
export const MODEL = { "config.json": '{"model_type":"gpt2"}', "tokenizer.json": "{}", "model.safetensors": WEIGHTS };

/** The error that `promise` rejects with, as "Name: message". */
export function failureOf(promise) {
  return promise.then(() => "no error", String);
}
