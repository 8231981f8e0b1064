import type { AddressInfo } from "node:net";
import type { FastifyInstance } from "fastify";
import { errorCode, InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import type { Owned } from "../base/owned.js";
import { type Call, warn } from "../base/progress.js";
import { amountAt, type LengthCurve } from "../reward/correction/curve.js";
import { type RewardModel, scoreExamples, sharesPrefixes } from "../reward/model.js";
import type { Calibration } from "../stats/calibration.js";
import { exposureWarning } from "./access.js";
import { Admission, type Limits } from "./admission.js";
import { buildApp } from "./app.js";
import { Batcher } from "./batcher.js";
import { InputEncoder, NEEDS_CONVERSATION, NEEDS_RESPONSE } from "./inputs.js";
import { createMetrics } from "./metrics.js";
import { type ScoreInputs, scoringRoutes } from "./routes.js";

interface ServedModel {
  reward: RewardModel;
  name: string;
  calibration?: Calibration;
  correction?: LengthCurve;
}

interface ServerSettings extends Limits {
  host: string;
  port: number;
  apiKey?: string;
}

/** Once a stopping server has nothing left to score, clients get this long to finish sending or reading. */
const GRACE_MS = 2000;
const GRACE_CHECK_MS = 100;
/** A trainer opens a connection for each response of a step, all at once. The kernel may cap this. */
const BACKLOG = 4096;

/** Gives the URL once requests are accepted. Disposing of `owned` answers those under way, and then stops. */
export async function startServer(
  owned: Owned,
  served: ServedModel,
  settings: ServerSettings,
  call: Call,
): Promise<string> {
  const { reward, correction } = served;
  if (reward.encoding.pooling === "mean") warn(call, NEEDS_CONVERSATION);
  else if (correction && reward.encoding.format !== "chat") warn(call, NEEDS_RESPONSE);
  const encoder = await InputEncoder.open(reward);
  const batcher = owned.add(
    new Batcher((examples) => scoreExamples(reward, examples), reward.maxTreeTokens, sharesPrefixes(reward.model)),
  );
  const admission = new Admission(settings);

  let hasCut = false;
  const scorerFor =
    (signal: AbortSignal, request: object): ScoreInputs =>
    async (inputs, overLong) => {
      admission.admitInputs(request, inputs.length);
      const examples = await encoder.encode(inputs, overLong, signal);
      const truncated = examples.map((example) => example.truncated);
      if (!hasCut && truncated.includes(true)) {
        hasCut = true;
        warn(
          call,
          `Texts over ${reward.encoding.maxLength} tokens are cut. Each reply says which, and /metrics counts them.`,
        );
      }
      const tokens = sum(examples.map(({ ids }) => ids.length));
      const amounts =
        correction && (await encoder.responseLengths(inputs)).map((length) => amountAt(correction, length));
      const scores = await batcher.score(examples, signal);
      return { scores: scores.map((score, i) => score - (amounts?.[i] ?? 0)), truncated, tokens };
    };

  // A request that the empty queue could not hold would be told to try again for ever.
  const routes = scoringRoutes(served, Math.min(settings.maxInputs, settings.maxQueue));
  const metrics = await createMetrics(admission, batcher.totals);
  const app = buildApp({ routes, scorerFor, admission, metrics, apiKey: settings.apiKey }, call);
  owned.add({ [Symbol.asyncDispose]: () => drain(app, admission) });

  const { address, family, port } = await listen(app, settings);
  const warning = exposureWarning(address, settings.apiKey);
  if (warning) warn(call, warning);
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}

async function listen(app: FastifyInstance, { host, port }: ServerSettings): Promise<AddressInfo> {
  try {
    await app.listen({ host, port, backlog: BACKLOG });
    return app.server.address() as AddressInfo;
  } catch (error) {
    const code = errorCode(error) ?? "";
    if (code === "EADDRINUSE" || code === "EACCES") {
      const cause = `Port ${port} of ${host} is ${code === "EACCES" ? "reserved" : "in use"}.`;
      throw new InputError(cause, "Give another --port, or 0 for any free one.");
    }
    if (!/^(EADDRNOTAVAIL|ENOTFOUND|EAI_AGAIN|EAFNOSUPPORT|EINVAL)$/.test(code)) throw error;
    throw new InputError(`--host ${host} is not an address of this machine.`, "Give one such as 127.0.0.1.");
  }
}

/** Node stops timing requests out once it closes, so a stalled client would otherwise keep the server for ever. */
async function drain(app: FastifyInstance, admission: Admission): Promise<void> {
  let busyAt = performance.now();
  const watch = setInterval(() => {
    if (admission.inputs > 0) busyAt = performance.now();
    else if (performance.now() - busyAt > GRACE_MS) app.server.closeAllConnections();
  }, GRACE_CHECK_MS);
  try {
    await app.close();
  } finally {
    clearInterval(watch);
  }
}
