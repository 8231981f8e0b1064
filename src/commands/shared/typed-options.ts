// The options that a user gave, as the commands of findings repeat them.
import type { Options } from "../../audit/remedies/command-line.js";
import { allowingForRepair, type Situation, withCommands } from "../../audit/remedies/remedies.js";
import { stemBeside } from "../../audit/remedies/training.js";
import { inOrder } from "../../audit/findings.js";
import type { Finding } from "../../base/finding.js";
import type { RewardRunResult } from "../../reward/run.js";
import { readRun } from "../../runs/record.js";
import { DEFAULT_MODEL, engineOptions } from "./options.js";
import { rewardRunOptions } from "./training-options.js";

/** Those of `keys` that were given. */
export const optionsAmong = (typed: object, keys: readonly string[]): Options =>
  Object.fromEntries(Object.entries(typed).filter(([key, value]) => keys.includes(key) && value !== undefined));

/** The options of `train reward` that a run records, each with its default. */
export const trainingDefaults = (): Options => ({
  model: DEFAULT_MODEL,
  epochs: undefined,
  batchSize: undefined,
  learningRate: undefined,
  validationShare: 0,
  debias: undefined,
  ...Object.fromEntries(Object.entries(rewardRunOptions).map(([key, field]) => [key, field.safeParse(undefined).data])),
});

interface Typed {
  data: string | readonly string[];
  evalData?: string | readonly string[];
  column?: string[];
}

function situationAfter({ out }: RewardRunResult, typed: Typed): Situation {
  return {
    files: { data: [typed.data].flat(), evalData: [typed.evalData ?? []].flat(), column: typed.column },
    scorer: { model: out, ...optionsAmong(typed, Object.keys(engineOptions)) },
    checkpoint: out,
    stem: stemBeside(out),
  };
}

/** The quick checks' findings, with commands that repeat this training. */
export async function afterTraining(result: RewardRunResult, typed: Typed): Promise<Finding[]> {
  const apart = ["data", "evalData", "column", "out", "overwrite", "resume", "signal", "onProgress"];
  const { epochs, debias } = (await readRun(result.out))?.settings ?? {};
  const situation = {
    ...situationAfter(result, typed),
    training: {
      ...optionsAmong(
        typed,
        Object.keys(typed).filter((key) => !apart.includes(key)),
      ),
      debias: debias as string[] | undefined,
    },
    epochs: typeof epochs === "number" ? epochs : undefined,
  };
  return withCommands(inOrder(allowingForRepair(result.findings, situation)), situation);
}

/** A student's samples are in no file of the user's, so the commands read the critic's own. */
export function afterCriticTraining(
  result: RewardRunResult,
  typed: Typed & { student?: string; studentEndpoint?: string },
): Promise<Finding[]> {
  const isLive = (typed.student ?? typed.studentEndpoint) !== undefined;
  const situation = situationAfter(result, isLive ? { ...typed, data: [], evalData: [], column: [] } : typed);
  return withCommands(result.findings, { ...situation, kind: isLive ? "critic" : undefined });
}
