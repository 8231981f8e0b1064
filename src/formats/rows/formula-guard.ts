// A spreadsheet runs a cell that opens with =, +, - or @, unless an apostrophe comes first. A table that has such guards
// says so by quoting every other name of its header, as no person or program does. In any other table, an apostrophe is text.

const OPENS_AS_FORMULA = /^'*(?:[\t\r]|\s*[=+\-@＝＋－＠])/;
const NEGATIVE_NUMBER = /^-\d+(?:\.\d+)?(?:e[-+]?\d+)?$/i;

export const needsGuard = (text: string): boolean => OPENS_AS_FORMULA.test(text) && !NEGATIVE_NUMBER.test(text);

/** Text that only looks guarded is safe, so it changes only in a table whose guards a reader will remove. */
export const isFormula = (text: string): boolean => !text.startsWith("'") && needsGuard(text);

export const guarded = (text: string): string => (needsGuard(text) ? `'${text}` : text);

export const unguarded = (cell: string): string =>
  cell.startsWith("'") && needsGuard(cell.slice(1)) ? cell.slice(1) : cell;

/** Spreadsheets and our own reader also try other separators, and may trim a bare cell. */
const needsQuotes = (text: string): boolean => /[",;|\t\r\n]|^\s|\s$/.test(text);

export const csvCell = (text: string): string => (needsQuotes(text) ? `"${text.replaceAll('"', '""')}"` : text);

export function markedHeader(names: readonly string[]): string {
  let plain = 0;
  return names.map((name) => (needsQuotes(name) || plain++ % 2 === 1 ? csvCell(name) : `"${name}"`)).join(",");
}

export function marksGuards(opening: string): boolean {
  const names: string[] = [];
  for (const [, inQuotes, bare, end] of opening.matchAll(/(?:"((?:[^"]|"")*)"|([^",\n]*))([,\n])/gy)) {
    names.push(bare ?? inQuotes!.replaceAll('""', '"'));
    if (end === "\n") break;
  }
  const plain = names.filter((name) => !needsQuotes(name));
  // Two names make no pattern, so they must be those of a scored file.
  return plain.length >= (plain.includes("score") ? 2 : 3) && opening.startsWith(`${markedHeader(names)}\n`);
}
