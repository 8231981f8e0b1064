import { csvCell, guarded, isFormula, markedHeader } from "../rows/formula-guard.js";
import type { Table } from "./cells.js";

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
  const written = (text: string): string => csvCell(hasFormulas ? guarded(text) : text);

  yield `${hasFormulas ? markedHeader(columns.map(guarded)) : columns.map(written).join(",")}\n`;
  for await (const cells of table.rows()) {
    const values = new Map(cells.map(({ name, json }) => [name, json]));
    yield `${columns.map((name) => written(textOf(values.get(name)))).join(",")}\n`;
  }
}
