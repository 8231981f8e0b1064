// The rows of sums that spreadsheets put under their data.
import { describePlace, type Place } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { isFilled } from "./table-layout.js";

export interface TableRecord {
  cells: string[];
  at: Place;
}

const LABEL =
  /^(?:(?:grand |sub-?)?totals?|sum|average|mean|summe|gesamt|ergebnis|somme|totale|[合总總小][计計]|平均值?)\s?[:：]?$/i;
const NUMBER = /^[-+−(]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[%)]?$/i;
const MOST_TOTALS = 5;

/** A word such as "Total", and after it only numbers and blanks. */
function looksLikeTotal(cells: string[]): boolean {
  const first = cells.findIndex(isFilled);
  if (!LABEL.test(cells[first]!.trim())) return false;
  const figures = cells.slice(first + 1).filter(isFilled);
  return figures.length > 0 && figures.every((cell) => NUMBER.test(cell.trim()));
}

/** Leaves out the totals that end a table. Higher up such a row may well be data, so it stays. */
export async function* withoutTotals(records: AsyncIterable<TableRecord>, call: Call): AsyncIterable<TableRecord> {
  const held: TableRecord[] = [];
  let [isFirst, warned] = [true, false];
  for await (const record of records) {
    const mayBeTotal = !isFirst && held.length < MOST_TOTALS && looksLikeTotal(record.cells);
    isFirst = false;
    if (mayBeTotal) {
      held.push(record);
      continue;
    }
    if (held[0] && !warned) {
      warn(call, `${describePlace(held[0].at)}: this row looks like a total, and is read as data. If not, remove it.`);
      warned = true;
    }
    if (held[0]) yield* held.splice(0);
    yield record;
  }
  for (const { at } of held) {
    warn(call, `${describePlace(at)}: this row looks like a total, and is left out. If it is data, move it up.`);
  }
}
