// Records on their way from one file to another. A value travels as JSON text, so that no digit or key is lost.
import { JsonScanner, closingQuote } from "../json-scanner.js";
import type { RawRow, StoredValue } from "../rows/row.js";
import { storedJson } from "./stored-json.js";

export interface Cell {
  name: string;
  json: string;
  /** From Parquet, whose types JSON cannot all hold. */
  stored?: StoredValue;
}

/** Rows to write, which a writer may go through twice. */
export interface Table {
  /** Names in their order, which a table with no rows has too. A row may add others. */
  columns: readonly string[];
  rows(): AsyncIterable<Cell[]>;
}

/** The items of a valid JSON list or object, as they are written. */
export function itemsOfJson(json: string): string[] {
  const [scanner, items] = [new JsonScanner(), [] as string[]];
  for (let from = 1; from < json.length;) {
    const end = scanner.scan(json, from, ",]}");
    const item = json.slice(from, end).trim();
    if (item !== "") items.push(item);
    from = end + 1;
  }
  return items;
}

export function membersOfJson(json: string): Cell[] {
  return itemsOfJson(json).map((member) => {
    const end = closingQuote(member, 1) + 1;
    return {
      name: JSON.parse(member.slice(0, end)) as string,
      json: member.slice(member.indexOf(":", end) + 1).trim(),
    };
  });
}

export function jsonOfCells(cells: readonly Cell[]): string {
  return `{${cells.map(({ name, json }) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

/** The first of `name`, `name_2`, `name_3` and so on that is not taken. */
export function freeName(name: string, isTaken: (name: string) => boolean): string {
  let free = name;
  for (let number = 2; isTaken(free); number++) free = `${name}_${number}`;
  return free;
}

/** The names of `cellsOf`. A table may have two columns of one name, and no other format can. */
export function namesOf({ entries, json }: RawRow): string[] {
  const names = entries.map(([name]) => name);
  // An object puts keys such as "1" first.
  if (json !== undefined)
    return /^\d+$/.test(names[0] ?? "") ? membersOfJson(json.trim()).map(({ name }) => name) : names;
  const taken = new Set(names);
  if (taken.size === names.length) return names;
  return names.map((name, column) => {
    const own = names.indexOf(name) === column ? name : freeName(name, (other) => taken.has(other));
    taken.add(own);
    return own;
  });
}

export function cellsOf(raw: RawRow): Cell[] {
  // A JSON string cannot hold a line end, so these are all layout.
  if (raw.json !== undefined) return membersOfJson(raw.json.trim().replace(/[\n\r]\s*/g, ""));
  return namesOf(raw).map((name, column) => {
    const stored = raw.stored?.[column];
    return { name, json: stored ? storedJson(stored) : JSON.stringify(raw.entries[column]![1] ?? null), stored };
  });
}
