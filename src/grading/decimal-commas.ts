import { describePlace, type Place } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";

/** 2,5 and 1.234,5, but not 3,750. */
const SURELY_DECIMAL = /^[-−]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,})|\d{1,3}(?:[.\s]\d{3}){1,9},\d+)$/;
const EITHER_WAY = /^[-−]?[1-9]\d{0,2}[.,]\d{3}$/;
const GROUPED = /^[-−]?\d+(?:[.\s]\d{3}){0,9}(?:,\d+)?$/;

/**
 * For a table that is separated by semicolons, as spreadsheets write where the comma is the decimal mark. Published gold
 * answers hold thousands such as 3,750 too, so the column's other numbers decide.
 */
export function settleDecimalCommas<T extends { gold: string; at: Place }>(call: Call, rows: T[]): T[] {
  if (rows.some(({ gold }) => SURELY_DECIMAL.test(gold))) {
    return rows.map((row) =>
      GROUPED.test(row.gold) ? { ...row, gold: row.gold.replace(/[.\s]/g, "").replace(",", ".") } : row,
    );
  }
  const doubtful = rows.find(({ gold }) => EITHER_WAY.test(gold));
  if (doubtful) {
    const reading = doubtful.gold.includes(",") ? "in the thousands" : "with a decimal point";
    const remedy = "If that is wrong, write numbers with a decimal point and no thousands separator.";
    warn(call, `${describePlace(doubtful.at)}: the gold ${doubtful.gold} is read as a number ${reading}. ${remedy}`);
  }
  return rows;
}
