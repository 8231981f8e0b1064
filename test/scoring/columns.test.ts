import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { parquetMetadata, parquetReadObjects } from "hyparquet";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { score } from "../../src/commands/reward/score.js";
import { loadFeedback, loadResponses } from "../../src/data/load.js";
import { cellsOf } from "../../src/formats/row-output/cells.js";
import { encodeRows } from "../../src/formats/row-output/write.js";
import { readRows } from "../../src/formats/rows/read.js";
import { all } from "../latent/files-samples.js";
import { dataFile } from "../support/data-files.js";
import { linesOf, MODEL, scored } from "./support.js";

const LOG = "test/fixtures/cases/feedback-log.jsonl";
const bufferOf = (file) => new Uint8Array(readFileSync(file)).buffer;

test("JSON keeps every digit, key and null as it was written", async () => {
  const own = String.raw`"id":12345678901234567890123,"7":1.0,"prompt":"Q","response":"\u00e9","meta":{"b":[1e400, null],"2":0.10},"Empty":null`;
  for (const text of [`{${own}}\n`, `[\n {\n  ${own.replace("[1e400, ", "[\n   1e400, ")}\n }\n]`]) {
    const data = dataFile("rows.json", text);
    const { scores } = await score({ data, model: MODEL });
    expect((await scored(data)).text).toBe(`{${own},"score":${scores[0]}}\n`);
  }
});

test.each(["jsonl", "csv", "parquet"])(
  "a log scored into %s reads back as the same rows, and trains",
  async (format) => {
    const { out } = await scored(LOG, {}, `out.${format}`);
    expect(await loadResponses(out)).toEqual(await loadResponses(LOG));
    const { scores } = await score({ data: LOG, model: MODEL });
    const rows = await all(readRows(out));
    expect(rows.map(({ fields }) => [fields.id, Number(fields.score)])).toEqual(
      linesOf(LOG).map(({ id }, row) => [id, scores[row]]),
    );
    expect((await loadFeedback(out)).counts.rowsByKind.scored).toBe(90);
  },
);

test("the input's own score and probability stay, under other names", async () => {
  const { out, said } = await scored([{ Score: 5, prompt: "Q", response: "A", input_Score: 4, probability: 0.5 }]);
  expect(Object.entries(linesOf(out)[0])).toEqual([
    ["input_Score_2", 5],
    ["prompt", "Q"],
    ["response", "A"],
    ["input_Score", 4],
    ["input_probability", 0.5],
    ["score", expect.any(Number)],
  ]);
  expect(said).toContain(`The input's column "Score" is kept as "input_Score_2".`);
});

test("a table keeps its unnamed and repeated columns, and its text stays text", async () => {
  const messages = '"[{""role"": ""user"", ""content"": ""Q""}]"';
  const data = dataFile("rows.csv", `,zip,prompt,note,note,response\n0,007,${messages},a,,[1]\n`);
  expect(linesOf((await scored(data)).out)).toEqual([
    {
      ...{ "": "0", zip: "007", prompt: [{ role: "user", content: "Q" }], note: "a", note_2: "", response: "[1]" },
      score: expect.any(Number),
    },
  ]);
  const { text } = await scored(data, {}, "out.csv");
  expect(text).toContain(`,zip,prompt,note,note_2,response,score\n0,007,${messages},a,,[1],`);
});

test("a column that only a later row has comes before the score", async () => {
  const rows = [
    { prompt: "Q", response: "A" },
    { prompt: "Q", response: "B", late: { a: [1] } },
  ];
  const cells = parse((await scored(rows, {}, "out.csv")).text).map((row) => row.slice(0, 3));
  expect(cells).toEqual([
    ["prompt", "response", "late"],
    ["Q", "A", ""],
    ["Q", "B", '{"a":[1]}'],
  ]);
});

test("no cell of a CSV file is a formula, and training reads the text without its guards", async () => {
  const texts = ["=1+1", "+cmd", "- a list", "@SUM(A1)", "\t=1", " =1", "＝1", "'=1", "'plain", "-5"];
  const rows = texts.map((response) => ({ prompt: "Q", response, "=name": -2.5 }));
  const { out, text } = await scored(rows, {}, "out.csv");
  const [header, ...cells] = parse(text);
  expect(header).toEqual(["prompt", "response", "'=name", "score"]);
  expect(cells.map((row) => row[1])).toEqual([...texts.slice(0, 8).map((own) => `'${own}`), "'plain", "-5"]);
  expect(cells[0][2]).toBe("-2.5");
  expect((await loadResponses(out)).map(({ response }) => response)).toEqual(texts);
});

