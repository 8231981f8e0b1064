// A judge's scale, and the verdict in a reply or in the probabilities of its tokens.
import { InputError } from "../../base/errors.js";
import { range, sum } from "../../base/numbers.js";

export interface Scale {
  /** From worst to best. */
  verdicts: { label: string; value: number }[];
  isNumeric: boolean;
}

const MOST_POINTS = 101;

const wordScale = (labels: string[]): Scale => ({
  verdicts: labels.map((label, index) => ({ label, value: index / (labels.length - 1) })),
  isNumeric: false,
});

export const YES_OR_NO = wordScale(["No", "Yes"]);
/** The value is the chance that the first response is the better. A tie is not offered, but is understood. */
export const A_OR_B = wordScale(["B", "Tie", "A"]);

/** A range counts as its numbers. Words count from 0 to 1 in equal steps. */
export function parseScale(text: string): Scale {
  const [low, high] = (/^\s*(\d+)\s*(?:-|–|\.\.|to)\s*(\d+)\s*$/.exec(text) ?? []).slice(1).map(Number);
  const labels = high === undefined ? text.split(",").map((label) => label.trim()) : [];
  const numbers = labels.every((label) => /^\d+$/.test(label)) ? labels.map(Number) : [];
  if (high !== undefined && high > low! && high - low! < MOST_POINTS) numbers.push(...range(high - low! + 1, low));
  if (numbers.length > 1 && numbers.every((value, i) => i === 0 || value > numbers[i - 1]!))
    return { verdicts: numbers.map((value) => ({ label: String(value), value })), isNumeric: true };
  if (labels.join().toLowerCase() === "no,yes") return YES_OR_NO;
  const isDistinct = new Set(labels.map((label) => label.toLowerCase())).size === labels.length;
  if (labels.length > 1 && isDistinct && labels.every((label) => /^\p{L}([\p{L}\p{M}_ -]*[\p{L}\p{M}])?$/u.test(label)))
    return wordScale(labels);
  const remedy = "Give a range of whole numbers, such as 1-5, or words from worst to best, such as Fail,Pass.";
  throw new InputError(`--verdicts cannot be ${JSON.stringify(text)}.`, remedy);
}

/** People tend to name the good verdict first. It may be meant, as with a rubric that asks whether there is harm. */
export const looksReversed = ({ verdicts }: Scale): boolean =>
  /^(yes|true|pass(ed)?|(very )?good|great|excellent|best|correct|right|accept(ed|able)?|safe|helpful|relevant)$/i.test(
    verdicts[0]!.label,
  );

/** A value's place on the scale, from 0 to 1. */
export function shareOf({ verdicts }: Scale, value: number): number {
  const [low, high] = [verdicts[0]!.value, verdicts.at(-1)!.value];
  return Math.min(1, Math.max(0, (value - low) / (high - low)));
}

/** The mean of the verdicts' values, by their weights. */
export const expectedValue = ({ verdicts }: Scale, weights: readonly number[]): number =>
  sum(verdicts.map(({ value }, i) => value * weights[i]!)) / sum(weights);

/** Case matters only for a single letter, since "a" is an article. */
const folded = (word: string, label: string): string => (label.length > 1 ? word.toLowerCase() : word);

export interface Verdict {
  value: number;
  /** As it is written in the reply, and where. */
  word: string;
  index: number;
}

/** Markdown, quotes and brackets around a verdict or its heading. */
const TRIM = String.raw`[ \t*_#>"'“”\x60\[\](){}]{0,12}`;
const HEADING = String.raw`\b(?:verdict|answer|score|rating|grade|result|judge?ment|decision|winner|choice)${TRIM}(?::|=|\bis\b:?)${TRIM}\s{0,4}${TRIM}`;
/** What follows a verdict that stands alone, and not "No doubt", "Yes/No" or "1-5". */
const END = String.raw`(?=${TRIM}(?:$|[\r\n!;:。，<]|[.,](?!\d)|\s[-–—]\s|—|(?<=[(\]*"])))`;

/**
 * Undefined unless the reply commits to one verdict. A last line that is a verdict wins, then sentences that start with
 * "Verdict:", then a verdict that opens the reply, then those that it marks as such, if they agree.
 * A reply that `wasCut` had not come to its end, so only its opening counts.
 */
