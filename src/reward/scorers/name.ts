// Which scorers a command's options name. Nothing is opened here, so a command can check this before any other work.
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { range } from "../../base/numbers.js";
import { endpointFlag } from "../../inference/endpoints/address.js";
import type { ScoringProtocol } from "../../inference/endpoints/scorer.js";
import { refuseAddress } from "../../inference/open-model.js";
import type { ScoreFunction, Scorer } from "../../inference/types.js";
import type { JudgeName } from "../judge/judge.js";
import type { EncodingOptions } from "../open.js";

export type OwnScorer = Scorer | ScoreFunction;

/** Which flags name a reward model: --model and --endpoint, or --reward-model and --reward-model-endpoint. */
type Role = "model" | "rewardModel";

export interface ServerName {
  kind: "server";
  role: Role;
  endpoint: string;
  model?: string;
  protocol?: ScoringProtocol;
  tokenizer?: string;
}

/** An endpoint in it may hold a key, so it must never be stored or shown. */
export type ScorerName =
  | { kind: "checkpoint"; model: string }
  | ServerName
  | ({ kind: "judge" } & JudgeName)
  | { kind: "own"; scorer: OwnScorer };

type Several<T> = T | readonly T[];

interface NamingOptions
  extends
    EncodingOptions,
    Partial<Record<Role | "endpoint" | "rewardModelEndpoint" | "judge" | "judgeEndpoint" | "rubric", Several<string>>> {
  scorer?: Several<OwnScorer>;
  protocol?: ScoringProtocol;
  tokenizer?: string;
  rewardTokenizer?: string;
  verdicts?: string;
  pairwise?: boolean;
  judgeThink?: boolean;
  judgeCache?: string;
  correction?: string;
}

/** In a list of endpoints, it stands beside a model that runs here. */
const LOCAL = "local";
const JUDGE_SETTINGS = ["rubric", "verdicts", "pairwise", "judgeThink", "judgeCache"] as const;

const listOf = <T>(value: Several<T> | undefined): T[] => [value ?? []].flat() as T[];

/**
 * Every scorer that the options name: the reward models, then the judges, then the caller's own.
 *
 * The nth --endpoint goes with the nth --model, and the nth --judge-endpoint and --rubric with the nth --judge. One that
 * is given once goes with all, so `--judge a --judge b --judge-endpoint URL` is two judges at one server, and
 * `--judge a --rubric x --rubric y` is one model with two rubrics. The endpoint `local` mixes the two kinds:
 * `--model runs/reward --endpoint local --model big --endpoint URL`.
 */
export function scorerNames(options: NamingOptions, role: Role = "model"): ScorerName[] {
  const [endpointKey, tokenizerKey] =
    role === "model" ? (["endpoint", "tokenizer"] as const) : (["rewardModelEndpoint", "rewardTokenizer"] as const);
  const { protocol, verdicts, pairwise, judgeThink: think, judgeCache: cache } = options;

  const models = sideBySide(options, role, endpointKey).map(([model, endpoint]): ScorerName => {
    if (endpoint === undefined) return { kind: "checkpoint", model: model! };
    return { kind: "server", role, endpoint, model, protocol, tokenizer: options[tokenizerKey] };
  });
  const judges = sideBySide(options, "judge", "judgeEndpoint", "rubric").map(
    ([model, endpoint, rubric]): ScorerName => ({
      kind: "judge",
      model,
      endpoint,
      rubric,
      verdicts,
      pairwise,
      think,
      cache,
    }),
  );
  const own = listOf(options.scorer).map((scorer): ScorerName => {
    if (typeof scorer === "function" || typeof scorer?.score === "function") return { kind: "own", scorer };
    throw new InputError("scorer must be an object with a score(rows) method, or a function of a row.");
  });

  const refuseStray = (keys: readonly (keyof NamingOptions)[], need: string): void => {
    const stray = keys.find((key) => listOf<unknown>(options[key]).some((value) => value !== false));
    if (stray) throw new InputError(`${flagName(stray)} needs ${need}.`);
  };
  if (!models.some(({ kind }) => kind === "server")) refuseStray(["protocol", tokenizerKey], endpointFlag(role));
  if (models.length + judges.length + own.length === 0) refuseStray(["correction"], `${flagName(role)} or --judge`);
  if (judges.length === 0) refuseStray(JUDGE_SETTINGS, "--judge");
  if (pairwise && verdicts !== undefined)
    throw new InputError("--verdicts and --pairwise exclude each other.", "A pairwise judge answers A or B.");
  const names = [...models, ...judges, ...own];
  // In the other role, such options may be those of the model that writes.
  if (role === "model") refuseUnread(names, options, role);
  return names;
}

