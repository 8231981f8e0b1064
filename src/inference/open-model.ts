// A model in a role, such as the student: local, or on a server.
import { InputError } from "../base/errors.js";
import { flagName } from "../base/names.js";
import { type Call, note, warn } from "../base/progress.js";
import { endpointFlag } from "./endpoints/address.js";
import { ChatEndpoint } from "./endpoints/chat.js";
import { EndpointClient } from "./endpoints/client.js";
import { LanguageModel } from "./language-model.js";
import { localAnswers } from "./local-answers.js";
import { ThinkingBudget } from "./thinking.js";
import type { Sample } from "./types.js";
import type { ModelGenerator } from "./generator.js";
import { Checkpoint } from "../models/checkpoint.js";
import { openSource } from "../models/source.js";
import type { Engine, EngineOptions } from "./engine.js";
import { parseOptions } from "../base/options.js";
import { SamplingOptions, settleBeams } from "./sampling-options.js";

export interface EndpointOptions {
  concurrency: number;
  /** In seconds. */
  timeout: number;
  retries: number;
}

interface Named {
  model?: string;
  /** Picks the key's variable, and the flags that messages name. "model" by default. */
  role?: string;
}

/** A server's address may hold a key, so it must not go on as a model's name, which messages show. */
export function refuseAddress(model: string | undefined, role: string): void {
  if (model !== undefined && /^https?:\/\/.*([@?]|:\d|\/(v1|get_reward|classify)\b)/i.test(model))
    throw new InputError(`${flagName(role)} takes a model, not a server.`, `Give the URL as ${endpointFlag(role)}.`);
}

/** Starts the engine only for a local model, and takes the weights off its `availableBytes`. */
export async function openModelGenerator(
  engine: () => Promise<Engine>,
  options: Named & { endpoint?: string } & Pick<EngineOptions, "precision"> & EndpointOptions,
  call: Call,
): Promise<ModelGenerator> {
  const { model, endpoint, role = "model" } = options;
  refuseAddress(model, role);
  if (endpoint !== undefined) {
    const client = new EndpointClient({ ...options, endpoint, role }, call);
    const chat = await ChatEndpoint.open(client, model, call);
    note(call, `The ${role} is ${chat.name} at ${client.address.origin}.`);
    return {
      name: chat.name,
      identity: chat.name,
      concurrency: options.concurrency,
      async generate(prompts, given = {}) {
        const [sampling, call] = parseOptions(SamplingOptions, settleBeams(given));
        if (sampling.beams !== undefined) throw new InputError("--beams needs a local model, not an endpoint.");
        return chat.generate(prompts, sampling, call);
      },
    };
  }
  if (model === undefined) throw new InputError(`${flagName(role)} or ${endpointFlag(role)} is required.`);
  return openLocalGenerator(await engine(), model, options, call);
}

async function openLocalGenerator(
  engine: Engine,
  model: string,
  { precision }: Pick<EngineOptions, "precision">,
  call: Call,
): Promise<ModelGenerator> {
  const source = await openSource(model, call);
  const { storage, availableBytes } = engine;
  const language = await LanguageModel.load(storage, source, { precision, availableBytes }, call);
  engine.availableBytes = language.spareBytes;
  await using checkpoint = await Checkpoint.open(source, call);
  return localGenerator(engine, language, { name: model, identity: await checkpoint.fingerprint() });
}

export function localGenerator(
  engine: Engine,
  language: LanguageModel,
  names: Pick<ModelGenerator, "name" | "identity">,
): ModelGenerator {
  // Models that were loaded later have left less memory to generate in.
  const current = (): LanguageModel => Object.assign(language, { spareBytes: engine.availableBytes });
  const budget = new ThinkingBudget(names.name);
  return {
    ...names,
    async generate(prompts, given = {}) {
      const [sampling, call] = parseOptions(SamplingOptions, settleBeams(given));
      if (sampling.beams === undefined) return current().generate(prompts, sampling, call);
      if (sampling.literal)
        warn(call, "--literal adds raw logits and never stops early, so it does not find the likeliest reply.");
      const options = { ...sampling, width: sampling.beams, signal: call.signal };
      const results: Sample[][] = [];
      for (const prompt of prompts) results.push([await current().search(prompt, options)]);
      return results;
    },
    async generateGroups(prompt, paramSets, given) {
      const [sampling, call] = parseOptions(SamplingOptions, given);
      return localAnswers(current(), budget, { prompt, paramSets, sampling }, call);
    },
  };
}