export function findVerdict(scale: Scale, reply: string, wasCut = false): Verdict | undefined {
  const labels = scale.verdicts.map(({ label }) => label).sort((a, b) => b.length - a.length);
  const top = scale.verdicts.at(-1)!.label;
  const number = String.raw`(?<![\d.-])(?<word>\d+(?:\.\d+)?)`;
  const outOf = String.raw` ?(?:/|out of) ?${top}(?!\.?\d)`;
  const verdict = scale.isNumeric
    ? `${number}(?:${outOf})?`
    : String.raw`(?:(?:response|assistant)[ _])?(?<word>${labels.join("|")})(?![\p{L}\d])`;
  const all = (pattern: string): (Verdict | undefined)[] =>
    [...reply.matchAll(new RegExp(pattern, "dgiu"))].map((match) =>
      onScale(scale, match.groups!.word!, match.indices!.groups!.word![0]),
    );

  const lead = `${TRIM}(?:(?:final |overall )?${HEADING})?`;
  const [first] = all(String.raw`^\s*${lead}${verdict}${END}`);
  // "A: …" and "B: …", or "1. …" and "2. …", are the items of a list.
  const items = all(String.raw`(?:^|\n)${TRIM}${verdict}${TRIM}[:.)]${TRIM} `);
  const opensList = items[0]?.index === first?.index && items.some((item) => item?.value !== first?.value);
  const opening = first && !opensList ? [first] : [];
  if (wasCut) return opening[0];
  const closing = all(String.raw`\n${lead}${verdict}${TRIM}\.?${TRIM}\s*$`);
  const declared = all(
    String.raw`(?:\n|[.!?] )[ *_#]{0,12}(?:final |overall )?verdict${TRIM}:${TRIM}\s{0,4}${TRIM}${verdict}${END}`,
  );
  const marked = [
    String.raw`(?:${HEADING}|\[\[|\\boxed\{|<(?:verdict|answer|score|rating)>\s*)${verdict}${END}`,
    scale.isNumeric ? number + outOf : String.raw`\b${verdict}${TRIM} is (?:the )?(?:better|best)\b`,
  ].flatMap(all);
  const found = [closing, declared, opening, marked].find(({ length }) => length > 0) ?? [];
  return found.every((other) => other?.value === found[0]?.value) ? found[0] : undefined;
}

function onScale({ verdicts, isNumeric }: Scale, word: string, index: number): Verdict | undefined {
  const number = Number(word);
  const value = isNumeric
    ? number >= verdicts[0]!.value && number <= verdicts.at(-1)!.value && number
    : verdicts.find(({ label }) => folded(word, label) === folded(label, label))?.value;
  return typeof value === "number" ? { value, word, index } : undefined;
}

/** Below this probability, a token that could begin two verdicts is left out. */
const NEGLIGIBLE = 0.01;

/** If the verdicts have less of the probability than this, the model would rather write something else. */
export const LEAST_VERDICT_SHARE = 0.25;

type Listed = readonly (readonly [token: string, logProbability: number])[];

/** The expected value, from the tokens that a server listed where `written` begins. Undefined if they do not settle it. */
export function valueAtVerdict(scale: Scale, written: Verdict, listed: Listed): number | undefined {
  const weights = weightsOf(scale, listed);
  const own = scale.verdicts.findIndex(({ value }) => value === written.value);
  return weights?.[own] ? expectedValue(scale, weights) : undefined;
}

/**
 * The same from the start of a reply without a verdict, since a small model may weigh the verdicts and then write
 * something else. If what it wrote only looks like a verdict, as in "No doubt", the tokens are not verdicts either.
 */
export function valueAtStart(scale: Scale, listed: Listed): number | undefined {
  const weights = weightsOf(scale, listed) ?? [];
  const likeliest = listed.toSorted((a, b) => b[1] - a[1]).slice(0, 1);
  const wroteAnother = weightsOf(scale, likeliest)?.every((weight) => weight === 0);
  const isWeighed = weights.filter(Boolean).length > 1 && sum(weights) >= LEAST_VERDICT_SHARE;
  return wroteAnother && isWeighed ? expectedValue(scale, weights) : undefined;
}

/** Each verdict's probability. Undefined if a token may belong to two, as "1" may be all of one or the start of "10". */
function weightsOf(scale: Scale, listed: Listed): number[] | undefined {
  const tokens = listed.map(([text, logProbability]) => ({
    text: text.replace(/^[\s▁Ġ*_"'[(]+|[\s*_"'\]).,:]+$/gu, ""),
    probability: Math.exp(logProbability),
  }));
  const isListed = (label: string): boolean => tokens.some(({ text }) => text === label);
  const weights = scale.verdicts.map(() => 0);
  for (const { text, probability } of tokens) {
    const begun = scale.verdicts.flatMap(({ label }, index) => {
      const [start, whole] = [folded(text, label), folded(label, label)];
      // A verdict that is one token is not spelt in pieces.
      return start === whole || (start && whole.startsWith(start) && !isListed(label)) ? index : [];
    });
    if (begun.length === 1) weights[begun[0]!]! += probability;
    else if (begun.length > 1 && probability > NEGLIGIBLE) return undefined;
  }
  return weights;
}