/** Refuses an encoding option that none of the scorers would read. */
export function refuseUnread(names: readonly ScorerName[], options: EncodingOptions, role: Role): void {
  if (names.length === 0) return;
  const has = (kind: ScorerName["kind"]): boolean => names.some((name) => name.kind === kind);
  const refuse = (keys: (keyof EncodingOptions)[], need: string, why: string): void => {
    const stray = keys.find((key) => options[key] !== undefined);
    if (stray) throw new InputError(`${flagName(stray)} needs ${need}.`, `Leave it out, since ${why}.`);
  };
  const local = `a local ${flagName(role)}`;
  if (!has("checkpoint")) refuse(["pooling"], local, "no other scorer has a score head here");
  if (!has("checkpoint") && !has("server"))
    refuse(
      ["encoding", "separator", "ending"],
      `${flagName(role)} or ${endpointFlag(role)}`,
      "only a reward model's text is encoded",
    );
  if (!names.some(localModelOf))
    refuse(["maxLength"], `${local} or --judge`, "no other scorer's tokens are counted here");
}

/** A model, its endpoint and any further values, for each scorer of one role. */
function sideBySide(
  options: NamingOptions,
  ...keys: [Role | "judge", "endpoint" | "rewardModelEndpoint" | "judgeEndpoint", ..."rubric"[]]
): (string | undefined)[][] {
  const lists = keys.map((key) => listOf(options[key]));
  if (lists[0]!.length + lists[1]!.length === 0) return [];
  const count = Math.max(...lists.map(({ length }) => length));
  const uneven = lists.findIndex(({ length }) => length > 1 && length < count);
  if (uneven >= 0) {
    const cause = `${flagName(keys[uneven]!)} is given ${lists[uneven]!.length} times, for ${count} scorers.`;
    throw new InputError(cause, "Give it once for all of them, or once for each.");
  }
  return range(count).map((index) => {
    const [model, endpoint, ...rest] = lists.map((list) => list[Math.min(index, list.length - 1)]);
    refuseAddress(model, keys[0]);
    if (endpoint !== LOCAL) return [model, endpoint, ...rest];
    if (model === undefined) throw new InputError(`${flagName(keys[1])} ${LOCAL} needs ${flagName(keys[0])}.`);
    return [model, undefined, ...rest];
  });
}

/** For a command that takes one scorer at most. Undefined if the options name none. */
export function scorerName(options: NamingOptions, role: Role = "model"): ScorerName | undefined {
  const [first, second] = scorerNames(options, role);
  if (!first || !second) return first;
  const flags = { checkpoint: flagName(role), server: endpointFlag(role), judge: "--judge", own: "scorer" };
  throw new InputError(`Give ${flags[first.kind]} or ${flags[second.kind]}, but not both.`, "Each names the scorer.");
}

export const noScorer = (): InputError =>
  new InputError("--model is required.", "Or name an LLM judge with --judge, or a scoring server with --endpoint.");

export function requireScorerName(options: NamingOptions): ScorerName {
  const name = scorerName(options);
  if (!name) throw noScorer();
  return name;
}

/** The folder or the hub name of a scorer that runs here. */
export const localModelOf = (name: ScorerName): string | undefined =>
  name.kind === "checkpoint" || (name.kind === "judge" && name.endpoint === undefined) ? name.model : undefined;
