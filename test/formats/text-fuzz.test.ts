import { Readable } from "node:stream";
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { InputError } from "../../src/base/errors.js";
import { range } from "../../src/base/numbers.js";
import { isObject } from "../../src/formats/files.js";
import { openJsonMembers } from "../../src/formats/json-members.js";
import { readJsonArray, readJsonLines } from "../../src/formats/rows/json.js";
import { parseListLiteral } from "../../src/formats/rows/list-literal.js";
import { readRows } from "../../src/formats/rows/read.js";
import { readTable } from "../../src/formats/rows/table.js";
import { textOf, withSignature } from "../../src/formats/text-file.js";
import { dataFile } from "../support/data-files.js";
import { forSeeds, fuzz, mutated, pick } from "../support/fuzz.js";

const UNITS = [..."ab1 ,;|\t\"'\\\n[]{}:é長😀"];
const NAMES = ["prompt", "response", "score"];

const upTo = (most, random, make) => range(random.below(most + 1)).map(make);
const text = (random) => upTo(8, random, () => pick(UNITS, random)).join("");
const record = (random, depth = 2) => Object.fromEntries(upTo(3, random, () => [text(random), value(random, depth)]));
function value(random, depth) {
  const leaves = [() => text(random), () => random.below(2000) / 8 - 99, () => pick([true, false, null], random)];
  const containers = [() => upTo(3, random, () => value(random, depth - 1)), () => record(random, depth - 1)];
  return pick(depth > 0 ? [...leaves, ...containers] : leaves, random)();
}

/** One case in four is left whole. */
function damaged(written, random) {
  const characters = [...written];
  for (let edits = random.below(4); edits > 0; edits--) {
    characters.splice(random.below(characters.length), random.below(2), ...upTo(1, random, () => pick(UNITS, random)));
  }
  return characters.join("");
}

/** Through the decoder in chunks of a few bytes, as from a slow pipe, so that every boundary is met. */
async function trickled(content, random) {
  const [bytes, chunks] = [Buffer.from(content), []];
  for (let start = 0; start < bytes.length;) chunks.push(bytes.subarray(start, (start += 1 + random.below(24))));
  return textOf(await withSignature(Readable.from(chunks)), "file", {});
}

/** A row that cannot be read carries its error, so that a caller may set it aside. */
function fieldsOf({ entries, fault }) {
  if (fault) throw fault;
  return Object.fromEntries(entries);
}

async function all(items, convert = fieldsOf) {
  const found = [];
  for await (const item of items) found.push(convert(item));
  return found;
}

function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** Undefined stands for a refusal. */
const outcome = (reading) =>
  reading.catch((error) => (error instanceof InputError ? undefined : Promise.reject(error)));
const ifRecords = (list) => (Array.isArray(list) && list.every(isObject) ? list : undefined);

test("an array is split as JSON.parse reads it, or refused as it refuses it", () =>
  forSeeds(600, async (random) => {
    const json = damaged(
      JSON.stringify(
        upTo(3, random, () => record(random)),
        null,
        random.below(2),
      ),
      random,
    );
    // A comma after the last element is forgiven.
    const expected = ifRecords(parsed(json.replace(/(?<=\}\s*),\s*\]\s*$/, "]")));
    expect(await outcome(all(readJsonArray(await trickled(json, random), "file"))), json).toEqual(expected);
  }));

test("lines are split as JSON.parse reads them, whatever ends them", () =>
  forSeeds(300, async (random) => {
    const lines = damaged(upTo(3, random, () => JSON.stringify(record(random))).join("\n"), random).split("\n");
    const written = lines.join(pick(["\n", "\r\n", "\r"], random));
    const expected = ifRecords(lines.filter((line) => line.trim() !== "").map(parsed));
    expect(await outcome(all(readJsonLines(await trickled(written, random), "file"))), written).toEqual(expected);
  }));

