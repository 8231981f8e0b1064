import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { between } from "../../report/figures.js";
import type { FirstErrorFigures } from "../../steps/first-error.js";

export function firstErrorLines(figures: FirstErrorFigures): string[] {
  const { f1, errorAccuracy: found, correctAccuracy: passed, threshold, bestThreshold } = figures;
  const [wrong, right] = [
    counted(figures.wrongSolutions, "wrong solution"),
    counted(figures.rightSolutions, "right solution"),
  ];
  return [
    `A step is flagged if its probability is under ${threshold}.`,
    found &&
      `First error found: ${percent(found.value)} of ${wrong} (${between(found.interval)}). ` +
        `A random step gets ${percent(figures.randomStep!)}, and the commonest place ${percent(figures.commonestStep!)}.`,
    passed && `No step flagged: ${percent(passed.value)} of ${right} (${between(passed.interval)}).`,
    f1 !== null && `F1, as in ProcessBench: ${(100 * f1).toFixed(1)}`,
    bestThreshold !== null && `The best --threshold here is ${bestThreshold}. Use it on other data only.`,
  ].filter((line) => typeof line === "string");
}
