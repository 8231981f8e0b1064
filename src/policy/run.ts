import { digest } from "../base/digest.js";
import { InputError } from "../base/errors.js";
import type { Owned } from "../base/owned.js";
import { type Call, note } from "../base/progress.js";
import { conditionsOf, type Engine, type EngineOptions, startEngine } from "../inference/engine.js";
import { refuseRewardModel } from "../inference/language-model.js";
import { Checkpoint } from "../models/checkpoint.js";
import { longestThatFits, type Need, requireMemory } from "../models/memory.js";
import type { ImplicitReward } from "../reward/implicit/record.js";
import { openRewardModelSource } from "../reward/load.js";
import { localModelOf } from "../reward/scorers/name.js";
import { OutputFolder } from "../runs/output-folder.js";
import type { RunRecord } from "../runs/record.js";
import { policyFilesWith } from "../runs/stored-names.js";
import { claimRun, recordedLength, runFigures, type RunFigures, runToResume } from "../training/claim-run.js";
import type { LoopSettings } from "../training/loop.js";
import type { Position, RunFolder, RunSettings } from "../training/run-folder.js";
import type { Permission } from "../runs/claim.js";
import { keepFitting } from "./encoding.js";
import { policyNeeds } from "./memory.js";
import type { RewardOptions } from "./open-rewards.js";
import { Policy, type PolicySource, type PolicyTuning } from "./policy.js";
import { savePolicy, trainedBody } from "./save.js";

/** What every method of training a policy is given. */
export interface PolicyOptions extends PolicyTuning, LoopSettings, EngineOptions, Permission, RewardOptions {
  model: string;
  data?: string;
  evalData?: string;
  column: string[];
  holdOut: number;
  out: string;
  epochs: number;
  batchSize: number;
  maxLength?: number;
  think: boolean;
}

/** What a method may leave open until it has seen its data. */
export type OpenPolicyOptions = Omit<PolicyOptions, "epochs" | "batchSize" | "learningRate">;

/** Writes a run's HTML report. `check` refuses a path that must not be written. */
export interface ReportWriter<Content> {
  check(path: string): Promise<void>;
  write(path: string, content: Content): Promise<void>;
}

/** What a method is given besides its options. */
export interface PolicyContext {
  source: PolicySource;
  /** Picks the options that a resumed run must share. */
  shared(settings: object): RunSettings;
}

/** What a method needs of memory and of its folder. */
interface MethodNeeds {
  /** The most tokens that it generates after an input. */
  generatedTokens: number;
  /** It keeps a frozen copy of the starting policy. */
  hasReference: boolean;
  /** What it writes beside the model. */
  files: string[];
}

interface ItemEncoder<Item, Encoded> {
  /** What messages call the items. */
  unit: string;
  encode: (item: Item) => Promise<Encoded>;
  length: (encoded: Encoded) => number;
}

export interface PolicyRunResult extends RunFigures {
  out: string;
}

export const LENGTH_REMEDY = "Raise --max-length if the model's context and the memory allow, or shorten them.";

/** The stages that all methods of training a policy share, in order. */
export class PolicyRun {
  private constructor(
    private readonly context: PolicyContext,
    private readonly needs: MethodNeeds,
    readonly options: OpenPolicyOptions & { maxLength: number },
    readonly engine: Engine,
    readonly resumed: RunRecord | undefined,
    private readonly out: OutputFolder,
    readonly checkpoint: Checkpoint,
    private readonly call: Call,
  ) {}

