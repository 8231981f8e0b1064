import { join } from "node:path";
import { mean } from "../../base/numbers.js";
import { type Call, note } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { OutputFolder } from "../../runs/output-folder.js";
import type { RunRecord } from "../../runs/record.js";
import { bootstrapInterval } from "../../stats/bootstrap.js";
import type { Interval } from "../../stats/intervals.js";
import type { Storage } from "../../tensor/storage.js";
import { train } from "../../training/loop.js";
import { RunFolder } from "../../training/run-folder.js";
import { Selector } from "../model/selector.js";
import type { GroupData } from "./groups.js";
import { evaluateHeldOut, GrpoTrainer, type HeldOut, RceTrainer, type RlSettings } from "./reinforce.js";

/** Where an RL run keeps a copy of the selector that it began with. */
const START_FOLDER = "start";

export interface RlResult {
  trainQueries: number;
  heldOutQueries: number;
  steps: number;
  /** Before training (`start`) and after each epoch, by its checkpoint's folder. Empty if nothing was held out. */
  heldOut: (HeldOut & { checkpoint: string })[];
  /** The rise in held-out expected reward, with its paired 95% interval. Null with fewer than two queries. */
  gain: { value: number; interval: Interval } | null;
  trainSeconds: number;
}

interface PhaseResult {
  steps: number;
  seconds: number;
  history: (HeldOut | null)[];
}

/** Trains on from `start`, and leaves the run for the caller to finish. `stages` has what each phase left. */
export async function trainRl(
  storage: Storage,
  start: Selector,
  data: GroupData,
  settings: RlSettings,
  run: RunFolder,
  call: Call,
): Promise<RlResult & { stages: Selector[] }> {
  const { path } = run.folder;
  await start.save(join(path, START_FOLDER));

  let selector = start;
  const stages: Selector[] = [];
  const totals = { steps: 0, trainSeconds: 0, heldOut: [] as RlResult["heldOut"] };
  for (const phase of ["rce", "grpo"] as const) {
    if (settings[`${phase}Epochs`] === 0) continue;
    const { steps, seconds, history } = await runPhase(storage, phase, selector, data, settings, path, call);
    selector = await Selector.load(storage, join(path, `${phase}_epoch${history.length - 1}`));
    stages.push(selector);
    totals.steps += steps;
    totals.trainSeconds += seconds;
    history.forEach((figures, epoch) => {
      if (!figures || (epoch === 0 && totals.heldOut.length > 0)) return;
      totals.heldOut.push({ checkpoint: epoch === 0 ? START_FOLDER : `${phase}_epoch${epoch}`, ...figures });
    });
  }

  const before = await evaluateHeldOut(start, data, settings.labelSmoothing, call);
  const after = await evaluateHeldOut(selector, data, settings.labelSmoothing, call);
  const gains = after.map(({ expectedReward }, i) => expectedReward - before[i]!.expectedReward);
  const random = new Random(settings.seed, "gain");
  const gain = gains.length > 1 ? { value: mean(gains), interval: bootstrapInterval(gains, random) } : null;
  return { trainQueries: data.train.length, heldOutQueries: data.heldOut.length, ...totals, gain, stages };
}

/** A phase is a run of its own, with a fresh optimiser. Its settings are on the record of the run around it. */
async function runPhase(
  storage: Storage,
  phase: "rce" | "grpo",
  from: Selector,
  data: GroupData,
  settings: RlSettings,
  home: string,
  call: Call,
): Promise<PhaseResult> {
  await using folder = await OutputFolder.open(join(home, phase));
  const record: RunRecord = { settings: { from: from.sha256 }, conditions: {} };
  const run = await RunFolder.claim(folder, record, /^$/, { resume: true, overwrite: false }, call);
  if (run.earlier?.result) return run.earlier.result as unknown as PhaseResult;

  note(call, phase === "rce" ? "Phase 1: reward-weighted cross-entropy." : "Phase 2: GRPO.");
  // The verdict on the selector that it starts from says nothing of this one.
  const selector = from.copy(storage, { stage: phase, validation: undefined });
  const trainer =
    phase === "rce" ? new RceTrainer(selector, data, settings) : new GrpoTrainer(selector, from, data, settings);
  trainer.onEpoch = (epoch) => selector.save(join(home, `${phase}_epoch${epoch}`));
  const rate = { learningRate: settings[`${phase}LearningRate`], warmupRatio: 0, schedule: "constant" } as const;
  const { step, seconds } = await train(trainer, { ...settings, ...rate, evalEvery: trainer.stepsPerEpoch }, run, call);
  const result = { steps: step, seconds, history: trainer.memo.history };
  await run.finish(result);
  return result;
}
