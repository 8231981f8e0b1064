// Numbers in text that has been through `withoutMarkup`.
import type { AnswerReader } from "./markers.js";
import { canonicalDecimal, canonicalFraction, negated } from "./rational.js";

const DECIMAL = String.raw`(?:\d+(?:\.\d+)?|(?<![\p{L}.)])\.\d+)`;
const TERM = String.raw`(?:\{ ?-?${DECIMAL} ?\}|\d)`;
const FRACTION = String.raw`\\frac ?(?<over>${TERM}) ?(?<under>${TERM})|(?<top>${DECIMAL}) ?/ ?(?<bottom>${DECIMAL})`;
const VALUE = new RegExp(
  String.raw`(?<before>(?:\\pm|±|\\sqrt|√) ?[{(]?)?` +
    String.raw`(?<sign>(?<![\p{L}\d)}])-)?` +
    // Not an exponent, as in cm^2, a subscript, or the lower half of a fraction that is no value.
    String.raw`(?<!\d|[_^]\{?-?|\}\{)` +
    String.raw`(?:(?:(?<whole>\d+)(?: |(?=\\)))?(?:${FRACTION})|(?<decimal>${DECIMAL}(?:[eE][-+]?\d{1,3}(?!\d))?))` +
    String.raw`(?<after>\^\{?-?\d+\}?|[²³]| ?(?:\\pi(?![a-z])|π|(?:\\sqrt|√)\{?\d*\}?))?`,
  "gu",
);

const LONGEST_UNIT = 200;
const UNIT_WORDS = /^[\p{L} ./'’"()-]*$/u;
const UNIT_POWER = /(?<=\p{L})(?:\^[23]|\^\{[23]\}|[²³])/gu;
const JOINED_UNIT = /^(?:(?:[ckm]?m|[km]?g|m?l|mph|ft|in|lbs?|oz|h|hrs?|mins?|s|st|nd|rd|th|[ap]m)\b|[/'"]|\p{Lo})/iu;
/** What looks like a unit but changes the value: a variable, a constant or an operation. */
const NOT_A_UNIT = /^[ (/-]*(?:[b-eiknx-z]|a(?![. ])|pi|squared|cubed|factorial|or)(?!\p{L})|π/u;

interface Found {
  /** Canonical. For a root, a power or the like it is the text, which equals no number. */
  value: string;
  isNumber: boolean;
  start: number;
  end: number;
}

function* findValues(text: string): Generator<Found, undefined> {
  for (const match of text.matchAll(VALUE)) {
    const { before, sign, whole, over, under, decimal, after, ...slashed } = match.groups!;
    const [start, end] = [match.index, match.index + match[0].length];
    const asText = match[0].replaceAll(" ", "") + (before?.endsWith("{") ? "}" : "");
    const signed = (size: string): string => (sign ? negated(size) : size);
    const found = (value: string | undefined, from = start): Found =>
      value === undefined || before || after
        ? { value: asText, isNumber: false, start, end }
        : { value, isNumber: true, start: from, end };

    if (decimal !== undefined) {
      yield found(signed(canonicalDecimal(decimal)));
      continue;
    }
    const top = slashed.top ?? over!.replace(/[{} ]/g, "");
    const bottom = slashed.bottom ?? under!.replace(/[{} ]/g, "");
    if (whole === undefined || (/^\d+$/.test(top + bottom) && Number(top) < Number(bottom))) {
      const size = canonicalFraction(top, bottom, whole);
      yield found(size && signed(size));
    } else {
      // Only a proper fraction makes a mixed number, so these are two values.
      const wholeEnd = start + match[0].indexOf(whole) + whole.length;
      yield { ...found(signed(canonicalDecimal(whole))), end: wholeEnd };
      yield found(canonicalFraction(top, bottom), wholeEnd);
    }
  }
}

function firstValue(text: string): Found | undefined {
  return findValues(text).next().value;
}

export function lastValue(text: string): string | undefined {
  let last: Found | undefined;
  for (const found of findValues(text)) last = found;
  return last?.value;
}

function isUnit(text: string): boolean {
  if (text.length > LONGEST_UNIT || NOT_A_UNIT.test(text)) return false;
  return (
    (text === "" || text.startsWith(" ") || JOINED_UNIT.test(text)) && UNIT_WORDS.test(text.replace(UNIT_POWER, ""))
  );
}

/** The value of a text that holds one number, and at most a unit. */
function loneValue(text: string): string | undefined {
  const tidy = text
    .replace(/^[({[] ?([^()[\]]*)[)}\]]$/, "$1")
    .replace(/^(?:USD|Rs\.?|\+) ?/, "")
    .replace(/^- /, "-")
    .replace(/(?<=\d) (?=\d{3}(?![\d/]))/g, "")
    .trim()
    .replace(/(?:[.,;]|(?<!\d)!)$/, "");
  const found = firstValue(tidy);
  return found?.isNumber && found.start === 0 && isUnit(tidy.slice(found.end)) ? found.value : undefined;
}

export const numberReader: AnswerReader = {
  alone: loneValue,
  opening(line) {
    const found = firstValue(line);
    return found?.start === 0 ? found.value : undefined;
  },
  within(sentence) {
    return (firstValue(sentence.slice(sentence.lastIndexOf("=") + 1)) ?? firstValue(sentence))?.value;
  },
};
