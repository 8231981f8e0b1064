// Parses an answer into a value. What does not parse is text, and never one of its numbers.
// The LaTeX parsers on npm give no values, or take exponential time on open brackets.
import { evaluate } from "./expression.js";
import { canonicalDecimal } from "./rational.js";
import { readRelation, RELATION } from "./relations.js";
import { Calculator, COST, fingerprint, Unreadable } from "./samples.js";
import { integer, isExact, keyOf, multiply } from "./scalar.js";
import { enclosure, nesting, sign, spell, split, type Token, tokenise } from "./tokens.js";
import { ALTERS_VALUE, directionOf, SCALES, SIZES, unitOf } from "./units.js";
import { distinct, infinity, ordered, textValue, union, unordered, type Value } from "./value.js";

/** These bound the parser's work and the depth of its recursion, as `Calculator` bounds the arithmetic. */
const MOST_CHARACTERS = 1000;
const MOST_PARTS = 500;

const DECIMAL = /^[-+]?(?:\d+(?:\.\d+)?|\.\d+)$/;
const SPACED_THOUSANDS = /(?<![\d.^_]|\d )[1-9]\d{0,2}(?: \d{3}){1,9}(?![\d/]| \d)/g;
const LEAD_IN = /^(?:either|both|maybe|perhaps|possibly|about|approximately|approx|exactly|usd|rs)$/;
const DATE = /^(?:\d{1,4}\/\d{1,2}\/\d{1,4}|\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{4})$/;
const MATRIX = /^\\begin\{([pb]?matrix|smallmatrix|array)\}\\end\{\1\}$/;
const EMPTY_SET: Value = { kind: "structure", text: "\\emptyset", key: "{}" };

/** `source` has been through `withoutMarkup`. */
export function readValue(source: string): Value {
  const text = source.trim().replace(/(?<=[^.\\])(?:[.,;。]|(?<=\p{L}{2})!)$/u, "");
  if (DECIMAL.test(text)) return { kind: "number", text: canonicalDecimal(text), key: canonicalDecimal(text) };
  if (text.length > MOST_CHARACTERS) {
    const compact = text.replace(/(?<!\d) | (?!\d)/g, "");
    return { kind: "text", text: compact, key: `"${compact}"` };
  }
  const tokens = tokenise(text.replace(SPACED_THOUSANDS, (number) => number.replaceAll(" ", "")));
  return orText(tokens, () => new Reader().list(tokens));
}

function orText(tokens: readonly Token[], read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (error instanceof Unreadable) return textValue(tokens);
    throw error;
  }
}

class Reader {
  readonly #calculator = new Calculator();
  #parts = 0;

  /** Solutions in any order. "or" lists them too, so a hedge is a list, which equals no single value. */
  list(tokens: readonly Token[], isSet = false): Value {
    const { parts, separators } = split(tokens, /^(?:[,;]|and|or|或|和)$/);
    const written = parts.filter((part) => part.length > 0).flatMap(bothSigns);
    if (written.length === 0) throw new Unreadable();
    let items = written.map((part) => orText(part, () => this.item(part)));
    if (separators.includes("or")) items = items.filter((item, i) => i === 0 || !this.restates(item, items[0]!));
    if (isSet || separators.includes("or") || separators.includes("and")) items = distinct(items);
    if (items.length === 1) return items[0]!;

    // x_1 and x_2 are two values of x.
    const names = [...new Set(items.flatMap(({ name }) => name?.replace(/_\d$/, "") ?? []))];
    if (names.length <= 1) {
      const isUnion = !separators.includes("and") && items.some(({ kind }) => kind === "range");
      return { ...(isUnion ? union(items) : unordered(items)), name: names[0] };
    }
    if (names.length < items.length) throw new Unreadable();
    const sorted = items.toSorted((a, b) => (a.name! < b.name! ? -1 : 1));
    return { ...ordered("(", sorted, ")"), name: `(${names.sort().join()})` };
  }

