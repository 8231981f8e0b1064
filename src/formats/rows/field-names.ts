import { InputError } from "../../base/errors.js";
import { isEmptyValue, type RawRow, type Row } from "./row.js";

export interface NamingOptions {
  /** Our field name -> the file's own, or "" to leave the field out. */
  columns?: Record<string, string>;
  /** The fields that the caller reads. They show which line of a table is its header. */
  expected?: readonly string[];
  usage?: ColumnUsage;
}

/** By a file's own names: the columns that hold something, with a value of each, and those that were read. */
export class ColumnUsage {
  readonly filled = new Map<string, unknown>();
  readonly read = new Set<string>();

  unused(): string[] {
    return [...this.filled.keys()].filter((name) => !this.read.has(name));
  }
}

/** Equal for `teacher_response`, ` Teacher Response` and `teacherResponse`. */
export function matchKey(name: string): string {
  return name
    .normalize("NFKC")
    .replace(/[\s_\u200b-]+/g, "")
    .toLowerCase();
}

/** From `--column`: the mappings written `FILE.FIELD`, for a command's second file, or else those with no such part. */
export function columnsOf(columns: Record<string, string>, file?: "captions" | "embeddings"): Record<string, string> {
  const entries = Object.entries(columns).flatMap(([ours, theirs]): [string, string][] => {
    const [, named, field = ours] = /^(captions|embeddings)\.(.+)$/.exec(ours) ?? [];
    return named === file ? [[field, theirs]] : [];
  });
  return Object.fromEntries(entries);
}

/** A row with one of these is not of the `User` and `AI` kind. */
const OTHER_TEXTS = ["prompt", "question", "conversations", "instruction", "input", "response", "chosen", "rejected"];

/** Turns the names in a file into the caller's: an expected name as the caller spells it, any other in lower case. */
export class FieldNames {
  private readonly expected: Map<string, string>;
  private readonly columns: [ours: string, theirs: string][];
  private readonly resolved = new Map<string, string[]>();
  private readonly usage?: ColumnUsage;

  constructor({ expected = [], columns = {}, usage }: NamingOptions) {
    this.usage = usage;
    this.expected = new Map(expected.map((name) => [matchKey(name), name]));
    this.columns = Object.entries(columns).map(([ours, theirs]) => {
      const known = this.expected.get(matchKey(ours));
      if (known || expected.length === 0) return [known ?? ours, theirs];
      const remedy = this.expected.has(matchKey(theirs))
        ? `The field comes first, and then your column: --column ${theirs}=${ours}.`
        : `Write --column FIELD=YOUR_COLUMN, where FIELD is one of: ${expected.join(", ")}.`;
      throw new InputError(`--column ${ours}=${theirs}: no field is called "${ours}"`, remedy);
    });
  }

  recognises(name: string): boolean {
    const key = matchKey(name);
    return this.expected.has(key) || this.columns.some(([, theirs]) => key !== "" && matchKey(theirs) === key);
  }

  rename({ entries, at, numberStyle, fault }: RawRow): Row {
    if (fault) throw fault;
    const lowerUser = this.userBesideAi(entries);
    const found = new Map<string, { written: string; value: unknown }>();
    for (const [written, value] of entries) {
      if (written === "" && numberStyle) continue;
      const names = this.resolve(written === lowerUser ? "User" : written);
      if (value === null || value === undefined) continue;
      if (this.usage?.filled.has(written) === false && (value === false || !isEmptyValue(value)))
        this.usage.filled.set(written, value);
      for (const name of names) {
        const rival = found.get(name);
        const wanted = this.columns.find(([ours]) => ours === name)?.[1] ?? name;
        if (!rival || (written === wanted && rival.written !== wanted)) {
          found.set(name, { written, value });
        } else if (rival.value !== value && (written === wanted || rival.written !== wanted) && this.isRead(name)) {
          const cause = `"${rival.written}" and "${written}" both name the field "${name}", and their values differ`;
          throw new InputError(cause, "Rename or remove one of them.", at);
        }
      }
    }
    const fields = Object.fromEntries([...found].map(([name, { value }]) => [name, value]));
    const row: Row = numberStyle ? { fields, at, untyped: true, numberStyle } : { fields, at, untyped: false };
    const { usage } = this;
    if (usage) row.onRead = (name) => usage.read.add(found.get(name)?.written ?? name);
    return row;
  }

  /** Call after the last row: a misspelt column for an optional field would otherwise pass unseen. */
  checkColumnsFound(file: string): void {
    const names = [...this.resolved.keys()];
    for (const [ours, theirs] of this.columns) {
      if (theirs === "" || names.length === 0 || names.some((name) => matchKey(name) === matchKey(theirs))) continue;
      const remedy = `Name one of: ${names.slice(0, 30).join(", ")}.`;
      throw new InputError(`--column ${ours}=${theirs}: no row has a field "${theirs}"`, remedy, { file });
    }
  }

  /** `user` mostly holds an account, but beside `ai` it is the prompt. Returns its name as written in that case. */
  private userBesideAi(entries: RawRow["entries"]): string | undefined {
    const user = entries.find(([written]) => this.resolve(written)[0] === "user");
    if (!user || !this.expected.has("user") || entries.some(([written]) => this.resolve(written)[0] === "User")) return;
    const keys = entries.flatMap(([written]) => this.resolve(written)).map(matchKey);
    return keys.includes("ai") && !keys.some((key) => OTHER_TEXTS.includes(key)) ? user[0] : undefined;
  }

  private isRead(name: string): boolean {
    return this.expected.size === 0 || this.expected.get(matchKey(name)) === name;
  }

  private resolve(written: string): string[] {
    let names = this.resolved.get(written);
    if (!names) {
      const mapped = this.columns.filter(([, theirs]) => theirs !== "" && matchKey(theirs) === matchKey(written));
      names = mapped.map(([ours]) => ours);
      if (names.length === 0) {
        const own = this.ownName(written);
        if (!this.columns.some(([ours]) => ours === own)) names.push(own);
      }
      this.resolved.set(written, names);
    }
    return names;
  }

  private ownName(written: string): string {
    const lower = written.trim().toLowerCase();
    const known = this.expected.get(matchKey(written));
    const isAccount = written.trim() === "user";
    // `_score` and `_label` are an export's own bookkeeping.
    return known === undefined || isAccount || lower.startsWith("_") ? lower : known;
  }
}

/** The values of --column, by field. */
export function columnMap(pairs: readonly string[]): Record<string, string> {
  const columns = new Map<string, string>();
  for (const pair of pairs) {
    const [field, column] = [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)];
    if (columns.has(field)) throw new InputError(`--column is given twice for "${field}".`, "Give it once.");
    columns.set(field, column);
  }
  return Object.fromEntries(columns);
}
