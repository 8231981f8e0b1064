import { guarded, isFormula, withGuardMark } from "../rows/formula-guard.js";
import type { Table } from "./cells.js";

/** Spreadsheets and our own reader also try other separators, and may trim a bare cell. */
const quoted = (text: string): string => (/[",;|\t\r\n]|^\s|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

const textOf = (json = "null"): string =>
  json.startsWith('"') ? (JSON.parse(json) as string) : json === "null" ? "" : json;

/** Lists and objects are written as JSON, and null as a blank. */
export async function* csvLines(table: Table): AsyncIterable<string> {
  const names = new Set(table.columns);
  let hasFormulas = false;
  for await (const cells of table.rows()) {
    for (const { name } of cells) names.add(name);
    hasFormulas ||= cells.some(({ json }) => isFormula(textOf(json)));
  }
  const columns = [...names];
  hasFormulas ||= columns.some(isFormula);
  const written = (text: string): string => quoted(hasFormulas ? guarded(text) : text);

  const header = columns.map(written);
  yield `${(hasFormulas ? withGuardMark(header) : header).join(",")}\n`;
  for await (const cells of table.rows()) {
    const values = new Map(cells.map(({ name, json }) => [name, json]));
    yield `${columns.map((name) => written(textOf(values.get(name)))).join(",")}\n`;
  }
}
