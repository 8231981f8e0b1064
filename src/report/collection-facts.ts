import { percent } from "../base/numbers.js";
import { counted } from "../base/words.js";
import type { Effect } from "../latent/analysis/label-variance.js";
import type { CollectionStatistics } from "../latent/analysis/statistics.js";
import type { StepCounts } from "../steps/files.js";
import { between, type Fact } from "./figures.js";

/** Leaves out the figures that the collection does not define. */
export function statisticsFacts(statistics: CollectionStatistics): Fact[] {
  const { totalQuestions, totalPaths, interval, truncatedShare, labels, plannerEffect, pathEffect } = statistics;
  const facts: Fact[] = [];
  const share = (name: string, value: number | null, note?: string): void => {
    if (value !== null) facts.push({ name, value: percent(value), note });
  };
  const perQuestion = Number(statistics.avgPathsPerQuestion?.toFixed(1));
  facts.push({
    name: "Questions",
    value: totalQuestions.toLocaleString("en-US"),
    note: totalPaths > 0 ? `${counted(totalPaths, "path")}, ${perQuestion} per question` : undefined,
  });
  share("Majority answer right", statistics.accuracy, interval ? between(interval) : undefined);
  share("Single answers right", statistics.leafAccuracy, `${statistics.gradedLeaves.toLocaleString("en-US")} graded`);
  share("Mixed questions", statistics.mixedLabelShare, `${statistics.mixedQuestions} with right and wrong leaves`);
  share("Answers cut off", truncatedShare);
  share("No answer found", statistics.noAnswerShare);
  if (labels.mean !== null && labels.std !== null && labels.quartiles) {
    const quartiles = Object.values(labels.quartiles).map((value) => value.toFixed(2));
    facts.push(
      {
        name: "Mean label",
        value: labels.mean.toFixed(2),
        note: `std ${labels.std.toFixed(2)}, quartiles ${quartiles.join(", ")}`,
      },
      {
        name: "Labelled paths",
        value: labels.numScored.toLocaleString("en-US"),
        note: `${statistics.criticalNodes} at 0.7 or more, ${statistics.failureNodes} at 0.3 or less`,
      },
    );
  }
  const evidence = ({ interval }: Effect): string => (interval ? between(interval) : "too few questions to tell");
  if (pathEffect) {
    // An estimate can fall below 0, and sampling cannot cause more than all.
    const sampling = percent(Math.min(1, 1 - pathEffect.share));
    share(
      "Path effect",
      pathEffect.share,
      `of the leaves' variance, and sampling ${sampling}; ${evidence(pathEffect)}`,
    );
  }
  if (plannerEffect) {
    share("Planner effect", plannerEffect.share, `of the leaves' variance, beyond chance; ${evidence(plannerEffect)}`);
  }
  return facts;
}

export function stepFacts(counts: StepCounts): Fact[] {
  const { questions, mixedQuestions, solutions, rightSolutions, truncatedSolutions, steps, rollouts } = counts;
  return [
    { name: "Questions", value: `${questions}, of which ${mixedQuestions} have right and wrong solutions` },
    {
      name: "Solutions",
      value: `${solutions}, of which ${rightSolutions} are right and ${truncatedSolutions} cut off`,
    },
    { name: "Steps", value: `${steps}, with ${counted(rollouts, "rollout")}` },
  ];
}