test("an object's members are what JSON.parse gives, or refused as it refuses them", async () => {
  const file = dataFile("a.json", "");
  await forSeeds(300, async (random) => {
    const json = damaged(JSON.stringify(record(random), null, random.below(2)), random);
    writeFileSync(file, json);
    const read = async () => {
      const object = await openJsonMembers(file, {}, pick([0, 2 ** 20], random));
      return Object.fromEntries(await all(object.values(object.members), ([{ key }, value]) => [key, value]));
    };
    const found = await read().catch((error) => error);
    if (found instanceof InputError && found.message.includes("occurs twice")) return;
    expect(found instanceof InputError ? undefined : found, json).toEqual(ifRecords([parsed(json)])?.[0]);
  });
});

/** As Python's repr, or as NumPy prints an array if `comma` is white space. */
function printed(value, comma) {
  if (Array.isArray(value)) return `[${value.map((item) => printed(item, comma)).join(comma)}]`;
  if (isObject(value))
    return `{${Object.entries(value)
      .map((pair) => pair.map((part) => printed(part, comma)).join(": "))
      .join(", ")}}`;
  if (typeof value !== "string") return { true: "True", false: "False", null: "None" }[value] ?? String(value);
  const quote = value.includes("'") && !value.includes('"') ? '"' : "'";
  const escaped = value.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\t", "\\t");
  return quote + escaped.replaceAll(quote, `\\${quote}`) + quote;
}

test("a printed list gives the list, and a damaged one gives nothing or a value that prints and reads back", () =>
  forSeeds(1500, (random) => {
    const list = upTo(4, random, () => value(random, 2));
    const cell = pick([JSON.stringify(list), printed(list, ", "), printed(list, "\n ")], random);
    expect(parseListLiteral(cell), cell).toEqual(list);
    const broken = damaged(cell, random);
    const found = parseListLiteral(broken);
    if (parsed(broken) !== undefined) expect(found, broken).toEqual(parsed(broken));
    else if (found !== undefined)
      expect(JSON.stringify(parseListLiteral(printed(found, ", "))), broken).toBe(JSON.stringify(found));
  }));

function randomTable(random) {
  const delimiter = pick([",", ";", "\t", "|"], random);
  const header = [...NAMES.slice(0, 1 + random.below(3)), ...upTo(2, random, (index) => `extra${index}`)];
  if (random.below(2)) header.reverse();
  const rows = range(1 + random.below(5)).map(() =>
    header.map((_, column) => (column ? text(random) : `${text(random)}?`)),
  );
  const quotesAll = random.below(4) === 0;
  const quoted = (cell) =>
    quotesAll || /["\n]/.test(cell) || cell.includes(delimiter) ? `"${cell.replaceAll('"', '""')}"` : cell;
  const empty = delimiter.repeat(header.length - 1);
  const titles = upTo(2, random, () =>
    pick(["Export", `Export${empty}`, "", empty, "# 2024-05-01 10:00", `sep=${delimiter}`], random),
  );
  const lines = [header, ...rows].flatMap((row) => [
    row.map(quoted).join(delimiter),
    ...(random.below(6) ? [] : [empty]),
  ]);
  const written = `${[...titles, ...lines].join("\n")}${pick(["", "\n"], random)}`;
  return {
    written: written.replaceAll("\n", pick(["\n", "\r\n", "\r"], random)),
    rows: rows.map((row) => Object.fromEntries(row.map((cell, column) => [header[column], cell]))),
  };
}

const encoded = (written, random) =>
  pick(
    [() => Buffer.from(written), () => Buffer.from(`\uFEFF${written}`, "utf16le"), () => gzipSync(`\uFEFF${written}`)],
    random,
  )();

test("a table reads as it was written, whatever its delimiter, title and encoding", () =>
  forSeeds(600, async (random) => {
    const { written, rows } = randomTable(random);
    const read = readTable(
      await trickled(encoded(written, random), random),
      "file",
      (name) => NAMES.includes(name),
      {},
    );
    expect(await all(read).catch(String), JSON.stringify(written)).toEqual(rows);
  }));

test("a damaged table is read or refused, with names to go by or without", async () => {
  const file = dataFile("a", "");
  await fuzz(400, async (random) => {
    const bytes = encoded(damaged(randomTable(random).written, random), random);
    writeFileSync(file, random.below(2) ? bytes : mutated(bytes, random, 3));
    await all(readRows(file, { expected: pick([NAMES, undefined], random) }), (row) => row);
  });
});