  static async open(
    owned: Owned,
    context: PolicyContext,
    given: OpenPolicyOptions,
    needs: MethodNeeds,
    call: Call,
  ): Promise<PolicyRun> {
    const { source } = context;
    const { adapter, architecture, folder, base } = source;
    const limit = architecture.maxPositions;
    if ((given.maxLength ?? 0) > limit)
      throw new InputError(`--max-length ${given.maxLength} is over this model's limit of ${limit} tokens.`);
    const options = { ...given, ...(adapter && { loraRank: adapter.rank, loraAlpha: adapter.alpha }) };
    const reward = given.scorer && localModelOf(given.scorer);
    const rewardSources = reward === undefined ? [] : [await openRewardModelSource(reward, call)];
    const inputs = [folder, base, ...rewardSources.flatMap((own) => [own.folder, own.base])].map(({ path }) => path);
    const out = owned.add(await OutputFolder.open(options.out, inputs));
    const precision = options.tune === "full" ? "f32" : options.precision;
    const engine = await startEngine(owned, { ...options, precision }, call, true);
    const checkpoint = owned.add(await Checkpoint.open(source, call));
    refuseRewardModel(checkpoint);
    const resumed = await runToResume(out, options.resume);
    const { generatedTokens, hasReference } = needs;
    const needsAt = (length: number): Need[] =>
      policyNeeds(source, options, { depth: length + generatedTokens, tokens: Infinity, hasReference });
    const maxLength =
      given.maxLength ??
      (resumed ? recordedLength(resumed, limit) : longestThatFits(engine.availableBytes, limit, needsAt));
    const settled = { ...options, maxLength };
    return new PolicyRun(context, needs, settled, engine, resumed, out, checkpoint, call);
  }

  /** Encodes each item, and drops those whose `length` is over the limit. */
  async encode<Item, Encoded>(
    items: readonly Item[],
    role: "training" | "held-out",
    { unit, encode, length }: ItemEncoder<Item, Encoded>,
  ): Promise<Encoded[]> {
    const { maxLength } = this.options;
    const encoded: Encoded[] = [];
    for (const item of items) {
      this.call.signal?.throwIfAborted();
      encoded.push(await encode(item));
    }
    const dropping = {
      what: `${role} ${unit} over --max-length ${maxLength}`,
      remedy: LENGTH_REMEDY,
      isSettled: this.resumed !== undefined || role === "held-out",
    };
    return keepFitting(encoded, (item) => length(item) <= maxLength, dropping, this.call);
  }

  /** A resumed run must share the data and the identity of the reward, besides the options and those `chosen` since. */
  async claim(
    data: Record<"train" | "heldOut", readonly unknown[]>,
    rewardModel: string | null = null,
    chosen: RunSettings = {},
  ): Promise<RunFolder> {
    const { context, options, engine } = this;
    const record = {
      settings: {
        ...context.shared(options),
        ...chosen,
        separator: context.source.generation.separator,
        model: await this.checkpoint.fingerprint(),
        // The first setting that differs is the one that a refusal names.
        ...(options.scorer?.kind === "judge" && { judge: rewardModel }),
        rewardModel,
        data: digest(data.train),
        evalData: digest(data.heldOut),
      },
      conditions: { ...conditionsOf(engine), maxTreeTokens: options.maxTreeTokens },
    };
    const [results, inputs] = [policyFilesWith(...this.needs.files), [options.data, options.evalData]];
    return claimRun(this.out, { record, results, inputs }, options, this.call);
  }

  /** `depth` is the longest sequence, and `tokens` bounds a step's batch. */
  load(sizes: { depth: number; tokens: number }, more: Need[] = []): Promise<Policy> {
    const { options, engine, call } = this;
    const { source } = this.context;
    const needs = policyNeeds(source, options, { ...sizes, hasReference: this.needs.hasReference });
    const spareBytes = requireMemory(engine.availableBytes, [...needs, ...more]);
    if (source.adapter && options.tune === "lora")
      note(call, `Going on with the model's adapter, of rank ${options.loraRank}.`);
    return Policy.load(engine.storage, source, this.checkpoint, { ...options, spareBytes }, call);
  }

  async save(
    policy: Policy,
    position: Position,
    { folder }: RunFolder,
    implicitReward?: ImplicitReward,
  ): Promise<PolicyRunResult> {
    await savePolicy(folder, policy.source, trainedBody(policy), this.call, implicitReward);
    return { out: this.options.out, ...runFigures(position, this.engine) };
  }
}
