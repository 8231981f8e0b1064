export const STEP_UNITS = ["sentence", "line", "paragraph"] as const;
export type StepUnit = (typeof STEP_UNITS)[number];

const BREAKS: Record<StepUnit, RegExp> = {
  // The stop after a list's number or a title ends no sentence, and nor does one before a small letter.
  sentence: /\n|(?<=[.!?])(?<!^ {0,8}\d{1,3}\.|\b(?:Mrs?|Ms|Dr)\.) (?! {0,8}\p{Ll})|(?<=[。！？])/gmu,
  line: /\n/g,
  paragraph: /\n[ \t\r]*\n/g,
};

export interface Step {
  /** Without white space around it, and never empty. */
  text: string;
  /** Where it ends in the solution. */
  end: number;
}

export function splitSteps(solution: string, unit: StepUnit): Step[] {
  const cuts = [0, ...Array.from(solution.matchAll(BREAKS[unit]), ({ index }) => index), solution.length];
  return cuts.slice(1).flatMap((cut, i) => {
    const piece = solution.slice(cuts[i], cut).trimEnd();
    return piece === "" ? [] : [{ text: piece.trimStart(), end: cuts[i]! + piece.length }];
  });
}
