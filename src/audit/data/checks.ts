import { sum } from "../../base/numbers.js";
import type { Found } from "../findings.js";
import type { AuditPair, RowAtFault } from "../types.js";
import type { WordRule } from "../../data/words.js";
import { checkCues, checkLength, checkMarkers, type Cue } from "./cues.js";
import { checkDuplicates, checkOverlap, type Duplicates } from "./duplicates.js";
import { type Baseline, groupByPrompt, opposite, type PromptPairs } from "./pairs.js";
import { checkPhrases, type GiveAway } from "./phrases.js";

/** Pairs whose sides are equal once cleaned count in `identicalPairs` alone. */
export interface DataFigures extends Duplicates {
  name: string;
  prompts: number;
  pairs: number;
  /** The accuracy of always picking such a response. Absent if there is no pair. */
  baselines?: Record<"longer" | "shorter" | "unmarked" | "marked", Baseline>;
  cues: Cue[];
  /** The strongest first. */
  giveAways: GiveAway[];
  /** How many prompts were searched for give-aways: a sample, if the set is large. */
  searchedPrompts: number;
}

/** Looks for what a model could learn in place of quality. The sets are splits, which should share no prompt. */
export function checkData(
  sets: readonly { name: string; pairs: readonly AuditPair[] }[],
  { words = "auto", eosToken }: { words?: WordRule; eosToken?: string } = {},
): { findings: Found[]; sets: DataFigures[] } {
  const grouped = sets.map(({ name, pairs }) => ({ name, prompts: groupByPrompt(pairs, eosToken) }));
  const checked = grouped.map(({ name, prompts }) => checkSet(name, prompts, words));

  // One finding of each kind: a warning before a note, and otherwise that of the first set.
  const located = checked.flatMap(({ figures, findings }) =>
    findings.map((finding) => ({ finding, set: figures.name })),
  );
  const merged = [...new Set(located.map(({ finding }) => finding.id))].map((id) => {
    const same = located.filter(({ finding }) => finding.id === id);
    const shown = same.find(({ finding }) => finding.severity === "warning") ?? same[0]!;
    const others = same.filter((other) => other !== shown).map(({ set }) => set);
    const where = others.length > 0 ? `${shown.set}; also found in ${others.join(", ")}` : shown.set;
    const evidence = shown.finding.evidence + (sets.length > 1 ? ` (In ${where}.)` : "");
    const rows = (): RowAtFault[] => same.flatMap(({ finding }) => finding.rows?.() ?? []);
    return { ...shown.finding, evidence, rows };
  });
  const findings: Found[] = [...merged, ...checkOverlap(grouped)];
  findings.sort((a, b) => Number(a.severity === "info") - Number(b.severity === "info"));
  return { findings, sets: checked.map(({ figures }) => figures) };
}

function checkSet(name: string, all: PromptPairs[], words: WordRule): { figures: DataFigures; findings: Found[] } {
  const prompts = all.filter(({ pairs }) => pairs.length > 0);
  const { duplicates, findings } = checkDuplicates(all);
  const counts = { name, prompts: prompts.length, pairs: sum(prompts.map(({ pairs }) => pairs.length)), ...duplicates };
  if (prompts.length === 0) return { figures: { ...counts, cues: [], giveAways: [], searchedPrompts: 0 }, findings };

  const [markers, length, cues] = [checkMarkers(prompts), checkLength(prompts), checkCues(prompts)];
  const phrases = checkPhrases(prompts, words);
  const [{ longer }, { unmarked }, { giveAways, searchedPrompts }] = [length, markers, phrases];
  const baselines = { longer, shorter: opposite(longer), unmarked, marked: opposite(unmarked) };
  return {
    figures: { ...counts, baselines, cues: cues.cues, giveAways, searchedPrompts },
    findings: [...markers.findings, ...length.findings, ...cues.findings, ...phrases.findings, ...findings],
  };
}
