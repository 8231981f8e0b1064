// Every pattern in this folder takes linear time. Once white space is collapsed here, ` ?` stands for any amount of it.

const BRACES = /\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it|sf)|boldsymbol|mbox|underline) ?\{|\\[\\{}]|[{}]/g;
const TERMINAL_COLOUR = /\p{Cc}(?<!\s)\[[\d;]{0,20}m/gu;
const THOUSANDS = /(?<=\d)(?:,\\!|,|\{,\}|\\,|[\u00a0\u2009\u202f])(?=\d{3}(?!\d))/g;
const SILENT = /\\{1,2}[()[\]]|\\?[\p{Sc}%]|\\(?:left|right|displaystyle|euro|pounds)(?![a-z])|\\!|[`\u200b\ufeff]/gu;
const SPACING = /\^ ?\\circ|\^\{\\circ\}|\\degree|°|\\q?quad|\\[,;: ]|~/g;

/** The text without Markdown, maths delimiters, currency and other signs that leave a value as it is. */
export function withoutMarkup(text: string): string {
  const bare = unwrapStyles(text.replace(/[¼-¾⅐-⅞]/g, spellFraction))
    .replace(/[\uff01-\uff5e]/g, (wide) => wide.normalize("NFKC"))
    .replace(/[−–]/g, "-")
    .replace(/\\[dt]frac/g, "\\frac")
    .replace(TERMINAL_COLOUR, "")
    .replace(THOUSANDS, "")
    .replace(SILENT, "")
    .replace(SPACING, " ");
  return collapseSpace(withoutEmphasis(collapseSpace(bare))).trim();
}

function spellFraction(glyph: string): string {
  return `\\frac{${glyph.normalize("NFKC").replace("\u2044", "}{")}}`;
}

/** `\text{27}` becomes `27`, however deep the braces in it go. */
function unwrapStyles(text: string): string {
  const openedByStyle: boolean[] = [];
  return text.replace(BRACES, (token, at: number) => {
    if (token === "}") return openedByStyle.pop() ? "" : token;
    if (token.length === 2) return token;
    openedByStyle.push(token !== "{");
    if (token === "{") return token;
    // The space keeps the unit of `5\text{cm}` apart from a product such as `5xy`.
    return /\d/.test(text.charAt(at - 1)) && /\p{L}/u.test(text.charAt(at + token.length)) ? " " : "";
  });
}

/** A star between numbers multiplies, and an underscore within a word is part of it. */
function withoutEmphasis(text: string): string {
  return text.replace(/\*+|_+/g, (marks, at: number) => {
    const before = text.slice(Math.max(0, at - 2), at);
    const after = text.slice(at + marks.length, at + marks.length + 2);
    const [left, right] = marks.startsWith("*") ? [/[\d)] ?$/, /^ ?[\d(.-]?[\d(]/] : [/[\w\\]$/, /^[\w{]/];
    return left.test(before) && right.test(after) ? marks : "";
  });
}

function collapseSpace(text: string): string {
  return text.replace(/\s+/g, (space) => (/[\n\r]/.test(space) ? "\n" : " "));
}
