// The Parquet type of a column of JSON values. Where no type holds them all exactly, they are stored as JSON text.
import type { SchemaElement } from "hyparquet";
import { itemsOfJson, membersOfJson } from "./cells.js";

/** Arrow refuses schemas that nest much deeper, and an object with more keys is a map of data. */
const [DEEPEST, MOST_FIELDS] = [12, 200];

const LEAVES = {
  boolean: { type: "BOOLEAN" },
  int64: { type: "INT64" },
  uint64: { type: "INT64", converted_type: "UINT_64" },
  double: { type: "DOUBLE" },
  string: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } },
  json: { type: "BYTE_ARRAY", converted_type: "JSON", logical_type: { type: "JSON" } },
} satisfies Record<string, Partial<SchemaElement>>;

type Kind = keyof typeof LEAVES | "list" | "struct";

/** The kinds that hold this value, the most natural first. */
function kindsOf(json: string): Kind[] {
  if (json[0] === "[") return ["list"];
  if (json[0] === "{") return ["struct"];
  if (json === "true" || json === "false") return ["boolean"];
  // UTF-8 has no half of a surrogate pair.
  if (json[0] === '"') return /\\ud/i.test(json) && /\p{Cs}/u.test(JSON.parse(json) as string) ? [] : ["string"];
  const number = Number(json);
  if (!/^-?\d{1,20}$/.test(json)) {
    // A double needs up to 17 digits, so a number with more did not come from one.
    const digits = json.replace(/^[-0.]+|\.|e.*/gi, "").length;
    return Number.isFinite(number) && digits <= 17 && (number !== 0 || digits === 0) ? ["double"] : [];
  }
  const whole = BigInt(json);
  const holds = { int64: BigInt.asIntN(64, whole), uint64: BigInt.asUintN(64, whole), double: BigInt(number) };
  return (["int64", "uint64", "double"] as const).filter((kind) => holds[kind] === whole);
}

/** Is shown every value of a column, and then gives its schema, and its values as the writer takes them. */
export class JsonType {
  /** Undefined while all values are null. */
  private kinds?: Kind[];
  private item?: JsonType;
  private readonly fields = new Map<string, JsonType>();
  private keys?: string;

  constructor(private readonly depth = 0) {}

  private get kind(): Kind {
    return this.kinds ? (this.kinds[0] ?? "json") : "string";
  }

  add(json: string): void {
    if (json === "null" || this.kind === "json") return;
    const own = this.depth < DEEPEST ? kindsOf(json) : [];
    this.kinds = this.kinds?.filter((kind) => own.includes(kind)) ?? own;
    if (this.kind === "list") {
      this.item ??= new JsonType(this.depth + 1);
      for (const item of itemsOfJson(json)) this.item.add(item);
    } else if (this.kind === "struct") this.addObject(json);
  }

  /** A struct gives every object all the keys. That suits messages, and would change a call's arguments. */
  private addObject(json: string): void {
    const members = membersOfJson(json);
    const names = members.map(({ name }) => name);
    const keys = names.includes("role") ? "a message's" : JSON.stringify(names);
    this.keys ??= keys;
    for (const { name, json: value } of members) {
      if (!this.fields.has(name)) this.fields.set(name, new JsonType(this.depth + 1));
      this.fields.get(name)!.add(value);
    }
    // The libraries key a leaf by its dotted path, in a plain object.
    const hasOddName = names.some((name) => name.includes(".") || name in Object.prototype);
    const fits = names.length > 0 && new Set(names).size === names.length && this.fields.size <= MOST_FIELDS;
    if (!fits || hasOddName || keys !== this.keys) this.kinds = [];
  }

  schema(name: string): SchemaElement[] {
    const [{ kind }, own] = [this, { name, repetition_type: "OPTIONAL" } as const];
    if (kind === "struct") {
      const fields = [...this.fields].flatMap(([field, type]) => type.schema(field));
      return [{ ...own, num_children: this.fields.size }, ...fields];
    }
    if (kind !== "list") return [{ ...own, ...LEAVES[kind] }];
    return [
      { ...own, converted_type: "LIST", logical_type: { type: "LIST" }, num_children: 1 },
      { name: "list", repetition_type: "REPEATED", num_children: 1 },
      ...this.item!.schema("element"),
    ];
  }

  value(json: string): unknown {
    if (json === "null") return null;
    switch (this.kind) {
      case "list":
        return itemsOfJson(json).map((item) => this.item!.value(item));
      case "struct":
        return Object.fromEntries(
          membersOfJson(json).map(({ name, json }) => [name, this.fields.get(name)!.value(json)]),
        );
      case "int64":
      case "uint64":
        return BigInt.asIntN(64, BigInt(json));
      case "string":
        return Buffer.from(JSON.parse(json) as string);
      case "json":
        return Buffer.from(json);
      default:
        return JSON.parse(json);
    }
  }
}
