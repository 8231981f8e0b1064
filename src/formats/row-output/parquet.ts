// A column that came from Parquet keeps its type and its stored values. Any other gets the type that its values need.
import type { SchemaElement, SchemaTree } from "hyparquet";
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { isDeepStrictEqual } from "node:util";
import { sum } from "../../base/numbers.js";
import type { Cell, Table } from "./cells.js";
import { JsonType } from "./json-types.js";
import { elementIn, type Group, isRepeated, wrappedIn } from "./stored-json.js";

/** The writer has its own copy of hyparquet, which lacks the annotation FILE. */
type WrittenElement = ParquetWriter["schema"][number];

const ROW_GROUP = { rows: 10_000, characters: 4_000_000 };

function elementsOf({ element, children }: SchemaTree): SchemaElement[] {
  const { logical_type: logical } = element;
  if (logical?.type !== "INTEGER") return [element, ...children.flatMap(elementsOf)];
  // The writer encodes this annotation wrongly, and Arrow then refuses the file. The older one says the same.
  const older = `${logical.isSigned ? "" : "U"}INT_${logical.bitWidth}` as SchemaElement["converted_type"];
  return [{ ...element, logical_type: undefined, converted_type: older }];
}

/** The writer has no INT96, no FILE, and no lists of the older forms. */
function isWritable(column: SchemaTree): boolean {
  if (isRepeated(column) || column.element.type === "INT96" || column.element.logical_type?.type === "FILE")
    return false;
  const [list, map] = [wrappedIn(column, "LIST"), wrappedIn(column, "MAP")];
  if ((list ?? map) && !column.element.converted_type) return false;
  if (list && !elementIn(list)) return false;
  if (map && map.children.map(({ element }) => element.name).join() !== "key,value") return false;
  return (list ?? map ?? column).children.every(isWritable);
}

/** The writer takes a list or a map without its wrapping groups. */
function unwrapped(column: SchemaTree, value: unknown): unknown {
  if (value === null || value === undefined || column.children.length === 0) return value;
  const field = (child: SchemaTree, group: unknown): unknown => unwrapped(child, (group as Group)[child.element.name]);
  const fields = ({ children }: SchemaTree, group: unknown): Group =>
    Object.fromEntries(children.map((child) => [child.element.name, field(child, group)]));
  const [list, map] = [wrappedIn(column, "LIST"), wrappedIn(column, "MAP")];
  if (!list && !map) return fields(column, value);
  const items = (value as Group)[(list ?? map)!.element.name] as unknown[];
  return items.map((item) => (list ? field(list.children[0]!, item) : fields(map!, item)));
}

class Column {
  private readonly type = new JsonType();
  /** The type that all cells so far were stored in, or null if there is no one such. */
  private stored?: SchemaTree | null;

  constructor(readonly name: string) {}

  add({ json, stored }: Cell): void {
    this.type.add(json);
    const own = stored?.column;
    if (this.stored === null || (own && own === this.stored)) return;
    this.stored = own && (this.stored ? isDeepStrictEqual(own, this.stored) : isWritable(own)) ? own : null;
  }

  schema(): SchemaElement[] {
    if (!this.stored) return this.type.schema(this.name);
    const [own, ...inner] = elementsOf(this.stored);
    // Another file of the data set may lack the column.
    return [{ ...own!, name: this.name, repetition_type: "OPTIONAL" }, ...inner];
  }

  value(cell?: Cell): unknown {
    if (!cell) return null;
    return this.stored ? unwrapped(this.stored, cell.stored!.value) : this.type.value(cell.json);
  }
}

/** Values are written as they are stored, so the writer must see no annotation that it would convert them by. */
const bare = (element: WrittenElement): WrittenElement => ({
  ...element,
  logical_type: undefined,
  converted_type: element.num_children ? element.converted_type : undefined,
});

export async function* parquetBytes(table: Table): AsyncIterable<Uint8Array> {
  const byName = new Map(table.columns.map((name) => [name, new Column(name)]));
  for await (const cells of table.rows()) {
    for (const cell of cells) {
      if (!byName.has(cell.name)) byName.set(cell.name, new Column(cell.name));
      byName.get(cell.name)!.add(cell);
    }
  }
  const columns = [...byName.values()];
  const root = { name: "schema", num_children: columns.length };
  const schema = [root, ...columns.flatMap((column) => column.schema())] as WrittenElement[];
  const bytes = new ByteWriter();
  const writer = new ParquetWriter({ writer: bytes, schema: schema.map(bare), statistics: false });
  const takeBytes = (): Uint8Array => {
    const written = bytes.getBytes().slice();
    bytes.index = 0;
    return written;
  };

  const columnData = columns.map(({ name }) => ({ name, data: [] as unknown[] }));
  let [rows, characters] = [0, 0];
  const writeGroup = async (): Promise<Uint8Array> => {
    await writer.write({ columnData, rowGroupSize: ROW_GROUP.rows });
    for (const column of columnData) column.data = [];
    [rows, characters] = [0, 0];
    return takeBytes();
  };
  for await (const cells of table.rows()) {
    const own = new Map(cells.map((cell) => [cell.name, cell]));
    columns.forEach((column, c) => columnData[c]!.data.push(column.value(own.get(column.name))));
    characters += sum(cells.map(({ json }) => json.length)) + columns.length;
    if (++rows === ROW_GROUP.rows || characters >= ROW_GROUP.characters) yield await writeGroup();
  }
  yield await writeGroup();
  writer.schema = schema;
  await writer.finish();
  yield takeBytes();
}
