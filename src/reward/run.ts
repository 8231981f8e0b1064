import type { Finding } from "../base/finding.js";
import { sum } from "../base/numbers.js";
import type { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import type { PromptGroup } from "../data/types.js";
import { conditionsOf, type Engine, type EngineOptions, startEngine } from "../inference/engine.js";
import { Checkpoint } from "../models/checkpoint.js";
import { longestThatFits, requireMemory } from "../models/memory.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { type Inputs, OutputFolder } from "../runs/output-folder.js";
import type { RunRecord } from "../runs/record.js";
import { claimRun, recordedLength, runFigures, type RunFigures, runToResume } from "../training/claim-run.js";
import type { LoopSettings } from "../training/loop.js";
import type { Position, RunFolder, RunSettings } from "../training/run-folder.js";
import type { Permission } from "../runs/claim.js";
import { keepBaselines } from "./baselines/store.js";
import type { EncodingSettings } from "./encoding.js";
import { type Head, newHead, readHead } from "./head.js";
import type { Start, Tuning } from "./learner.js";
import { chooseEncoding, refuseCorrected, type RewardModelSource } from "./load.js";
import type { LossSettings } from "./loss.js";
import { needsAtLength, trainingNeeds } from "./memory.js";
import { evaluateScores, type Evaluation, fitBaselines } from "./metrics.js";
import { encodingChanges, type EncodingOptions } from "./open.js";

export const DEFAULT_RATES = { lora: 1e-4, full: 1e-5, head: 1e-3 };

/** What every run that trains a text reward model is given. */
export interface RewardRunOptions
  extends Tuning, LossSettings, EncodingOptions, EngineOptions, Permission, Omit<LoopSettings, "learningRate"> {
  model: string;
  out: string;
  holdOut: number;
  learningRate?: number;
  truncate: boolean;
  keepMarkers: boolean;
}
type Completed = RewardRunOptions & { learningRate: number };

export interface TrainingOutcome {
  /** Both as the model saw them, so a marker that was cleaned away is not reported. */
  train: readonly PromptGroup[];
  heldOut: readonly PromptGroup[];
  /** `scores[g][i]` is the score of `heldOut[g].responses[i]`. */
  scores: readonly ArrayLike<number>[];
  tokenizer?: Tokenizer;
  seed: number;
}

/** What a run needs from the layers above it. */
export interface RewardRunHooks {
  /** Picks the options that a resumed run must share. */
  shared(settings: object): RunSettings;
  check?(outcome: TrainingOutcome): Promise<Finding[]>;
  /** For a run that takes other heads than a reward model's. */
  readHead?: typeof readHead;
}

/** The keys of `Evaluation` describe the held-out data. With none, they are absent and the three main ones null. */
export interface RewardRunResult
  extends RunFigures, Partial<Omit<Evaluation, "accuracy" | "interval" | "lengthBaseline">> {
  accuracy: number | null;
  interval: [number, number] | null;
  lengthBaseline: number | null;
  out: string;
  trainPairs: number;
  trainRatings: number;
  /** From the part of an audit that needs only the data and the held-out scores. */
  findings: Finding[];
}

export function completeSettings<Given extends RewardRunOptions>(
  options: Given,
  { adapter }: RewardModelSource,
): Given & Completed {
  return {
    ...options,
    ...(adapter && { loraRank: adapter.rank, loraAlpha: adapter.alpha }),
    learningRate: options.learningRate ?? DEFAULT_RATES[options.tune],
    precision: options.tune === "full" ? "f32" : options.precision,
  };
}

/** The stages that those runs share, in order. */
export class RewardRun {
  private constructor(
    private readonly out: OutputFolder,
    readonly engine: Engine,
    /** The starting model's own. A language model has none. */
    readonly storedHead: Head | undefined,
    readonly resumed: RunRecord | undefined,
    private readonly checkpoint: Checkpoint,
    private readonly source: RewardModelSource,
    private readonly settings: Completed,
    private readonly hooks: RewardRunHooks,
    private readonly call: Call,
  ) {}

  static async open(
    owned: Owned,
    source: RewardModelSource,
    settings: Completed,
    hooks: RewardRunHooks,
    call: Call,
  ): Promise<RewardRun> {
    refuseCorrected(source);
    const out = owned.add(await OutputFolder.open(settings.out, [source.folder.path, source.base.path]));
    const engine = await startEngine(owned, settings, call, true);
    requireMemory(engine.availableBytes, trainingNeeds(source, settings));
    const checkpoint = owned.add(await Checkpoint.open(source, call));
    const resumed = await runToResume(out, settings.resume);
    const head = await (hooks.readHead ?? readHead)(checkpoint);
    return new RewardRun(out, engine, head, resumed, checkpoint, source, settings, hooks, call);
  }

  /** `format` stands in for --encoding where the data decides it. */
  chooseEncoding(format = this.settings.encoding): EncodingSettings {
    const { source, settings, resumed } = this;
    const context = source.architecture.maxPositions;
    const longest = resumed
      ? recordedLength(resumed, context)
      : longestThatFits(this.engine.availableBytes, context, (length) => needsAtLength(source, settings, length));
    return chooseEncoding(source, this.storedHead, { ...encodingChanges(settings), format }, longest);
  }

  /** `shared` is what else a resumed run must share. A fingerprint of the data covers its reading and encoding. */
  async claim(shared: RunSettings, results: RegExp, inputs: Inputs): Promise<RunFolder> {
    const { settings, engine } = this;
    const record = {
      settings: { ...this.hooks.shared(settings), model: await this.checkpoint.fingerprint(), ...shared },
      conditions: { ...conditionsOf(engine), maxTreeTokens: settings.maxTreeTokens },
    };
    return claimRun(this.out, { record, results, inputs }, settings, this.call);
  }

  /** Undefined unless the run that is being resumed had finished. */
  finishedResult<Result extends RewardRunResult>(run: RunFolder): Result | undefined {
    const result = run.finishedResult<Result>(this.settings.out, this.call);
    // A stored result may lack the key.
    return result && { ...result, findings: result.findings ?? [] };
  }

  start(encoding: EncodingSettings): Start {
    const { source, checkpoint, settings, call } = this;
    if (encoding.pooling !== "last-non-pad" && !source.architecture.encoder) {
      warn(call, `transformers has no "${encoding.pooling}" pooling, so it may give this model other scores.`);
    }
    if (encoding.ending !== "template")
      note(call, `This model reads text with --ending ${encoding.ending}. Give it the same ending in other tools.`);
    if (source.implicitReward)
      warn(call, `${settings.model} is a DPO policy. It gets a new score head, and its implicit reward is not used.`);
    if (source.adapter && settings.tune === "lora")
      note(call, `Going on with the model's adapter, of rank ${settings.loraRank}.`);
    const head = this.storedHead ?? newHead(source.architecture.hiddenSize, settings.seed);
    return { source, checkpoint, head, encoding };
  }

  /** Call it once the model is saved in `folder`. Ends with the quick checks, which need no further scores. */
  async result(
    { folder }: RunFolder,
    position: Position,
    outcome: Pick<TrainingOutcome, "train" | "heldOut" | "scores">,
  ): Promise<RewardRunResult> {
    const { train, heldOut, scores } = outcome;
    const baselines = fitBaselines(train);
    await keepBaselines(folder.path, baselines, this.call);
    const evaluation = heldOut.length > 0 ? evaluateScores(heldOut, scores, baselines) : undefined;
    return {
      out: this.settings.out,
      ...runFigures(position, this.engine),
      trainPairs: sum(train.map(({ pairs }) => pairs.length)),
      trainRatings: sum(train.map(({ ratings }) => ratings.length)),
      ...(evaluation ?? { accuracy: null, interval: null, lengthBaseline: null }),
      findings:
        (await this.hooks.check?.({ ...outcome, tokenizer: this.source.tokenizer, seed: this.settings.seed })) ?? [],
    };
  }
}
