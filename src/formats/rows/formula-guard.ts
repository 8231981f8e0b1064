// A spreadsheet runs a cell that opens with =, +, - or @, unless an apostrophe comes first. A table that has such guards
// says so by quoting one plain name of its header and not the others. In any other table, an apostrophe is text.

const OPENS_AS_FORMULA = /^'*(?:[\t\r]|\s*[=+\-@＝＋－＠])/;
const NEGATIVE_NUMBER = /^-\d+(?:\.\d+)?(?:e[-+]?\d+)?$/i;
const PLAIN_NAME = /^[\p{L}\d_]+$/u;

export const needsGuard = (text: string): boolean => OPENS_AS_FORMULA.test(text) && !NEGATIVE_NUMBER.test(text);

/** Text that only looks guarded is safe, so it changes only in a table whose guards a reader will remove. */
export const isFormula = (text: string): boolean => !text.startsWith("'") && needsGuard(text);

export const guarded = (text: string): string => (needsGuard(text) ? `'${text}` : text);

export const unguarded = (cell: string): string =>
  cell.startsWith("'") && needsGuard(cell.slice(1)) ? cell.slice(1) : cell;

/** `header` has its cells as they are written. */
export function withGuardMark(header: string[]): string[] {
  const last = header.findLastIndex((name) => PLAIN_NAME.test(name));
  return last < 0 ? header : header.with(last, `"${header[last]}"`);
}

export function marksGuards(opening: string): boolean {
  const header = opening.split("\n", 1)[0]!.split(",");
  const last = header.findLastIndex((name) => PLAIN_NAME.test(name.replace(/^"(.*)"$/, "$1")));
  return header[last]?.startsWith('"') === true && header.slice(0, last).some((name) => PLAIN_NAME.test(name));
}
