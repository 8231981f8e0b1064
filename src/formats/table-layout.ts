import { parse } from "csv-parse/sync";
import { countLineFeeds } from "./decode.js";

export interface TableLayout {
  delimiter: string;
  /** Lines above the header. */
  skip: number;
  /** Whether white space around cells is alignment, as in `prompt, chosen, rejected`. */
  padded: boolean;
}

const DELIMITERS = [",", "\t", ";", "|"];
const LINES_SEARCHED = 50;

/** Finds the delimiter and the header in a table's opening text. */
export function findLayout(head: string, recognises: (name: string) => boolean): TableLayout {
  const lines = head.split("\n", LINES_SEARCHED);
  const { delimiter, skip } = byNames(lines, recognises) ?? byShape(head);
  const header = (lines[skip] ?? "").split(delimiter);
  return { delimiter, skip, padded: header.length > 1 && header.slice(1).every((cell) => cell.startsWith(" ")) };
}

/** The header is the first line with two known names; a title may well hold one. */
function byNames(lines: string[], recognises: (name: string) => boolean): Omit<TableLayout, "padded"> | undefined {
  for (const [skip, line] of lines.entries()) {
    const known = DELIMITERS.map((delimiter) => line.replaceAll('"', "").split(delimiter).filter(recognises).length);
    const most = Math.max(...known);
    if (most >= 2) return { delimiter: DELIMITERS[known.indexOf(most)]!, skip };
  }
  return undefined;
}

/** With no names to go by: the delimiter that gives most records one width, and the first record that fills it. */
function byShape(head: string): Omit<TableLayout, "padded"> {
  let best = { delimiter: ",", skip: Math.max(0, head.split("\n").findIndex(isFilled)), agreeing: 0 };
  for (const delimiter of DELIMITERS) {
    const records = parse(head, {
      delimiter,
      record_delimiter: "\n",
      relax_quotes: true,
      relax_column_count: true,
      skip_records_with_error: true,
      to: LINES_SEARCHED,
    });
    const widths = records.map((cells) => cells.length).filter((width) => width > 1);
    const countOf = (width: number): number => widths.filter((other) => other === width).length;
    const width = widths.reduce((commonest, other) => (countOf(other) > countOf(commonest) ? other : commonest), 0);
    const header = records.findIndex((cells) => cells.length >= width && cells.filter(isFilled).length > 1);
    if (header < 0 || countOf(width) <= best.agreeing) continue;
    const skip = header + countLineFeeds(records.slice(0, header).flat().join(""));
    best = { delimiter, skip, agreeing: countOf(width) };
  }
  return best;
}

export function isFilled(cell: string): boolean {
  return cell.trim() !== "";
}
