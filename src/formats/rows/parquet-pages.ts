// hyparquet decodes a row group whole, and pandas writes up to a million rows as one. This feeds it page by page.
import type { ColumnMetaData, DecodedArray, RowGroup, SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { readPage } from "hyparquet/src/column.js";
import { convert, DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { getMaxDefinitionLevel, getTreePath, isFlatColumn } from "hyparquet/src/schema.js";
import { range, sum } from "../../base/numbers.js";
import { parseExactJson } from "../exact-json.js";
import { damaged, quoted } from "../torch/errors.js";
import { checkedPages, checkRowGroup, type ParquetSource } from "./parquet-checks.js";
import { PARQUET_CODECS as compressors } from "./parquet-codecs.js";

const leafCount = ({ children }: SchemaTree): number => sum(children.map(leafCount)) || 1;

const AT_A_TIME = { rows: 1024, bytes: 4_000_000 };

const parsers: typeof DEFAULT_PARSERS = {
  ...DEFAULT_PARSERS,
  jsonFromBytes: (bytes) => bytes && parseExactJson(new TextDecoder().decode(bytes)),
};

type Decoder = Parameters<typeof convert>[1];
type Leaves = Parameters<typeof assembleColumn>[1];

/** A place in one leaf column. A flat column's pages hold a value for each row, and no levels. */
class LeafReader {
  private readonly pages: ReturnType<typeof checkedPages>;
  private readonly decoder: Decoder;
  private dictionary?: DecodedArray;
  private page: Partial<ReturnType<typeof readPage>> = {};
  private levelsRead = 0;
  private valuesRead = 0;

  constructor(
    private readonly source: ParquetSource,
    column: ColumnMetaData,
    schema: SchemaTree,
    utf8: boolean,
  ) {
    const { path_in_schema: pathInSchema, type, codec } = column;
    const schemaPath = getTreePath(schema, pathInSchema);
    const { element } = schemaPath.at(-1)!;
    this.decoder = { pathInSchema, type, codec, element, schemaPath, parsers, compressors, utf8 };
    // This keeps INT96 a number where values are wanted as they are stored.
    if (!utf8 && type === "INT96") this.decoder.element = { ...element, type: "INT64" };
    this.pages = checkedPages(source, column);
  }

  get path(): string[] {
    return this.decoder.pathInSchema;
  }

  async take(rows: number): Promise<NonNullable<ReturnType<Leaves["get"]>>> {
    const deepest = getMaxDefinitionLevel(this.decoder.schemaPath);
    const [values, definitions, repetitions]: [unknown[], number[], number[]] = [[], [], []];
    let begun = 0;
    for (;;) {
      const { data = [], definitionLevels = [], repetitionLevels = [] } = this.page;
      if (this.levelsRead >= (definitionLevels.length || data.length)) {
        if (await this.turnPage()) continue;
        break;
      }
      const repetition = repetitionLevels[this.levelsRead] ?? 0;
      if (repetition === 0 && begun++ === rows) break;
      const definition = definitionLevels[this.levelsRead++] ?? deepest;
      repetitions.push(repetition);
      definitions.push(definition);
      if (definition === deepest) values.push(data[this.valuesRead++]);
    }
    if (begun < rows) throw damaged(this.source.file, `its column ${quoted(this.path.join("."))} has too few rows`);
    const [definitionLevels, repetitionLevels] = [Uint32Array.from(definitions), Uint32Array.from(repetitions)];
    return { data: [values], skipped: 0, definitionLevels, repetitionLevels };
  }

  private async turnPage(): Promise<boolean> {
    const { done, value } = await this.pages.next();
    if (done) return false;
    const reader = { view: new DataView(value.body.buffer), offset: 0 };
    const page = readPage(reader, value.header, this.decoder, this.dictionary, 0);
    if (value.header.type === "DICTIONARY_PAGE") this.dictionary = convert(page.data!, this.decoder);
    else [this.page, this.levelsRead, this.valuesRead] = [page, 0, 0];
    return true;
  }
}

export class RowGroupReader {
  rowsLeft: number;
  /** Those of each column. */
  private readonly leaves: LeafReader[][];
  private readonly step: number;

  /** With `utf8`, bytes with no annotation are text. */
  constructor(
    source: ParquetSource,
    group: RowGroup,
    private readonly schema: SchemaTree,
    { utf8 }: { utf8: boolean },
  ) {
    this.rowsLeft = Number(group.num_rows);
    const bytesPerRow = checkRowGroup(source.file, group) / this.rowsLeft;
    this.step = Math.max(1, Math.min(AT_A_TIME.rows, Math.floor(AT_A_TIME.bytes / bytesPerRow)));
    const chunks = group.columns.map(({ meta_data: chunk, file_path: elsewhere }) => {
      if (!chunk || elsewhere) throw damaged(source.file, "a column is not in it");
      return chunk;
    });
    this.leaves = schema.children.map((column) => {
      const { name } = column.element;
      // Two columns may have one name, and then their chunks come in their order.
      const own = chunks.filter((chunk) => chunk.path_in_schema[0] === name).slice(0, leafCount(column));
      if (own.length === 0) throw damaged(source.file, `a row group lacks the column ${quoted(name)}`);
      for (const chunk of own) chunks.splice(chunks.indexOf(chunk), 1);
      return own.map((chunk) => new LeafReader(source, chunk, { ...schema, children: [column] }, utf8));
    });
  }

  /** The next few rows, each with a value for every column. */
  async read(): Promise<unknown[][]> {
    const rows = Math.min(this.step, this.rowsLeft);
    this.rowsLeft -= rows;
    const taken: Leaves = new Map();
    const columns: ArrayLike<unknown>[] = [];
    for (const [index, column] of this.schema.children.entries()) {
      const { name } = column.element;
      for (const leaf of this.leaves[index]!) taken.set(leaf.path.join("."), await leaf.take(rows));
      const isFlat = isFlatColumn([this.schema, column]);
      columns.push(isFlat ? taken.get(name)!.data[0]! : assembleColumn(column, taken, parsers, 0, rows));
    }
    return range(rows).map((row) => columns.map((values) => values[row]));
  }
}
