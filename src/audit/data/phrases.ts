import type { Finding } from "../../base/finding.js";
import { percent, sum } from "../../base/numbers.js";
import { Random } from "../../base/random.js";
import { counted } from "../../base/words.js";
import type { Found } from "../findings.js";
import { SIDES } from "../pairs.js";
import { joinWords, splitWords, type WordRule } from "../../data/words.js";
import { beyondChance, type PromptPairs, rowsOf, type Side, type SidePair } from "./pairs.js";

export interface GiveAway {
  phrase: string;
  /** It counts only as the first words of a response. */
  opening: boolean;
  side: "chosen" | "rejected";
  /** The share of responses on that side that hold it, every prompt weighing the same. */
  chosenShare: number;
  rejectedShare: number;
  example: string;
}

/** A phrase common enough to matter shows in a sample of this many words, which bounds the cost. */
const MOST_WORDS = 500_000;
const LONGEST_PHRASE = 3;
const MOST_LISTED = 12;
/** Stands before the first word, so that an opening is a phrase like any other. No word is empty. */
const START = "";

const OTHER = { chosen: "rejected", rejected: "chosen" } as const;
type BySide = Record<GiveAway["side"], number>;

interface Response {
  prompt: number;
  words: string[];
  /** The share of its prompt's pairs in which it is on each side. */
  share: BySide;
  /** The same, with a pair counting for less where this response has more words, and so more chances, than its rival. */
  discounted: BySide;
}

/** Words, runs of up to three words, and openings that tell the sides apart by more than chance and length explain. */
export function checkPhrases(
  all: readonly PromptPairs[],
  rule: WordRule,
): { giveAways: GiveAway[]; searchedPrompts: number; findings: Found[] } {
  const { responses, prompts } = sampleResponses(all, rule);
  const candidates = commonPhrases(responses, Math.max(10, 0.05 * prompts));
  const found = [...candidates].flatMap(([phrase, holders]) => {
    const opening = phrase.startsWith(" ");
    const shareOf = (side: GiveAway["side"]): number => sum(holders.map(({ share }) => share[side])) / prompts;
    const shares = { chosen: shareOf("chosen"), rejected: shareOf("rejected") };
    const side = SIDES.find((own) => shares[own] >= Math.max(2 * shares[OTHER[own]], shares[OTHER[own]] + 0.05));
    if (!side || !beyondChance(leadsByPrompt(holders, side, opening), 2 * candidates.size)) return [];
    const words = phrase.trimStart().split(" ");
    return [{ words, opening, side, shares, holders, gap: shares[side] - shares[OTHER[side]] }];
  });
  found.sort((a, b) => b.gap - a.gap || b.words.length - a.words.length || Number(b.opening) - Number(a.opening));

  const listed: typeof found = [];
  for (const candidate of found) {
    if (listed.length === MOST_LISTED) break;
    if (!listed.some(({ holders }) => areMuchTheSame(holders, candidate.holders))) listed.push(candidate);
  }
  const giveAways = listed.map(({ words, opening, side, shares, holders }) => ({
    phrase: joinWords(words),
    opening,
    side,
    chosenShare: shares.chosen,
    rejectedShare: shares.rejected,
    example: inContext(words, holders.find(({ share }) => share[side] > 0)!.words),
  }));
  const holdsOne = (pair: SidePair): boolean =>
    listed.some(({ words, opening, side }) =>
      `\n ${splitWords(pair[side].text, rule).join(" ")} `.includes(`${opening ? "\n" : ""} ${words.join(" ")} `),
    );
  const rows: Found["rows"] = () => rowsOf(all.flatMap(({ pairs }) => pairs.filter(holdsOne)));
  const findings = giveAways.length > 0 ? [{ ...describe(giveAways, prompts), rows }] : [];
  return { giveAways, searchedPrompts: prompts, findings };
}