test("the guards come off whatever the columns are called", async () => {
  const row = { "The question": "Q", "The reply": "- a list", 'a,b,"c"\nd': 1 };
  const { out } = await scored([row], { column: ["prompt=The question", "response=The reply"] }, "out.csv");
  const columns = { prompt: "The question", response: "The reply" };
  expect(await loadResponses(out, { columns })).toEqual([{ prompt: "Q", response: "- a list" }]);
});

test.each([
  "prompt,response,score",
  '"prompt","response","score"',
  'prompt,response,"my note"',
  'prompt,response,"score"',
  'prompt,"response","label"',
  '"prompt",response,"my, note"',
])("under the header %s, an apostrophe is text", async (header) => {
  const [{ response }] = await loadResponses(dataFile("a.csv", `${header}\nQ,'-' is a hyphen,1\n`));
  expect(response).toBe("'-' is a hyphen");
});

async function written(rows, format) {
  const table = {
    columns: [],
    async *rows() {
      for (const row of rows) yield cellsOf({ json: typeof row === "string" ? row : JSON.stringify(row) });
    },
  };
  return dataFile(`a.${format}`, Buffer.concat(await all(encodeRows(table, format))));
}

test("any text comes back from CSV", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1 ,;|\t\"'=-@\né"), maxLength: 8 });
  const property = fc.asyncProperty(fc.array(text, { minLength: 1, maxLength: 4 }), async (texts) => {
    const rows = texts.map((response) => ({ prompt: "Q", response }));
    expect(
      await loadResponses(
        await written(
          rows.map((row) => ({ ...row, score: 1 })),
          "csv",
        ),
      ),
    ).toEqual(rows);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("any JSON value comes back from Parquet", async () => {
  const values = fc.array(fc.jsonValue({ maxDepth: 3 }), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(values, async (given) => {
    const rows = JSON.parse(JSON.stringify(given.map((value) => ({ prompt: "Q", response: "A", value }))));
    const { out } = await scored(
      await written(
        rows.map((row) => ({ ...row, score: 1 })),
        "parquet",
      ),
      { model: undefined, minScore: 0 },
    );
    expect(linesOf(out).map(({ value }) => value)).toEqual(rows.map(({ value }) => value));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a Parquet column gets a type that holds all of its values, or else is JSON", async () => {
  const file = await written(
    [
      '{"int":9007199254740993,"uint":18446744073709551615,"real":1,"huge":100000000000000000000001,"mixed":1}',
      '{"int":-1,"uint":0,"real":0.5,"huge":1,"mixed":"a"}',
    ],
    "parquet",
  );
  const types = parquetMetadata(bufferOf(file)).schema.map((element) => element.converted_type ?? element.type);
  expect(types.slice(1)).toEqual(["INT64", "UINT_64", "DOUBLE", "JSON", "JSON"]);
  const [{ int, uint, real }] = await parquetReadObjects({ file: bufferOf(file) });
  expect([int, uint, real]).toEqual([9007199254740993n, 18446744073709551615n, 1]);
  expect((await all(readRows(file)))[0].fields.huge).toBe(100000000000000000000001n);
});

test("a row group of many pages is read across their ends", async () => {
  const data = Array.from({ length: 3000 }, (_, row) => (row % 7 ? [`a${row}`, `b${row}`].slice(row % 3) : null));
  const schema = [
    { name: "root", num_children: 2 },
    { name: "id", type: "INT32", repetition_type: "REQUIRED" },
    { name: "tags", converted_type: "LIST", repetition_type: "OPTIONAL", num_children: 1 },
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
    { name: "element", type: "BYTE_ARRAY", converted_type: "UTF8", repetition_type: "OPTIONAL" },
  ];
  const columnData = [
    { name: "id", data: data.map((_, row) => row) },
    { name: "tags", data },
  ];
  const bytes = parquetWriteBuffer({ columnData, schema, rowGroupSize: 3000, pageSize: 500 });
  const rows = await all(readRows(dataFile("a.parquet", Buffer.from(bytes))));
  expect(rows.map(({ fields }) => [fields.id, fields.tags ?? null])).toEqual(data.map((tags, row) => [row, tags]));
});
