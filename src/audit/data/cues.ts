import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { withInterval } from "../evidence.js";
import type { Found } from "../findings.js";
import type { RowAtFault } from "../types.js";
import { quoted } from "../../data/words.js";
import {
  type Baseline,
  baselineOf,
  leansBeyondChance,
  opposite,
  outcomesOf,
  type PromptPairs,
  rowsOf,
  type Side,
  type SidePair,
} from "./pairs.js";

/** A feature that a response has or lacks. The accuracy is that of picking the side that has it. */
export interface Cue extends Baseline {
  name: CueName;
  /** The share of pairs in which that side has it. */
  chosenShare: number;
  rejectedShare: number;
  picksASide: boolean;
}

const MARKDOWN = /\*\*[^*\n]{1,200}\*\*|^#{1,6} |```|\]\(http|^\|.{1,200}\|$/m;
const LIST_ITEM = /^[ \t]{0,8}(?:[-*+•] |\d{1,3}(?:[.)] |[、．]|\.\p{sc=Han})|[一二三四五六七八九十]、)/mu;
const SENTENCE_END = /[.!?。！？…]["'”’」』)）*]{0,3}$/;

/** Each finds its feature in a side, and gives the text that shows it. */
const CUES = {
  markdown: ({ text }) => fromMatch(text, MARKDOWN),
  list: ({ text }) => fromMatch(text, LIST_ITEM),
  line_break: ({ text }) => fromMatch(text, /\n/, 20),
  leading_white_space: ({ text }) => /^\s/.test(text) && { text },
  trailing_white_space: ({ text, tail }) => /\s/.test(tail) && { text: text + tail, keep: "end" },
  final_punctuation: ({ text }) => SENTENCE_END.test(text.slice(-4)) && { text, keep: "end" },
  // Some chat templates open the block in the prompt, so that the response only closes it.
  thinking: ({ text }) => fromMatch(text, /<\/?think>/),
} satisfies Record<string, (side: Side) => { text: string; keep?: "end" } | false>;
type CueName = keyof typeof CUES;

export const CUE_LABELS: Record<CueName, string> = {
  markdown: "Markdown",
  list: "a list",
  line_break: "a line break",
  leading_white_space: "leading white space",
  trailing_white_space: "trailing white space",
  final_punctuation: "final punctuation",
  thinking: "a <think> block",
};

function fromMatch(text: string, pattern: RegExp, before = 0): { text: string } | false {
  const at = text.search(pattern);
  return (
    at >= 0 && {
      text: before > 0 && at > before ? `…${text.slice(at - before)}` : text.slice(Math.max(0, at - before)),
    }
  );
}

const scores = ({ accuracy, interval }: Baseline): string => `scores ${withInterval(accuracy, interval)}`;

const isLopsided = ({ accuracy }: Baseline): boolean => accuracy < 0.4 || accuracy > 0.6;

/** Each check takes prompts that all have pairs. */
export function checkMarkers(prompts: readonly PromptPairs[]): { unmarked: Baseline; findings: Found[] } {
  const unmarked = baselineOf(outcomesOf(prompts, (side) => !side.hadMarker));
  if (!isLopsided(unmarked)) return { unmarked, findings: [] };
  const pairs = prompts.flatMap((prompt) => prompt.pairs);
  const marked = (side: "chosen" | "rejected"): Side[] =>
    pairs.map((pair) => pair[side]).filter((own) => own.hadMarker);
  const [chosen, rejected] = [marked("chosen"), marked("rejected")];
  const [rule, best, example] =
    unmarked.accuracy > 0.5 ? ["without", unmarked, rejected[0]!] : ["with", opposite(unmarked), chosen[0]!];
  const evidence =
    `Picking the side ${rule} an end marker ${scores(best)}. In ${counted(pairs.length, "pair")}, ` +
    `${rejected.length} rejected and ${chosen.length} chosen responses end in a marker, ` +
    `as in ${quoted(example.text + example.tail, "end")}.`;
  const remedy =
    "Remove end markers from both sides before training elsewhere. rewardtree removes them unless you give --keep-markers.";
  const rows = (): RowAtFault[] => rowsOf(pairs.filter((pair) => pair.chosen.hadMarker || pair.rejected.hadMarker));
  return { unmarked, findings: [{ id: "MARKER_IN_DATA", severity: "warning", evidence, remedy, rows }] };
}

export function checkLength(prompts: readonly PromptPairs[]): { longer: Baseline; findings: Found[] } {
  const outcomes = outcomesOf(prompts, (side) => side.length);
  const longer = baselineOf(outcomes);
  if (!isLopsided(longer) || !leansBeyondChance(outcomes)) return { longer, findings: [] };
  const pairs = prompts.flatMap((prompt) => prompt.pairs);
  const [rule, best, sign] = longer.accuracy > 0.5 ? ["longer", longer, 1] : ["shorter", opposite(longer), -1];
  const median = (side: "chosen" | "rejected"): number =>
    Float64Array.from(pairs, (pair) => pair[side].length).sort()[pairs.length >> 1]!;
  const lead = ({ chosen, rejected }: SidePair): number => sign * (chosen.length - rejected.length);
  const fitting = pairs.filter((pair) => lead(pair) > 0).sort((a, b) => lead(a) - lead(b));
  const typical = fitting[fitting.length >> 1]!;
  const example = prompts.find((prompt) => prompt.pairs.includes(typical))!;
  const evidence =
    `Picking the ${rule} response ${scores(best)}. The median chosen response has ` +
    `${counted(median("chosen"), "character")} and the median rejected one ${median("rejected")}; ` +
    `for ${quoted(example.prompt)} they have ${typical.chosen.length} and ${typical.rejected.length}.`;
  const remedy = `Judge a model against ${percent(best.accuracy)}, not 50%, and keep it from learning length.`;
  const rows = (): RowAtFault[] => rowsOf(fitting.toReversed());
  return { longer, findings: [{ id: "LENGTH_IN_DATA", severity: "warning", evidence, remedy, rows }] };
}

export function checkCues(prompts: readonly PromptPairs[]): { cues: Cue[]; findings: Found[] } {
  const pairs = prompts.flatMap((prompt) => prompt.pairs);
  const names = Object.keys(CUES) as CueName[];
  const cues = names.map((name): Cue => {
    const flags = prompts.map((prompt) =>
      prompt.pairs.map(({ chosen, rejected }) => [chosen, rejected].map((side) => Number(CUES[name](side) !== false))),
    );
    const outcomes = flags.map((prompt) => prompt.map(([chosen, rejected]) => (1 + chosen! - rejected!) / 2));
    const all = flags.flat();
    const share = (side: 0 | 1): number => all.filter((pair) => pair[side]).length / all.length;
    const [chosenShare, rejectedShare] = [share(0), share(1)];
    const [more, fewer] = [Math.max(chosenShare, rejectedShare), Math.min(chosenShare, rejectedShare)];
    // Thinking is never a matter of style, so it counts however rare it is.
    const isLarge = name === "thinking" ? more >= 3 * fewer : more - fewer >= 0.1;
    const picksASide = isLarge && leansBeyondChance(outcomes, name === "thinking" ? 1 : names.length - 1);
    return { name, ...baselineOf(outcomes), chosenShare, rejectedShare, picksASide };
  });

  const found = cues.filter((cue) => cue.picksASide).sort((a, b) => strength(b) - strength(a));
  const formats = found.filter((cue) => cue.name !== "thinking");
  const thinking = found.filter((cue) => cue.name === "thinking");
  const finding = (id: string, listed: Cue[], remedy: string): Found[] => {
    const isOneSided = ({ chosen, rejected }: SidePair): boolean =>
      listed.some(({ name }) => !CUES[name](chosen) !== !CUES[name](rejected));
    const rows = (): RowAtFault[] => rowsOf(pairs.filter(isOneSided));
    return listed.length === 0
      ? []
      : [{ id, severity: "warning", evidence: describeCues(listed, pairs), remedy, rows }];
  };
  const findings = [
    ...finding(
      "THINKING_IN_DATA",
      thinking,
      "Remove <think> blocks from both sides, or sample both with the same thinking setting.",
    ),
    ...finding(
      "FORMAT_IN_DATA",
      formats,
      "Unless this format is what you want to reward, give both sides the same one, or add pairs that reverse it.",
    ),
  ];
  return { cues, findings };
}

const strength = ({ accuracy }: Cue): number => Math.abs(accuracy - 0.5);

function describeCues([first, ...others]: Cue[], pairs: readonly SidePair[]): string {
  const cue = first!;
  const shares = ({ chosenShare, rejectedShare }: Cue): string =>
    `${percent(chosenShare)} of chosen and ${percent(rejectedShare)} of rejected responses`;
  const [rule, best, side] =
    cue.accuracy > 0.5 ? (["with", cue, "chosen"] as const) : (["without", opposite(cue), "rejected"] as const);
  const holder = pairs.find((pair) => CUES[cue.name](pair[side]))![side];
  const { text, keep } = CUES[cue.name](holder) as { text: string; keep?: "end" };
  const more = others.map((other) => `${CUE_LABELS[other.name]} (${shares(other)})`);
  return (
    `Picking the side ${rule} ${CUE_LABELS[cue.name]} ${scores(best)}. It is in ${shares(cue)}, ` +
    `as in ${quoted(text, keep)}.${more.length > 0 ? ` The sides also differ in ${more.join("; ")}.` : ""}`
  );
}
