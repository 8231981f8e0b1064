import { z } from "zod";
import { percent } from "../../base/numbers.js";
import { folder, parseOptions, seed } from "../../base/options.js";
import { Owned } from "../../base/owned.js";
import type { Call } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { smallModelEngine, startEngine } from "../../inference/engine.js";
import { readPrmConfig } from "../../latent/prm/config.js";
import { type EvalPrmResult, evaluatePrm } from "../../latent/prm/evaluate.js";
import type { Method, PredictorFigures, PrmEvaluation, PrunedMethod } from "../../latent/prm/metrics.js";
import { levelCounts } from "../../latent/shape.js";
import { AGENTS } from "../../latent/types.js";
import type { Estimate } from "../../stats/cluster-bootstrap.js";
import { defineCommand } from "../shared/command.js";
import { columns } from "../shared/layout.js";
import { engineOptions } from "../shared/options.js";
import { collections, keep, withLists } from "./options.js";

export const EvalPrmOptions = z.strictObject({
  model: folder.describe("Folder of the PRM, as `train prm` wrote it"),
  data: collections,
  keep,
  seed,
  device: engineOptions.device,
  threads: engineOptions.threads,
});
export type EvalPrmOptions = Omit<z.input<typeof EvalPrmOptions>, "data"> & Call & { data: string | readonly string[] };

export async function evalPrm(given: EvalPrmOptions): Promise<EvalPrmResult> {
  const [options, call] = parseOptions(EvalPrmOptions, withLists(given));
  await using owned = new Owned();
  const precision = (await readPrmConfig(options.model))?.backbone?.precision;
  const { storage } = await startEngine(owned, precision ? { ...options, precision } : smallModelEngine(options), call);
  return await evaluatePrm(storage, { ...options, keep: levelCounts(options.keep) }, call);
}

const decimal = (value: number): string => value.toFixed(3);
const points = (gap: number): string => `${gap > 0 ? "+" : ""}${(100 * gap).toFixed(1)}`;

function shown(estimate: Estimate | null, format: (value: number) => string): string {
  return estimate ? `${format(estimate.value)} (${estimate.interval.map(format).join(" to ")})` : "-";
}

const table = (rows: string[][]): string[] => columns(rows, 3);

function choiceRows(evaluation: PrmEvaluation): string[][] {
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
    ...scorer("Second stage", stages.includes("second") ? evaluation : null),
    ...row(`Pruned to ${pruned?.keep.join()}, as in solve`, pruned),
    ...row("Pruned at random", randomPruning),
  ];
}

function rankingRows(evaluation: PrmEvaluation): string[][] {
  const { stages, firstStage, probe } = evaluation;
  const named = {
    "Second stage": stages.includes("second") && evaluation,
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

export function evaluationLines(evaluation: PrmEvaluation): string[] {
  const { questions, mixedQuestions, leaves, rollouts, unanswered, firstStage } = evaluation;
  return [
    `Evaluated on ${counted(questions, "unseen question")} (${mixedQuestions} mixed) and ${leaves} labelled ` +
      (firstStage ? "leaves" : "samples") +
      (unanswered > 0 ? `; ${unanswered} of ${counted(rollouts, "response")} gave no answer.` : "."),
    "",
    ...table(choiceRows(evaluation)),
    "",
    ...table(rankingRows(evaluation)),
    "",
    evaluation.conclusion,
    stageLine(evaluation),
  ];
}

export function prmEvaluationSummary(result: EvalPrmResult): string {
  const seen = `Left out ${counted(result.seenQuestions, "question")} that the PRM was trained or validated on.`;
  return [...(result.seenQuestions > 0 ? [seen] : []), ...evaluationLines(result)].join("\n");
}

export const command = defineCommand({
  options: EvalPrmOptions,
  example: "--model runs/prm --data output/prm_data",
  run: evalPrm,
  summary: prmEvaluationSummary,
});
