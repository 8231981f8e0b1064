import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { percent } from "../../base/numbers.js";
import { model, parseOptions, seed } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { exists } from "../../formats/files.js";
import { smallModelEngine, startEngine } from "../../inference/engine.js";
import { readPrmConfig } from "../../latent/prm/config.js";
import { type EvalPrmResult, evaluatePrm } from "../../latent/prm/evaluate.js";
import type { Method, PredictorFigures, PrmEvaluation, PrunedMethod } from "../../latent/prm/metrics.js";
import { levelCounts } from "../../latent/shape.js";
import { AGENTS } from "../../latent/types.js";
import { CARD_FILE } from "../../runs/stored-names.js";
import type { Estimate } from "../../stats/cluster-bootstrap.js";
import { holdsText } from "../../steps/data.js";
import { evaluateStepPrm } from "../../steps/evaluate.js";
import type { FirstErrorFigures } from "../../steps/first-error.js";
import { defineCommand } from "../shared/command.js";
import { columns } from "../shared/layout.js";
import { checkNeeds } from "../shared/needs.js";
import { engineOptions } from "../shared/options.js";
import {
  isGivenIn,
  measureNeeds,
  NEEDS_TEXT,
  NEEDS_TREES,
  stepDataOptions,
  stepScoringOptions,
} from "../steps/options.js";
import { firstErrorLines } from "../steps/summary.js";
import { collections, keep, withLists } from "./options.js";

const textOptions = { ...stepScoringOptions, ...stepDataOptions };
const TEXT_ONLY = [...Object.keys(textOptions), "precision", "maxMemory"];

export const EvalPrmOptions = z.strictObject({
  model: model.describe(
    "PRM: the folder that `train prm` wrote, or for text also TRL's or Qwen's, by folder or hub name",
  ),
  data: collections,
  keep,
  seed,
  ...textOptions,
  ...engineOptions,
});
export type EvalPrmOptions = Omit<z.input<typeof EvalPrmOptions>, "data"> & Call & { data: string | readonly string[] };

export interface EvalFirstErrorResult {
  firstError: FirstErrorFigures;
  /** Left out, because the PRM was trained or validated on them. */
  seenQuestions: number;
}

/** The data decides what is measured. Collections and rows together give both. */
async function evaluate(given: EvalPrmOptions): Promise<EvalPrmResult | EvalFirstErrorResult> {
  const [options, call] = parseOptions(EvalPrmOptions, withLists(given));
  const config = await readPrmConfig(options.model);
  const isText = await holdsText(options.data);
  if (isText ? config : !config && (await exists(join(options.model, CARD_FILE)))) {
    const cause = isText
      ? "this PRM reads latent trees, and the data is text"
      : "this model reads text, and the data is latent trees";
    throw new InputError(cause, "Train a PRM on data of that kind.", { file: options.model });
  }
  checkNeeds(isGivenIn(given), [
    [TEXT_ONLY, isText, NEEDS_TEXT],
    [["keep"], !isText, NEEDS_TREES],
    ...(await measureNeeds(options.data)),
  ]);
  if (isText) {
    const { choice, firstError, seenQuestions } = await evaluateStepPrm(options, call);
    if (!choice) return { firstError: firstError!, seenQuestions };
    return { architecture: "text", shuffledLabels: false, seenQuestions, ...choice, ...(firstError && { firstError }) };
  }
  await using owned = new Owned();
  const precision = config?.backbone?.precision;
  const { storage } = await startEngine(owned, precision ? { ...options, precision } : smallModelEngine(options), call);
  return await evaluatePrm(storage, { ...options, keep: levelCounts(options.keep) }, call);
}

/** `eval prm` on collections: the PRM's choice of answer against the vote. */
export async function evalPrm(given: EvalPrmOptions): Promise<EvalPrmResult> {
  const result = await evaluate(given);
  if ("verdict" in result) return result;
  throw new InputError("Rows have no answers to choose among.", "Call evalFirstError, or give a collection.");
}

/** `eval prm` on rows with labelled steps: how often the PRM finds the first wrong one. */
export async function evalFirstError(given: EvalPrmOptions): Promise<EvalFirstErrorResult> {
  const result = await evaluate(given);
  if ("firstError" in result) return result;
  throw new InputError("A collection does not say where a solution goes wrong.", "Call evalPrm, or give rows.");
}

const decimal = (value: number): string => value.toFixed(3);
const points = (gap: number): string => `${gap > 0 ? "+" : ""}${(100 * gap).toFixed(1)}`;

function shown(estimate: Estimate | null, format: (value: number) => string): string {
  return estimate ? `${format(estimate.value)} (${estimate.interval.map(format).join(" to ")})` : "-";
}

const table = (rows: string[][]): string[] => columns(rows, 3);

