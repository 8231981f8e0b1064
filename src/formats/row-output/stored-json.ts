// Parquet's values as JSON text, with every digit of a decimal or a time.
import { isUtf8 } from "node:buffer";
import type { SchemaElement, SchemaTree } from "hyparquet";
import { DEFAULT_PARSERS, parseFloat16 } from "hyparquet/src/convert.js";
import { decodeVariantColumn } from "hyparquet/src/variant.js";
import { tryParseJson } from "../../base/json.js";
import { exactJson } from "../exact-json.js";
import type { StoredValue } from "../rows/row.js";

export type Group = Record<string, unknown>;

export const isRepeated = ({ element }: SchemaTree): boolean => element.repetition_type === "REPEATED";
const annotationOf = (element: SchemaElement): string => element.logical_type?.type ?? element.converted_type ?? "";

/** The repeated field that a list or a map wraps. */
export function wrappedIn({ element, children }: SchemaTree, kind: "LIST" | "MAP"): SchemaTree | undefined {
  const [only] = children;
  const fits = children.length === 1 && isRepeated(only!) && (kind === "LIST" || only!.children.length === 2);
  return fits && annotationOf(element) === kind ? only : undefined;
}

/** In lists of an older form, the repeated field is the element, and does not hold it. */
export function elementIn(repeated: SchemaTree): SchemaTree | undefined {
  const isOlder = repeated.children.length !== 1 || /^array$|_tuple$/.test(repeated.element.name);
  return isOlder ? undefined : repeated.children[0];
}

export function storedJson({ column, value }: StoredValue): string {
  if (!isRepeated(column)) return oneJson(column, value);
  return `[${(value as unknown[]).map((item) => oneJson(column, item)).join(",")}]`;
}

const fieldJson = (column: SchemaTree, group: unknown): string =>
  storedJson({ column, value: (group as Group)[column.element.name] });

function oneJson(column: SchemaTree, value: unknown): string {
  if (value === null || value === undefined) return "null";
  if (column.children.length === 0) return leafJson(column.element, value);
  if (annotationOf(column.element) === "VARIANT") return exactJson(decodeVariantColumn(value) ?? null);
  const [list, map] = [wrappedIn(column, "LIST"), wrappedIn(column, "MAP")];
  const items = (repeated: SchemaTree): unknown[] => (value as Group)[repeated.element.name] as unknown[];
  if (list) {
    const element = elementIn(list);
    return element
      ? `[${items(list)
          .map((item) => fieldJson(element, item))
          .join(",")}]`
      : fieldJson(list, value);
  }
  const members = map
    ? items(map).map((entry) => {
        const [key, held] = map.children.map((child) => fieldJson(child, entry)) as [string, string];
        return `${key.startsWith('"') ? key : JSON.stringify(key)}:${held}`;
      })
    : column.children.map((child) => `${JSON.stringify(child.element.name)}:${fieldJson(child, value)}`);
  return `{${members.join(",")}}`;
}

const PLACES = { MILLIS: 3, MICROS: 6, NANOS: 9 };
const [SECONDS_PER_DAY, JULIAN_DAY_OF_1970] = [86_400n, 2_440_588n];

function leafJson(element: SchemaElement, value: unknown): string {
  const [{ type, logical_type: logical }, annotation] = [element, annotationOf(element)];
  if (annotation === "DECIMAL")
    return decimalText(integerOf(value), (logical?.type === "DECIMAL" ? logical.scale : element.scale) ?? 0);
  if (value instanceof Uint8Array)
    return bytesJson(annotation, Buffer.from(value.buffer, value.byteOffset, value.length));
  if (typeof value === "boolean") return String(value);
  if (type === "FLOAT" || type === "DOUBLE") return floatJson(value as number);

  const whole = integerOf(value);
  if (type === "INT96") {
    const days = (whole >> 64n) - JULIAN_DAY_OF_1970;
    return timeJson(days * SECONDS_PER_DAY * 10n ** 9n + BigInt.asUintN(64, whole), 9, (time) => time);
  }
  if (annotation === "DATE") return timeJson(whole * SECONDS_PER_DAY, 0, (time) => time.split("T")[0]!);
  if (annotation.startsWith("TIME")) {
    const own = logical?.type === "TIME" || logical?.type === "TIMESTAMP" ? logical : undefined;
    const places = PLACES[own?.unit ?? (annotation.split("_")[1] as keyof typeof PLACES)];
    const zone = own?.isAdjustedToUTC === false ? "" : "Z";
    return timeJson(whole, places, (time) => (annotation.startsWith("TIMESTAMP") ? time + zone : time.split("T")[1]!));
  }
  const isUnsigned = logical?.type === "INTEGER" ? !logical.isSigned : annotation.startsWith("UINT");
  return String(isUnsigned ? BigInt.asUintN(type === "INT64" ? 64 : 32, whole) : whole);
}

function bytesJson(annotation: string, bytes: Buffer): string {
  if (annotation === "FLOAT16") return floatJson(parseFloat16(bytes)!);
  if (annotation === "UUID") return JSON.stringify(DEFAULT_PARSERS.uuidFromBytes(bytes));
  const text = bytes.toString(isUtf8(bytes) ? "utf8" : "base64");
  const isJson = annotation === "JSON" && tryParseJson(text) !== undefined;
  return isJson ? text.trim().replace(/[\n\r]\s*/g, "") : JSON.stringify(text);
}

/** A whole number keeps its point, so that its column is still read as one of floats. JSON has no NaN or infinity. */
export function floatJson(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "null" : `"${value}"`;
  return Object.is(value, -0) ? "-0.0" : String(value).replace(/^-?\d+$/, "$&.0");
}

/** Bytes are big-endian two's complement. */
function integerOf(value: unknown): bigint {
  if (!(value instanceof Uint8Array)) return BigInt(value as number | bigint);
  return BigInt.asIntN(8 * value.length, BigInt(`0x0${Buffer.from(value).toString("hex")}`));
}

function decimalText(unscaled: bigint, scale: number): string {
  // Arrow's widest decimal has 76 digits.
  if (scale <= 0 || scale > 76) return scale === 0 ? String(unscaled) : `${unscaled}e${-scale}`;
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** ISO 8601, for `ticks` of 10^-places seconds since 1970. A time that no calendar has stays a number. */
function timeJson(ticks: bigint, places: number, part: (time: string) => string): string {
  const perSecond = 10n ** BigInt(places);
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const time = new Date(Number((ticks - fraction) / perSecond) * 1000).toJSON() as string | null;
  return time ? `"${part(time.replace("000Z", String(fraction).padStart(places, "0")))}"` : String(ticks);
}
