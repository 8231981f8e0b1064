// The one way to open a scorer: a checkpoint, a scoring server, an LLM judge, or the caller's own.
import { digest } from "../../base/digest.js";
import { InputError, RunError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { printable } from "../../base/words.js";
import { cleanResponse } from "../../data/clean.js";
import { resolveModel } from "../../formats/hub/index.js";
import { EndpointClient } from "../../inference/endpoints/client.js";
import { endpointScorer, type Render } from "../../inference/endpoints/scorer.js";
import type { Engine } from "../../inference/engine.js";
import type { EndpointOptions } from "../../inference/open-model.js";
import type { Scorer, ScorerCost, Usage } from "../../inference/types.js";
import { Checkpoint } from "../../models/checkpoint.js";
import { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import { correctedScorer, correctionFor } from "../correction/apply.js";
import { headModule, readSeparateHead } from "../head.js";
import { openImplicitScorer } from "../implicit/scorer.js";
import { openJudge } from "../judge/judge.js";
import { openRewardModelSource, type RewardModelSource } from "../load.js";
import { encodingChanges, openReward, type ScorerSettings } from "../open.js";
import { checkedRows, type Compare, textScorer } from "../scorer.js";
import { plainServerText, serverText } from "../server-text.js";
import type { OwnScorer, ScorerName, ServerName } from "./name.js";
import { ownScorer } from "./own.js";

/** With `keepMarkers`, a judge and a scoring server too get the ends of responses as they are. */
export interface OpenSettings extends ScorerSettings, EndpointOptions {
  /** Formats a scoring server's text if the user names no tokenizer. */
  defaultTokenizer?: Tokenizer;
  /** Gives a scoring server's text, in place of all cleaning and formatting. */
  render?: Render;
  /** The folder of a length correction to apply. */
  correction?: string;
  /** A judge's scores also come as `probability`, which is their place on its scale, from 0 to 1. */
  judgeProbabilities?: boolean;
}

/**
 * `score` gives each row a finite score, except that a judge's reply without a verdict gives NaN and `unparsed`.
 * A judge's scores are on its scale, which by default runs from 0 to 1.
 */
export interface OpenedScorer extends Scorer {
  kind: ScorerName["kind"];
  /** For people. It holds no key. Two scorers may have the same. */
  name: string;
  /**
   * A hash of all that decides the scores: the weights, precision and encoding, or the model on its server, or a judge
   * with its rubric. It holds no key, and is what a resumed job must share. For a function it covers only the source.
   * It is found when asked for, since hashing weights would delay a first score.
   */
  identity: () => Promise<string>;
  /** The part of `identity` that a training run records. */
  modelIdentity: () => Promise<string>;
  /** Only a judge with --pairwise has it. Use it for pairs then, since `score` still shows the judge one response. */
  compare?: Compare;
  /** The totals so far, as a copy. */
  cost: () => ScorerCost;
  /** Only a local reward model or DPO policy has it. */
  source?: RewardModelSource;
}

type Parts = Omit<OpenedScorer, "kind" | "cost"> & { usage: () => Partial<ScorerCost> | undefined };

const known = (identity: string) => (): Promise<string> => Promise.resolve(identity);

/** `engine` is called only for a local model, whose memory then belongs to the engine's owner. */
export async function openScorer(
  engine: () => Promise<Engine>,
  name: ScorerName,
  settings: OpenSettings,
  call: Call,
): Promise<OpenedScorer> {
  const { usage, compare, ...parts } = await corrected(
    await openParts(engine, name, settings, call),
    name,
    settings,
    call,
  );
  let [seconds, running, since] = [0, 0, 0];
  // Calls that overlap are counted once.
  const timed = async <T>(task: () => Promise<T>): Promise<T> => {
    if (running++ === 0) since = performance.now();
    try {
      return await task();
    } finally {
      if (--running === 0) seconds += (performance.now() - since) / 1000;
    }
  };
  return {
    ...parts,
    kind: name.kind,
    score: (rows, call) => timed(() => parts.score(rows, call)),
    ...(compare && { compare: (pairs, call) => timed(() => compare(pairs, call)) }),
    cost: () => ({ inputTokens: 0, outputTokens: 0, requests: 0, storedAnswers: 0, ...usage(), seconds }),
  };
}

async function corrected(parts: Parts, { kind }: ScorerName, settings: OpenSettings, call: Call): Promise<Parts> {
  const { modelIdentity, compare, source } = parts;
  const scorer = { kind, modelIdentity, isPairwise: compare !== undefined, own: source?.correction };
  const correction = await correctionFor(scorer, settings.correction, call);
  if (!correction) return parts;
  const { lengths, amounts, calibration } = correction;
  return {
    ...parts,
    ...correctedScorer(parts, correction, source?.tokenizer.eosToken),
    identity: async () => digest([await parts.identity(), lengths, amounts, calibration]),
    modelIdentity: async () => digest([await modelIdentity(), lengths, amounts]),
  };
}

export async function checkpointIdentity(source: RewardModelSource, { signal }: Call): Promise<string> {
  await using checkpoint = await Checkpoint.open(source, { signal });
  const head = checkpoint.findExtra(`${headModule(source.architecture)}.weight`);
  const weight = (await readSeparateHead(checkpoint))?.weight ?? (await head?.files.floats(head.name));
  // A reference that has only moved is the same.
  const implicit = source.implicitReward && { ...source.implicitReward, reference: undefined };
  return digest([await checkpoint.fingerprint(), weight ?? implicit]);
}

async function openParts(
  engine: () => Promise<Engine>,
  name: ScorerName,
  settings: OpenSettings,
  call: Call,
): Promise<Parts> {
  switch (name.kind) {
    case "checkpoint":
      return openCheckpoint(engine, name.model, settings, call);
    case "server":
      return openServer(name, settings, call);
    case "judge": {
      const judge = await openJudge(engine, name, settings, call);
      const identity = known(judge.identity);
      return { ...judge, identity, modelIdentity: identity, usage: () => judge.usage };
    }
    case "own":
      return openOwn(name.scorer);
  }
}

async function openCheckpoint(
  engine: () => Promise<Engine>,
  model: string,
  settings: OpenSettings,
  call: Call,
): Promise<Parts> {
  const source = await openRewardModelSource(model, call);
  const usage = { inputTokens: 0, outputTokens: 0, requests: 0 };
  const { reading, ...scorer } = source.implicitReward
    ? await openImplicitScorer(await engine(), source, settings, call, usage)
    : await openHeadScorer(await engine(), source, settings, call, usage);
  let hashed: Promise<string> | undefined;
  const modelIdentity = (): Promise<string> => (hashed ??= checkpointIdentity(source, call));
  const identity = async (): Promise<string> => digest([await modelIdentity(), ...reading()]);
  return { ...scorer, name: model, modelIdentity, identity, usage: () => usage, source };
}

/** `reading` is what decides the scores besides the weights. */
async function openHeadScorer(
  engine: Engine,
  source: RewardModelSource,
  settings: OpenSettings,
  call: Call,
  usage: Usage,
): Promise<Scorer & { reading: () => unknown[] }> {
  const reward = await openReward(engine, source, settings, call);
  // A limit that nobody chose follows the free memory.
  const encoding = { ...reward.encoding, maxLength: reward.encoding.maxLengthChosen && reward.encoding.maxLength };
  const calibration = source.card?.calibration;
  const reading = (): unknown[] => [
    reward.bias,
    reward.tokenizer.fingerprint(),
    encoding,
    settings.precision,
    calibration,
  ];
  return { ...textScorer(reward, calibration, usage), reading };
}

async function openServer(name: ServerName, settings: OpenSettings, call: Call): Promise<Parts> {
  const client = new EndpointClient({ ...settings, ...name }, call);
  const render = settings.render ?? (await serverRender(name, settings, call));
  const scorer = endpointScorer(client, name, render);
  const { origin, fingerprint } = client.address;
  // One rendered row stands for the template and the encoding.
  const sample = render({ prompt: "prompt", response: "response " }, name.protocol ?? "vllm");
  return {
    score: async (rows, call) => scorer.score(checkedRows(rows), call),
    name: name.model ?? origin,
    modelIdentity: known(name.model ?? "an endpoint"),
    identity: known(digest([name.model, fingerprint, name.protocol, sample])),
    usage: () => client.usage,
  };
}

async function serverRender(name: ServerName, settings: OpenSettings, call: Call): Promise<Render> {
  const folder = name.tokenizer && (await resolveModel(name.tokenizer, { ...call, weights: false })).path;
  const tokenizer = folder ? await Tokenizer.load(folder) : settings.defaultTokenizer;
  const flag = name.role === "model" ? "--tokenizer" : "--reward-tokenizer";
  if (!tokenizer && (settings.encoding ?? "plain") !== "plain")
    throw new InputError(`--encoding ${settings.encoding} needs ${flag}.`);
  if (!tokenizer && settings.ending !== undefined) throw new InputError(`--ending needs ${flag}.`);
  if (!tokenizer && settings.encoding === undefined)
    warn(
      call,
      `Without ${flag} the server is sent plain text. A model that was trained on a chat template needs that.`,
    );
  const render: Render = tokenizer
    ? await serverText(tokenizer, encodingChanges(settings), folder)
    : (row) => plainServerText(row, settings.separator);
  if (settings.keepMarkers) return render;
  return (row, protocol) =>
    render({ ...row, response: cleanResponse(row.response, tokenizer?.eosToken).response }, protocol);
}

/** A scorer that `loadScorer` gave keeps its name, its identity, its cost and its `compare`. */
function openOwn(own: OwnScorer): Parts {
  const given: Partial<Omit<OpenedScorer, "identity"> & { identity: string }> =
    typeof own === "function" ? { name: own.name } : own;
  const source = typeof own === "function" ? own.toString() : own.score.toString();
  return {
    ...ownScorer(own),
    name: (given.name !== "scorer" && given.name) || "the caller's scorer",
    identity: known(given.identity ?? digest([source])),
    modelIdentity: known("the caller's"),
    compare: given.compare?.bind(own),
    usage: () => (typeof given.cost === "function" ? given.cost() : undefined),
  };
}

/** With fewer replies, all of them may lack a verdict by chance. */
const ENOUGH_TO_REFUSE = 2;

/** Returns the number of results without a verdict. Throws if there are several and no other, since nothing can be ranked. */
export function warnOfUnparsed(call: Call, results: readonly { unparsed?: string }[]): number {
  const replies = results.flatMap(({ unparsed }) => unparsed ?? []);
  if (replies.length === 0) return 0;
  const example = `such as ${printable(JSON.stringify(replies[0]!.slice(0, 200)))}`;
  if (replies.length === results.length && replies.length >= ENOUGH_TO_REFUSE) {
    const remedy = "If the rubric has a scale of its own, name it with --verdicts. Otherwise try another judge.";
    throw new RunError(`None of the judge's ${replies.length} replies held a verdict, ${example}.\n  ${remedy}`);
  }
  warn(
    call,
    `${replies.length} of the judge's ${results.length} replies held no verdict and gave no score, ${example}.`,
  );
  return replies.length;
}