function choiceRows(evaluation: PrmEvaluation, chooser: string): string[][] {
  const { stages, firstStage, probe, pruned, randomPruning, logProbability } = evaluation;
  const baseline = (label: string, estimate: Estimate | null): string[] => [label, shown(estimate, percent)];
  const row = (label: string, method: (Method & Partial<PrunedMethod>) | null): string[][] => {
    if (!method) return [];
    const share = method.decodedShare === undefined ? [] : [percent(method.decodedShare)];
    return [[...baseline(label, method), shown(method.minusVote, points), ...share]];
  };
  const scorer = (name: string, figures: PredictorFigures | null): string[][] =>
    figures
      ? [
          ...row(`${name}: best-of-N`, { ...figures.bestOfN, minusVote: figures.bestOfNMinusVote }),
          ...row(`${name}: weighted vote`, figures.weightedVote),
        ]
      : [];
  return [
    ["With 95% intervals", "Accuracy", "Points over the vote", ...(pruned ? ["Decoded"] : [])],
    baseline(firstStage ? "Random leaf" : "Random sample", evaluation.randomLeaf),
    ...(firstStage ? [baseline("Heuristic score", evaluation.heuristic)] : []),
    ...row("Mean log-probability", logProbability),
    baseline("Majority vote", evaluation.majorityVote),
    baseline("Oracle (a ceiling)", evaluation.oracle),
    [],
    ...scorer("Latent probe (baseline)", probe),
    ...scorer("First stage", firstStage),
    ...scorer(chooser, stages.includes("second") ? evaluation : null),
    ...row(`Pruned to ${pruned?.keep.join()}, as in solve`, pruned),
    ...row("Pruned at random", randomPruning),
  ];
}

function rankingRows(evaluation: PrmEvaluation, chooser: string): string[][] {
  const { stages, firstStage, probe } = evaluation;
  const named = {
    [chooser]: stages.includes("second") && evaluation,
    "First stage": firstStage,
    "Latent probe": probe,
  };
  const scorers = Object.entries(named).flatMap(([name, figures]) => (figures ? [{ name, figures }] : []));
  const row = (label: string, cell: (figures: PredictorFigures) => string): string[] => [
    label,
    ...scorers.map(({ figures }) => cell(figures)),
  ];
  const inner = (firstStage ? AGENTS.slice(0, -1) : []).map((agent) =>
    row(`  ${agent}s, ${counted(evaluation.aucByLevel[agent]?.questions ?? 0, "question")}`, (figures) =>
      shown(figures !== firstStage && figures !== probe ? null : figures.aucByLevel[agent], decimal),
    ),
  );
  return [
    ["", ...scorers.map(({ name }) => name)],
    row("AUC within a question", ({ withinQuestionAuc }) => shown(withinQuestionAuc, decimal)),
    ...inner,
    row("Pooled AUC", ({ pooledAuc }) => shown(pooledAuc, decimal)),
    row(`Brier score (a constant: ${decimal(evaluation.constantBrier)})`, ({ brier }) => decimal(brier)),
  ];
}

function stageLine({ stages, pruned }: PrmEvaluation): string {
  if (!stages.includes("second")) return "This is the first stage alone: the PRM or the data has no answers' states.";
  if (!pruned) return "These are plain samples, so this is the second stage alone.";
  const part = `Its pruning leads random pruning by ${shown(pruned.minusRandom, points)} points.`;
  return `The second stage chooses, from the decoded answers. Only the first stage reads the latents. ${part}`;
}

export function evaluationLines(evaluation: PrmEvaluation, isText: boolean): string[] {
  const chooser = isText ? "PRM" : "Second stage";
  const { questions, mixedQuestions, leaves, rollouts, unanswered, firstStage } = evaluation;
  return [
    `Evaluated on ${counted(questions, "unseen question")} (${mixedQuestions} mixed) and ${leaves} labelled ` +
      (firstStage ? "leaves" : "samples") +
      (unanswered > 0 ? `; ${unanswered} of ${counted(rollouts, "response")} gave no answer.` : "."),
    "",
    ...table(choiceRows(evaluation, chooser)),
    "",
    ...table(rankingRows(evaluation, chooser)),
    "",
    evaluation.conclusion,
    ...(isText ? [] : [stageLine(evaluation)]),
  ];
}

export function prmEvaluationSummary(result: EvalPrmResult | EvalFirstErrorResult): string {
  const seen = `Left out ${counted(result.seenQuestions, "question")} that the PRM was trained or validated on.`;
  return [
    ...(result.seenQuestions > 0 ? [seen] : []),
    ...("verdict" in result ? evaluationLines(result, result.architecture === "text") : []),
    ...("firstError" in result ? firstErrorLines(result.firstError) : []),
  ].join("\n");
}

export const command = defineCommand({
  options: EvalPrmOptions,
  example: "--model runs/prm --data output/prm_data",
  run: evaluate,
  summary: prmEvaluationSummary,
});
