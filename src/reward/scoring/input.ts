// The rows of a file to score. They are gone through several times, and only a few numbers are kept of each.
import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import type { Text } from "../../base/text.js";
import { EXCHANGE_FIELDS } from "../../data/load.js";
import { isUnscored, UNSCORED_FIELD } from "../../data/row-kinds.js";
import { scoreField } from "../../data/row-sides.js";
import { exchangeOf, missingField } from "../../data/row-text.js";
import { simplest, textKey } from "../../data/text.js";
import { namesOf } from "../../formats/row-output/cells.js";
import { ColumnUsage, FieldNames } from "../../formats/rows/field-names.js";
import { hasField } from "../../formats/rows/fields.js";
import { readRecords } from "../../formats/rows/read.js";
import type { RawRow, Row } from "../../formats/rows/row.js";
import { shardTest } from "../../jobs/runner.js";
import { type Outcome, Outcomes } from "./outcomes.js";

export interface Exchange {
  prompt: Text;
  response: Text;
}

export interface InputRow {
  /** Among this shard's rows. */
  index: number;
  raw: RawRow;
  /** Or why the row cannot be scored. */
  exchange: Exchange | InputError;
}

export interface InputSettings {
  data: string;
  /** Is read in place of `data`. */
  copy?: string;
  columns: Record<string, string>;
  shard?: string;
  /** Number the prompts, and keep each one's rows in one shard. */
  byPrompt: boolean;
  /** Go on past a bad row. */
  setsAside: boolean;
  /** The rows have their scores already. */
  isScored: boolean;
}

const checkOf = (exchange: Exchange | InputError): number =>
  exchange instanceof InputError ? -1 : crc32(JSON.stringify(exchange));

export class ScoringInput {
  /** For each of this shard's rows, a checksum of its prompt and response. */
  readonly checks: number[] = [];
  /** With `byPrompt`, the number of each row's prompt. */
  readonly prompts: number[] = [];
  /** With `isScored`. */
  readonly outcomes = new Outcomes();
  /** Of all shards, in the order of their first appearance. */
  readonly columns = new Set<string>();
  /** The files that the rows were read from. */
  readonly files = new Set<string>();
  readonly usage = new ColumnUsage();
  /** Whether a prompt or a response of any shard is more than a string. */
  hasMessages = false;
  /** Where each of this shard's rows is among all. */
  private readonly positions: number[] = [];

  private constructor(private readonly settings: InputSettings) {}

  /** Reads every row once, so that a bad one stops the run before any work is paid for. */
  static async survey(settings: InputSettings, call: Call): Promise<ScoringInput> {
    const input = new ScoringInput(settings);
    const [names, isOwn] = [input.fieldNames(), shardTest(settings.shard)];
    const numbers = new Map<string, number>();
    let [position, good] = [-1, 0];
    let firstFault: InputError | undefined;
    for await (const raw of input.records(names, { ...call, task: "Checking rows" })) {
      position++;
      input.files.add(settings.copy ?? raw.at.file);
      const { exchange, outcome } = input.parse(raw, names);
      let prompt = position;
      if (exchange instanceof InputError) {
        if (!settings.setsAside) throw withSetAside(exchange);
        firstFault ??= exchange;
      } else {
        good++;
        for (const name of namesOf(raw)) input.columns.add(name);
        input.hasMessages ||= [simplest(exchange.prompt, "user"), simplest(exchange.response, "assistant")].some(
          Array.isArray,
        );
        if (settings.byPrompt) prompt = numberOf(exchange.prompt, numbers);
      }
      if (!isOwn(prompt)) continue;
      input.positions.push(position);
      input.checks.push(checkOf(exchange));
      if (settings.byPrompt) input.prompts.push(prompt);
      if (settings.isScored) input.outcomes.add(outcome ?? null);
    }
    names.checkColumnsFound(settings.data);
    if (good > 0) return input;
    throw (
      firstFault ?? new InputError("it has no rows", "Check that this is the file you meant.", { file: settings.data })
    );
  }

  get count(): number {
    return this.positions.length;
  }

  /** This shard's rows again. Those that were added to the file after the survey are left for another run. */
  async *rows(options: Call & { stored?: boolean }, isWanted: (index: number) => boolean): AsyncIterable<InputRow> {
    if (this.count === 0) return;
    const names = this.fieldNames();
    let [position, index] = [0, 0];
    // The survey has given the reader's warnings.
    for await (const raw of this.records(names, { ...options, onProgress: undefined })) {
      if (position++ !== this.positions[index]) continue;
      if (isWanted(index)) {
        const { exchange } = this.parse(raw, names);
        if (checkOf(exchange) !== this.checks[index]) break;
        yield { index, raw, exchange };
      }
      if (++index === this.count) return;
    }
    const remedy = "Score a copy that nothing else writes to.";
    throw new InputError("its rows changed while they were being scored", remedy, { file: this.settings.data });
  }

  private records(names: FieldNames, options: Call & { task?: string; stored?: boolean }): AsyncIterable<RawRow> {
    const { data, copy } = this.settings;
    return readRecords(data, names, { ...options, copy, defaultSplit: "test" });
  }

  private fieldNames(): FieldNames {
    const { columns, isScored } = this.settings;
    const expected = isScored ? [...EXCHANGE_FIELDS, "score", "probability", UNSCORED_FIELD] : EXCHANGE_FIELDS;
    return new FieldNames({ columns, expected, usage: this.usage });
  }

  private parse(raw: RawRow, names: FieldNames): { exchange: Exchange | InputError; outcome?: Outcome } {
    try {
      const row = names.rename(raw);
      return { exchange: exchangeOf(row), outcome: this.settings.isScored ? storedOutcome(row) : undefined };
    } catch (error) {
      if (error instanceof InputError) return { exchange: error };
      throw error;
    }
  }
}

function storedOutcome(given: Row): Outcome {
  // Only the columns of the text count as read.
  const row = { ...given, onRead: undefined };
  if (isUnscored(row)) return { unparsed: "" };
  if (!hasField(row, "score")) {
    const error = missingField(row, "score", []);
    error.message += " To score the rows, name a scorer, as with --model.";
    throw error;
  }
  const probability = hasField(row, "probability") ? scoreField(row, "probability") : undefined;
  return { score: scoreField(row, "score"), probability };
}

/** As in training, the white space around a prompt does not make it another. */
function numberOf(given: Text, numbers: Map<string, number>): number {
  const prompt = simplest(given, "user");
  const text = textKey(typeof prompt === "string" ? prompt.trim() : prompt, "user");
  const key = createHash("sha256").update(text).digest().toString("latin1", 0, 12);
  if (!numbers.has(key)) numbers.set(key, numbers.size);
  return numbers.get(key)!;
}

export function withSetAside({ message }: { message: string }): InputError {
  return new InputError(message, "To go on without such rows, add --bad-rows FILE.");
}
