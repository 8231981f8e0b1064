// The rows that `score` writes: the input's with their scores, pairs of them, and those that were set aside.
import { open } from "node:fs/promises";
import { InputError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { asMessages, splitTools } from "../../base/text.js";
import { textValue } from "../../data/row-cells.js";
import { UNSCORED_FIELD } from "../../data/row-kinds.js";
import { scoreField } from "../../data/row-sides.js";
import { simplest } from "../../data/text.js";
import { readRange } from "../../formats/binary.js";
import { exactJson } from "../../formats/exact-json.js";
import { writeFully } from "../../formats/files.js";
import { type Cell, cellsOf, freeName, jsonOfCells, type Table } from "../../formats/row-output/cells.js";
import { floatJson } from "../../formats/row-output/stored-json.js";
import type { RowFormat } from "../../formats/row-output/write.js";
import { matchKey } from "../../formats/rows/field-names.js";
import { hasField } from "../../formats/rows/fields.js";
import type { Exchange, InputRow, ScoringInput } from "./input.js";
import type { Outcomes } from "./outcomes.js";
import type { Selection } from "./selection.js";
import { writing } from "./work-folder.js";

const cell = (name: string, value: unknown): Cell => ({ name, json: exactJson(value) });

export class ScoredRows {
  /** The input's columns that bear the name of one of ours, and what they are called in the output. */
  readonly renamed = new Map<string, string>();
  private readonly added: Record<string, (index: number) => string>;

  constructor(
    private readonly input: ScoringInput,
    private readonly outcomes: Outcomes,
    private readonly format: RowFormat,
    private readonly call: Call,
  ) {
    const { scores, probabilities, unparsed } = outcomes;
    this.added = {
      score: (index) => floatJson(scores[index]!),
      ...(outcomes.hasProbabilities && { probability: (index: number) => floatJson(probabilities[index]!) }),
      ...(unparsed.size > 0 && {
        [UNSCORED_FIELD]: (index: number) =>
          JSON.stringify(unparsed.has(index) ? `No verdict in the reply: ${unparsed.get(index)}` : null),
      }),
    };
    if (this.wereScored) return;
    // An earlier scorer's probability must not pass for this one's, even if this one gives none.
    const ours = ["score", "probability", UNSCORED_FIELD].map(matchKey);
    const taken = new Set(input.columns);
    for (const name of [...input.columns].filter((own) => ours.includes(matchKey(own)))) {
      this.renamed.set(
        name,
        freeName(`input_${name}`, (other) => taken.has(other)),
      );
      taken.add(this.renamed.get(name)!);
    }
  }

  private get wereScored(): boolean {
    return this.outcomes === this.input.outcomes;
  }

  private get columns(): string[] {
    const own = [...this.input.columns].map((name) => this.renamed.get(name) ?? name);
    return this.wereScored ? own : [...own, ...Object.keys(this.added)];
  }

  table({ kept }: Selection): Table {
    let passes = 0;
    return {
      columns: this.columns,
      rows: () => this.cellsOfRows(kept, this.format !== "jsonl" && passes++ === 0 ? "Finding the columns" : "Writing"),
    };
  }

  /** A pair's rows may lie far apart, so all wait in the file `held`. */
  async pairTable({ kept, rejected }: Selection, held: string): Promise<Table> {
    const { input } = this;
    const textColumns = new Set(input.usage.read);
    const [starts, ends] = [new Float64Array(input.count), new Float64Array(input.count)];
    let [end, hasTools] = [0, false];
    {
      await using file = await open(held, "w");
      for await (const row of this.read([...kept, ...rejected], "Pairing")) {
        const exchange = row.exchange as Exchange;
        const others = this.cellsOf(row).filter(({ name }) => !textColumns.has(name));
        const bytes = Buffer.from(JSON.stringify([exchange, others.map(({ name, json }) => ({ name, json }))]));
        await writing(held, writeFully(file, bytes));
        hasTools ||= splitTools(asMessages(exchange.prompt, "user")).tools !== undefined;
        [starts[row.index], ends[row.index]] = [end, (end += bytes.length)];
      }
    }
    const others = this.columns.filter((name) => !textColumns.has(name));
    const texts = ["prompt", "chosen", "rejected", ...(hasTools ? ["tools"] : [])];
    const { signal } = this.call;
    return {
      columns: [...texts, ...["chosen", "rejected"].flatMap((side) => others.map((name) => `${side}_${name}`))],
      async *rows() {
        await using file = await open(held);
        const take = async (index: number, side: string): Promise<[Exchange, Cell[]]> => {
          const bytes = await readRange(file, held, starts[index]!, ends[index]!);
          const [exchange, cells] = JSON.parse(Buffer.from(bytes.buffer).toString()) as [Exchange, Cell[]];
          return [exchange, cells.map(({ name, json }) => ({ name: `${side}_${name}`, json }))];
        };
        for (const [pair, index] of kept.entries()) {
          signal?.throwIfAborted();
          const [[better, ofBetter], [worse, ofWorse]] = [
            await take(index, "chosen"),
            await take(rejected[pair]!, "rejected"),
          ];
          const values = pairTexts(better, worse, input.hasMessages);
          yield [...texts.map((name) => cell(name, values[name] ?? null)), ...ofBetter, ...ofWorse];
        }
      },
    };
  }

  badTable(): Table {
    const [{ input, call }, { bad }] = [this, this.outcomes];
    return {
      columns: [],
      async *rows() {
        if (bad.size === 0) return;
        for await (const { index, raw, exchange } of input.rows({ ...call, stored: true }, (row) => bad.has(row))) {
          const { file: _, ...place } = raw.at;
          const reason = exchange instanceof InputError ? exchange.message : bad.get(index);
          const isText = raw.json !== undefined && raw.fault !== undefined;
          const record = isText ? cell("text", raw.json) : { name: "record", json: jsonOfCells(cellsOf(raw)) };
          yield [...Object.entries(place).map(([name, value]) => cell(name, value)), cell("error", reason), record];
        }
      },
    };
  }

  private async *cellsOfRows(indices: readonly number[], task: string): AsyncIterable<Cell[]> {
    for await (const row of this.read(indices, task)) yield this.cellsOf(row);
  }

  /** In file order. */
  private async *read(indices: readonly number[], task: string): AsyncIterable<InputRow> {
    const [wanted, total] = [new Uint8Array(this.input.count), indices.length];
    for (const index of indices) wanted[index] = 1;
    let done = 0;
    for await (const row of this.input.rows({ ...this.call, stored: true }, (index) => wanted[index] === 1)) {
      yield row;
      if (++done % 1000 === 0 || done === total)
        this.call.onProgress?.({ kind: "advance", task, done, total, unit: "rows" });
    }
  }

  private cellsOf(row: InputRow): Cell[] {
    const own = cellsOf(row.raw).map((given) => ({
      ...given,
      ...(row.raw.numberStyle && this.format !== "csv" && { json: this.typedJson(given, row) }),
      name: this.renamed.get(given.name) ?? given.name,
    }));
    if (this.wereScored) return own;
    return [...own, ...Object.entries(this.added).map(([name, json]) => ({ name, json: json(row.index) }))];
  }

  /** A table's cells are text. Those that were read as messages or as a score must still be so in a typed format. */
  private typedJson({ name, json }: Cell, { raw: { at, numberStyle } }: InputRow): string {
    const isNumber = this.wereScored && ["score", "probability"].includes(matchKey(name));
    if (!isNumber && !(this.input.usage.read.has(name) && /^"\s*[[{]/.test(json))) return json;
    const row = { fields: { prompt: JSON.parse(json) as unknown }, at, untyped: true, numberStyle };
    try {
      if (!isNumber) return exactJson(textValue(row, "prompt"));
      return hasField(row, "prompt") ? floatJson(scoreField(row, "prompt")) : "null";
    } catch (error) {
      // This row did not read the column.
      if (error instanceof InputError) return json;
      throw error;
    }
  }
}

/** TRL takes strings or messages, and no mixture of the two. */
function pairTexts(better: Exchange, worse: Exchange, hasMessages: boolean): Record<string, unknown> {
  const form = hasMessages ? asMessages : simplest;
  const { messages, tools } = splitTools(asMessages(better.prompt, "user"));
  const [chosen, rejected] = [better, worse].map(({ response }) => form(response, "assistant"));
  return { prompt: form(messages, "user"), chosen, rejected, tools };
}