/** The responses of one prompt stay together. */
function sampleResponses(all: readonly PromptPairs[], rule: WordRule): { responses: Response[]; prompts: number } {
  const responses: Response[] = [];
  let [prompts, total] = [0, 0];
  for (const { pairs } of new Random(0, "give-away phrases").shuffled(all)) {
    if (total >= MOST_WORDS) break;
    const known = new Map<number, Response>();
    const responseOf = ({ id, text }: Side): Response => {
      if (known.has(id)) return known.get(id)!;
      const words = [START, ...splitWords(text, rule)];
      const response = { prompt: prompts, words, share: neither(), discounted: neither() };
      known.set(id, response);
      responses.push(response);
      total += words.length;
      return response;
    };
    for (const pair of pairs) {
      for (const side of SIDES) {
        const [own, rival] = [responseOf(pair[side]), responseOf(pair[OTHER[side]])];
        own.share[side] += 1 / pairs.length;
        own.discounted[side] += Math.min(1, rival.words.length / own.words.length) / pairs.length;
      }
    }
    prompts++;
  }
  return { responses, prompts };
}

const neither = (): BySide => ({ chosen: 0, rejected: 0 });

/** Phrases found in enough prompts, their words joined by spaces, each with the responses that hold it. */
function commonPhrases(responses: readonly Response[], fewestPrompts: number): Map<string, Response[]> {
  const common = new Map<string, Response[]>();
  // A phrase can be common only if both of its shorter parts are, so most are never built.
  let phrases: (string | undefined)[][] = responses.map(({ words }) => words);
  for (let size = 1; size <= LONGEST_PHRASE + 1; size++) {
    const seen = new Map<string, { prompts: number; holders: Response[] }>();
    for (const [index, response] of responses.entries()) {
      for (const phrase of phrases[index]!) {
        if (phrase === undefined) continue;
        let entry = seen.get(phrase);
        if (!entry) seen.set(phrase, (entry = { prompts: 0, holders: [] }));
        const last = entry.holders.at(-1);
        if (last?.prompt !== response.prompt) entry.prompts++;
        if (last !== response) entry.holders.push(response);
      }
    }
    for (const [phrase, { prompts, holders }] of seen) if (prompts >= fewestPrompts) common.set(phrase, holders);
    phrases = phrases.map((own, index) => {
      const { words } = responses[index]!;
      // Only an opening, which also holds START, may grow past the longest phrase.
      const starts = size < LONGEST_PHRASE ? own.slice(0, -1) : own.slice(0, 1);
      return starts.map((phrase, at) =>
        common.has(phrase!) && common.has(own[at + 1]!) ? `${phrase} ${words[at + size]}` : undefined,
      );
    });
  }
  common.delete(START);
  return common;
}

/** Per prompt, from -1 to 1: how much more often the phrase is on this side. Length gives an opening no advantage. */
function leadsByPrompt(holders: readonly Response[], side: GiveAway["side"], opening: boolean): number[] {
  const leads = new Map<number, number>();
  for (const { prompt, share, discounted } of holders) {
    leads.set(prompt, (leads.get(prompt) ?? 0) + (opening ? share : discounted)[side] - share[OTHER[side]]);
  }
  return [...leads.values()];
}

/** The parts of one stock sentence are held by the same responses, and are listed once. */
function areMuchTheSame(first: readonly Response[], second: readonly Response[]): boolean {
  const either = new Set([...first, ...second]).size;
  return first.length + second.length - either >= 0.7 * either;
}

function inContext(phrase: readonly string[], words: readonly string[]): string {
  const at = words.findIndex((_, start) => phrase.every((word, i) => words[start + i] === word));
  const [from, to] = [Math.max(1, at - 4), at + phrase.length + 6];
  return `${from > 1 ? "…" : ""}${joinWords(words.slice(from, to))}${to < words.length ? "…" : ""}`;
}

function describe(giveAways: readonly GiveAway[], prompts: number): Finding {
  const [first, ...others] = giveAways.slice(0, 4) as [GiveAway, ...GiveAway[]];
  const name = ({ phrase, opening }: GiveAway): string => `${opening ? "the opening " : ""}${JSON.stringify(phrase)}`;
  const more = others.map((other) => `${name(other)} (${other.side})`).join(", ");
  const evidence =
    `Over ${counted(prompts, "prompt")}, ${name(first)} is in ${percent(first.chosenShare)} of chosen and ` +
    `${percent(first.rejectedShare)} of rejected responses, as in ${JSON.stringify(first.example)}.` +
    (more && ` Other phrases that pick a side: ${more}.`);
  const remedy =
    "If these show who wrote a response and not how good it is, remove them, or draw both sides from the same writers.";
  return { id: "PHRASE_IN_DATA", severity: "warning", evidence, remedy };
}
