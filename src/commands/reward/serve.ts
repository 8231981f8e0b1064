import { z } from "zod";
import { errorMessage } from "../../base/errors.js";
import { count, name, parseOptions, under } from "../../base/options.js";
import { closable, type Closable, Owned } from "../../base/owned.js";
import { type Call, warn } from "../../base/progress.js";
import { startEngine } from "../../inference/engine.js";
import { correctionFor } from "../../reward/correction/apply.js";
import { openRewardModelSource } from "../../reward/load.js";
import { openReward } from "../../reward/open.js";
import { checkpointIdentity } from "../../reward/scorers/open.js";
import { chooseKey, KEY_VARIABLE } from "../../serve/access.js";
import { defineCommand } from "../shared/command.js";
import { checkpointOptions } from "../shared/scorer-options.js";

const { model, ...scoringOptions } = checkpointOptions;

export const ServeOptions = z.strictObject({
  model,
  host: name.default("127.0.0.1").describe("Address to listen on; 0.0.0.0 lets other machines in"),
  port: z.int().min(0).max(65_535).default(8000).describe("Port to listen on; 0 takes any free one"),
  apiKey: z.string().optional().describe(`Key that clients must send; ${KEY_VARIABLE} keeps it off the command line`),
  ...under("Limits", {
    maxQueue: count.default(8192).describe("Most inputs that wait for a score; a request that would add more gets 429"),
    maxInputs: count.default(1024).describe("Most inputs in one request"),
    maxBodyBytes: count
      .max(2 ** 28)
      .default(2 ** 22)
      .describe("Most bytes in one request's body"),
  }),
  ...scoringOptions,
});
export type ServeOptions = z.input<typeof ServeOptions> & Call;

/** Closing answers the requests under way, and then frees the model. */
export interface RewardServer extends Closable {
  /** Such as `http://127.0.0.1:8000`. */
  url: string;
}

/** Resolves once the server is ready. It runs until it is closed, or until `signal` aborts. */
export async function serve(given: ServeOptions): Promise<RewardServer> {
  const [options, call] = parseOptions(ServeOptions, given);
  const apiKey = chooseKey(options.apiKey);
  // fastify is slow to load, and no other command needs it.
  const { startServer } = await import("../../serve/server.js");
  await using owned = new Owned();
  const engine = await startEngine(owned, options, call);
  const source = await openRewardModelSource(options.model, call);
  const scorer = {
    kind: "checkpoint",
    modelIdentity: () => checkpointIdentity(source, call),
    own: source.correction,
  } as const;
  const correction = await correctionFor(scorer, options.correction, call);
  const served = {
    reward: await openReward(engine, source, options, call),
    name: options.model,
    calibration: (correction ?? source.card)?.calibration,
    correction,
  };
  const url = await startServer(owned, served, { ...options, apiKey }, call);
  call.signal?.throwIfAborted();

  const stop = (): void =>
    void handle.close().catch((error) => warn(call, `The server did not stop cleanly: ${errorMessage(error)}`));
  call.signal?.addEventListener("abort", stop);
  owned.add({ [Symbol.asyncDispose]: () => Promise.resolve(call.signal?.removeEventListener("abort", stop)) });
  const { handle } = closable(owned.move());
  return { url, ...handle };
}

export const command = defineCommand({
  options: ServeOptions,
  example: "--model runs/reward --port 8000",
  // The result is printed once the server is ready, and the server keeps the process alive until the signal.
  run: serve,
  summary: ({ url }) => `Serving at ${url}`,
});