  /** "1/4, or 25%" and "90 minutes, or 1.5 hours" are one answer. */
  private restates(item: Value, first: Value): boolean {
    if (item.kind !== "number" || first.kind !== "number" || item.unit === first.unit) return false;
    const [from, to] = [first, item].map(({ unit }) => SIZES.find((sizes) => (unit ?? "") in sizes));
    if (!from || from !== to) return false;
    const [a, b] = [first, item].map(({ text, unit }) => this.scalar(tokenise(`${text} * ${from[unit ?? ""]}`)));
    return a!.key === b!.key;
  }

  private item(written: readonly Token[]): Value {
    const skipped = written.findIndex(
      ({ kind, text }, i) => !(kind === "word" ? LEAD_IN.test(text) : i > 0 && text === "."),
    );
    const tokens = written.slice(Math.max(0, skipped));
    if (split(tokens, RELATION).separators.length === 0) return this.side(tokens);
    return readRelation(tokens, { calculator: this.#calculator, side: (side) => this.side(side) });
  }

  /** A value, and the words after it. */
  private side(tokens: readonly Token[]): Value {
    if (++this.#parts > MOST_PARTS) throw new Unreadable();
    const [first] = tokens;
    if (/^(?:negative|minus|负)$/.test(first?.text ?? "") && tokens.length > 1)
      return this.side([sign("-"), ...tokens.slice(1)]);
    if (first?.kind === "word") return specialValue(tokens) ?? textValue(tokens);
    const firstWord = wordsStart(tokens);
    if (firstWord < 0) return { ...this.structure(tokens), ...(tokens.at(-1)?.text === "°" && { unit: "°" }) };

    const words = tokens.slice(firstWord).map(({ text }) => text);
    let factor = 1n;
    while (SCALES.has(words[0]!)) factor *= BigInt(SCALES.get(words.shift()!)!);
    const rest = words.join(" ").replace(/\^ (?:\{ (?:- )?[123] \}|[23])/g, "");
    const isAltered =
      ALTERS_VALUE.test(words[0] ?? "") ||
      /^(?:times \p{L}$|to the |is (?:wrong|incorrect))/u.test(rest) ||
      words.some((word) => word === "π" || SCALES.has(word));
    if (isAltered || !/^[\p{L}% ./'’"()*-]*$/u.test(rest)) throw new Unreadable();
    const head = tokens.slice(0, firstWord - Number(/^[-/]$/.test(tokens[firstWord - 1]!.text)));
    const value = factor === 1n ? this.structure(head) : this.scalar(head, factor);
    // "x marks the spot" is no variable with a unit.
    if (head.every(({ kind, text }) => kind === "letter" && text !== "π")) throw new Unreadable();
    return { ...value, unit: unitOf(tokens.slice(tokens.length - words.length)), direction: directionOf(words) };
  }

  private structure(tokens: readonly Token[]): Value {
    const special = specialValue(tokens);
    if (special) return special;
    const united = split(tokens, /^∪$/).parts;
    if (united.length > 1) return union(united.map((part) => this.side(part)));
    const brackets = enclosure(tokens);
    const inside = tokens.slice(1, -1);

    // A ratio, a time or a date: 3:30 is not 1:10.
    if (split(tokens, /^:$/).separators.length > 0 || DATE.test(spell(tokens)))
      return { ...textValue(tokens), kind: "structure" };
    if (brackets === "\\{\\}" || brackets === "{}") {
      const isBuilder = inside[0]?.kind === "letter" && /^[|:]$/.test(inside[1]?.text ?? "");
      return inside.length === 0 ? EMPTY_SET : isBuilder ? this.builtSet(inside) : this.list(inside, true);
    }
    const matrixStart = tokens.findIndex(({ text }) => text.startsWith("\\begin"));
    const isWrapped = brackets !== undefined && /^(?:\(\)|\[\])$/.test(brackets);
    if (matrixStart >= 0 && MATRIX.test(enclosure(tokens.slice(matrixStart)) ?? "")) {
      return this.matrix(tokens.slice(matrixStart), tokens.slice(0, matrixStart));
    }
    if (brackets && /^[([⟨][)\]⟩]$/.test(brackets)) {
      const items = split(inside, /^[,;]$/).parts;
      if (items.length === 1 && isWrapped) return this.list(inside);
      const values = items.map((item) => this.item(item));
      if (brackets === "()" && values.every(({ name }) => name)) return this.list(inside);
      // An open interval is written as a pair is, so the two are one value.
      const isInterval = items.length === 2 && brackets !== "⟨⟩";
      if (!isInterval && !isWrapped && brackets !== "⟨⟩") throw new Unreadable();
      return isInterval ? ordered(brackets[0]!, values, brackets[1]!) : ordered("(", values, ")");
    }
    return this.scalar(tokens);
  }

  /** {x | x > 3}. */
  private builtSet(inside: readonly Token[]): Value {
    const value = this.list(inside.slice(2));
    if (value.kind !== "range" || value.name !== inside[0]!.text) throw new Unreadable();
    return value;
  }

  private matrix(tokens: readonly Token[], factor: readonly Token[]): Value {
    const columnsEnd = tokens[0]!.text.includes("array") ? tokens.findIndex(({ text }) => text === "}") : 0;
    const rows = split(tokens.slice(columnsEnd + 1, -1), /^\\\\$/).parts.filter((row) => row.length > 0);
    const isProduct = factor.length > 0 && split(factor.slice(1), /^[-+]$/).separators.length === 0;
    if (factor.length > 0 && !isProduct) throw new Unreadable();
    const cell = (entry: Token[]): Value =>
      this.scalar(isProduct ? [...factor, sign("("), ...entry, sign(")")] : entry);
    const values = rows.map((row) => ordered("", split(row, /^&$/).parts.map(cell), "", " & "));
    return ordered("\\begin{pmatrix}", values, "\\end{pmatrix}", " \\\\ ");
  }

  private scalar(tokens: readonly Token[], factor = 1n): Value {
    if (++this.#parts > MOST_PARTS) throw new Unreadable();
    const written = evaluate(tokens, this.#calculator);
    const samples = factor === 1n ? written : this.#calculator.apply(COST.sum, multiply, written, [integer(factor)]);
    const constant = this.#calculator.constant(samples);
    if (constant && isExact(constant)) return { kind: "number", text: keyOf(constant), key: keyOf(constant) };
    const text = factor === 1n ? spell(tokens) : `${factor}(${spell(tokens)})`;
    return constant
      ? { kind: "constant", text, key: keyOf(constant) }
      : { kind: "expression", text, key: fingerprint(samples) };
  }
}

/** Where the words start that no bracket holds, with a bracket that opens on one: "5 (apples)". */
function wordsStart(tokens: readonly Token[]): number {
  let depth = 0;
  return tokens.findIndex((token, i) => {
    const isStart = depth === 0 && i > 0 && (token.text === "(" ? tokens[i + 1] : token)?.kind === "word";
    depth += nesting(token);
    return isStart;
  });
}

function specialValue(tokens: readonly Token[]): Value | undefined {
  const written = tokens.map(({ kind, text, source }) => (kind === "word" ? source : text)).join("");
  if (/^[-+]?∞$/.test(written)) return infinity(written.startsWith("-") ? "-" : "");
  if (written === "∅") return EMPTY_SET;
  if (/^(?:ℝ|\\mathbb\{?R\}?|allreal(?:number)?s)$/i.test(written))
    return ordered("(", [infinity("-"), infinity("")], ")");
  // A numeral in another base equals only the same digits in the same base.
  const [, digits, base] = /^\(?(-?(?:\d[\d.A-Z]*|[A-Z][\dA-Z]+))\)?_\{?(\d+)\}?$/.exec(written) ?? [];
  if (base === undefined || (base === "10" && DECIMAL.test(digits!))) return digits ? readValue(digits) : undefined;
  return { kind: "structure", text: `${digits}_{${base}}`, key: `${digits}_${base}` };
}

/** 1 ± √2 is two values. With several such signs it is not clear how many, so they stay for the text comparison. */
function bothSigns(tokens: Token[]): Token[][] {
  const isSet = /^\\?\{/.test(enclosure(tokens) ?? "");
  if (isSet || tokens.filter(({ text }) => text === "±").length !== 1) return [tokens];
  const choose = (plus: string, minus: string): Token[] =>
    tokens.map((token) => (token.text === "±" ? sign(plus) : token.text === "∓" ? sign(minus) : token));
  return [choose("+", "-"), choose("-", "+")];
}
