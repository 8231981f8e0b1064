import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import iconv from "iconv-lite";
import { expect, onTestFinished, test, vi } from "vitest";
import { numberField } from "../../src/formats/rows/fields.js";
import { parseListLiteral } from "../../src/formats/rows/list-literal.js";
import { readRows } from "../../src/formats/rows/read.js";
import { dataFile, dataFolder, jsonLines, refusal } from "../support/data-files.js";
import { MockHub } from "../support/mock-hub.js";

const expected = ["prompt", "response", "score", "teacher_response", "User"];

async function collect(source, options = {}) {
  const [rows, warnings] = [[], []];
  const onProgress = (event) => event.kind === "warning" && warnings.push(event.message);
  for await (const row of readRows(source, { expected, onProgress, ...options })) rows.push(row);
  return { rows, warnings, fields: rows.map((row) => row.fields), lines: rows.map((row) => row.at.line) };
}
const read = (name, content, options = {}) => collect(dataFile(name, content), options);

const ROWS = [
  { prompt: "Café?", response: 'Yes, "two"\nlines' },
  { prompt: "Tea; hot", response: "No" },
];
const CSV = 'prompt,response\nCafé?,"Yes, ""two""\nlines"\nTea; hot,No\n';
const JSONL = jsonLines(ROWS);
const utf16 = (text) => Buffer.from(text, "utf16le");
const parquet = (columns, options = {}) =>
  Buffer.from(
    parquetWriteBuffer({ columnData: Object.entries(columns).map(([name, data]) => ({ name, data })), ...options }),
  );

test.each([
  ["JSON Lines", "a.jsonl", JSONL],
  ["JSON Lines with no last line feed", "a.jsonl", JSONL.trimEnd()],
  ["JSON Lines with CRLF and blank lines", "a.jsonl", `\n${JSONL.replaceAll("\n", "\r\n \r\n")}`],
  ["joined files with byte-order marks", "a.jsonl", ROWS.map((row) => `\uFEFF${jsonLines([row])}`).join("")],
  ["JSON Lines named .json", "a.json", JSONL],
  ["an indented array", "a.json", `\uFEFF\n ${JSON.stringify(ROWS, null, 2)}\n`],
  ["an array with no extension", "a", JSON.stringify(ROWS)],
  ["gzip", "a.jsonl.gz", gzipSync(JSONL)],
  ["gzip of a table", "a.csv.gz", gzipSync(CSV)],
  ["UTF-16 with a mark", "a.jsonl", utf16(`\uFEFF${JSONL}`)],
  ["big-endian UTF-16 with no mark", "a.csv", utf16(CSV).swap16()],
  ["Parquet", "a", parquet({ prompt: ROWS.map((r) => r.prompt), response: ROWS.map((r) => r.response) })],
  ["CSV", "a.csv", CSV],
  ["CSV from Excel", "a.csv", `\uFEFF${CSV.replaceAll("\n", "\r\n")}`],
  ["CSV with CR line ends", "a.csv", CSV.replaceAll("\n", "\r")],
  ["TSV", "a.txt", 'prompt\tresponse\nCafé?\t"Yes, ""two""\nlines"\nTea; hot\tNo'],
  ["semicolons", "a.csv", 'sep=;\nprompt;response\nCafé?;"Yes, ""two""\nlines"\n"Tea; hot";No\n'],
  ["a title and empty rows", "a.csv", `"Prompt, reviewed\n,\n\n${CSV},\n\n`],
  ["a header in another style", "a.csv", CSV.replace("prompt,response", " PROMPT ,Response,")],
  ["a repeated header", "a.csv", CSV.replace("Tea", "prompt,response\nTea")],
  ["spaces after commas", "a.csv", 'prompt, response\nCafé?, "Yes, ""two""\nlines"\nTea; hot, No\n'],
])("%s gives the same rows", async (_, name, content) => {
  expect(await read(name, content)).toMatchObject({ fields: ROWS, warnings: [] });
});

test("with no expected names, the header is found by the table's shape", async () => {
  const { fields } = await read("a.csv", "My export\nGold;Given\n1,5;a\n2;b, c\n", { expected: undefined });
  expect(fields).toEqual([
    { gold: "1,5", given: "a" },
    { gold: "2", given: "b, c" },
  ]);
});

test("rows carry the line on which they start, or their row number", async () => {
  expect((await read("a.jsonl", `\n${JSONL.replace("\n", "\n\n")}`)).lines).toEqual([2, 4]);
  expect((await read("a.csv", `Title\n\n${CSV}\nx,y`)).lines).toEqual([4, 6, 8]);
  const { rows } = await read("a.parquet", parquet({ score: [1n, null, 3n] }, { rowGroupSize: 2 }));
  expect(rows.map(({ at, fields }) => [at.row, fields])).toEqual([
    [1, { score: 1 }],
    [2, {}],
    [3, { score: 3 }],
  ]);
});

test("any text survives every text format", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."ab ,;\t\"'\\\n[]{}é😀\u2028"), maxLength: 12 });
  const quote = (cell) => (/[",\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const rowsOfText = fc.array(fc.record({ prompt: text.map((t) => `${t}?`), response: text }), { maxLength: 5 });
  const property = fc.asyncProperty(rowsOfText, async (rows) => {
    const csv = ["prompt,response", ...rows.map((row) => `${quote(row.prompt)},${quote(row.response)}`)].join("\n");
    for (const content of [csv, jsonLines(rows), JSON.stringify(rows, null, 1)]) {
      expect((await read("a", content)).fields).toEqual(rows);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("rows longer than a read buffer stay whole", async () => {
  const rows = ["é😀,\\", '"\\,', "長"].map((unit) => ({ prompt: unit.repeat(50_000), response: "x" }));
  const csv = `prompt,response\n${rows.map((row) => `"${row.prompt.replaceAll('"', '""')}",x\n`).join("")}`;
  for (const content of [jsonLines(rows), JSON.stringify(rows), csv, utf16(csv)]) {
    expect((await read("a", content)).fields).toEqual(rows);
  }
});

test("Windows-1252 is read with one warning, even when its first accent comes late", async () => {
  const content = Buffer.from(`prompt,response\n${"a,b\n".repeat(30_000)}caf\xe9,\x93\x805\x94\n`, "latin1");
  const { fields, warnings } = await read("a.csv", content);
  expect(fields.at(-1)).toEqual({ prompt: "café", response: "“€5”" });
  expect(warnings).toEqual([expect.stringMatching(/Windows-1252, line 30002 .*café/)]);
});

test.each([
  ["gbk", "GB18030", "什么是奖励模型？", "它给回答打分。"],
  ["gbk", "GB18030", "你好", "世界"],
  ["gbk", "GB18030", "是", "否"],
  ["gbk", "GB18030", `${"Say it in plain words. ".repeat(9)}What is 人工智能?`, "AI"],
  ["windows-1252", "Windows-1252", "déjà vu", "crème brûlée"],
  ["big5", "Big5", "什麼是獎勵模型？", "它給回答打分。"],
  ["shift_jis", "CP932", "日本の首都はどこですか。", "東京です。表を見てください。"],
  ["cp949", "CP949", "안녕하세요", "반갑습니다"],
  ["windows-1251", "Windows-1251", "Привет", "x"],
  ["windows-1252", "Windows-1252", "¿Qué tal?", "Größe: 5 €"],
])("a table in %s is read as %s, however late its first such row comes", async (encoding, name, prompt, response) => {
  for (const before of [0, 900, 30_000]) {
    const csv = `prompt,response\r\n${"a,b\r\n".repeat(before)}${prompt},${response}\r\n`;
    const { fields, warnings } = await read("a.csv", iconv.encode(csv, encoding));
    expect(fields.slice(before)).toEqual([{ prompt, response }]);
    expect(warnings).toEqual([expect.stringContaining(`Read as ${name}, line ${before + 2} `)]);
  }
});

test("a GBK table may open with the letters that open a bitmap", async () => {
  const { fields } = await read("a.csv", iconv.encode("BMI,prompt,response\n21,体重正常吗,正常\n", "gbk"));
  expect(fields).toMatchObject([{ prompt: "体重正常吗" }]);
});

test("quotes inside an unquoted cell are text, and a short row earns a warning", async () => {
  const { fields, warnings } = await read("a.tsv", 'prompt\tresponse\tscore\nA 5" disk\t"Hi" she said\n');
  expect(fields).toEqual([{ prompt: 'A 5" disk', response: '"Hi" she said' }]);
  expect(warnings).toEqual([expect.stringMatching(/line 2: this row has 2 cells/)]);
});

const bytes = (text) => Buffer.from(text, "latin1");
test.each([
  ["a broken line", "a.jsonl", `${JSONL}\n{"prompt": }`, /a\.jsonl, line 4: not valid JSON/],
  ["a line that is no object", "a.jsonl", `${JSONL}7`, /line 3: a row must be a JSON object/],
  ["a broken element", "a.json", '[{"a": 1}, {"a": NaN}]', /row 2: not valid JSON/],
  ["a cut array", "a.json", '[{"a": 1}, {"a": 2}', /row 2: .*ends before/],
  ["two arrays", "a.json", '[{"a": 1}]\n[{"a": 2}]', /more text follows/],
  ["an unquoted comma", "a.csv", `${CSV}a,b,c\n`, /line 5: this row has 3 cells and the header names 2/],
  ["an unclosed quote", "a.csv", `${CSV}a,"b\nc,d\n`, /line 5: a cell opens with a double quote/],
  ["a quote that swallows a row", "a.tsv", 'prompt\tresponse\na\t"Hi\nb\tA 5" disk\n', /line 2: a cell opens/],
  ["two columns of one name", "a.csv", "prompt,response,response\na,b,c", /line 2: .*both name the field "response"/],
  ["mixed encodings", "a.csv", Buffer.concat([Buffer.from(CSV), bytes("caf\xe9,x\n")]), /line 5: .*partly UTF-8/],
  [
    "late mixed encodings",
    "a.csv",
    bytes(`prompt,response\n\xc3\xa9,b\n${"a,b\n".repeat(3e4)}\xe9,b`),
    /line 30003: .*partly UTF-8/,
  ],
  [
    "UTF-8 after Windows-1252",
    "a.csv",
    bytes(`prompt,response\ncaf\xe9,b\n${"a,b\n".repeat(6e4)}\xc3\xa9,b`),
    /line 60003: the encoding is unclear/,
  ],
  [
    "Chinese UTF-8 cut short",
    "a.csv",
    Buffer.from("prompt,response\n什么是奖励模型,打分").subarray(0, -1),
    /line 2: .*partly UTF-8/,
  ],
  [
    "an early zero byte",
    "a.csv",
    'prompt,response\nCafé\0 ou thé ?,"Un café, s’il vous plaît"\nOui,Non\n',
    /line 2: this is not text/,
  ],
  ["a zero byte", "a.csv", `${CSV}${"a,b\n".repeat(20)}a\0,b\n`, /line 25: this is not text/],
  ["cut UTF-16", "a.csv", utf16(`\uFEFF${CSV}`).subarray(0, -1), /UTF-16 text is damaged/],
  ["a workbook", "a.csv", "PK\x03\x04\0\0", /Excel workbook/],
  ["a Git LFS pointer", "a.parquet", "version https://git-lfs.github.com/spec/v1\n", /git lfs pull/],
  ["cut gzip", "a.jsonl.gz", gzipSync(JSONL).subarray(0, -12), /damaged gzip/],
  ["cut Parquet", "a.parquet", parquet({ score: [1, 2] }).subarray(0, -9), /cannot read this Parquet/],
])("%s is refused with its cause", async (_, name, content, message) => {
  expect(await refusal(read(name, content))).toMatch(message);
});

test("a missing file and a folder are told apart", async () => {
  expect(await refusal(collect(`${dataFolder()}/pairs.jsonl`))).toMatch(/pairs\.jsonl: no such file/);
  expect(await refusal(collect(dataFolder()))).toMatch(/this is a folder/);
});

test("an aborted read stops", async () => {
  await expect(read("a.jsonl", JSONL, { signal: AbortSignal.abort() })).rejects.toMatchObject({ name: "AbortError" });
});

test("names match in any style, an exact name wins, and `user` is not `User`", async () => {
  const row = { teacherResponse: "a", Score: 1, score: 2, _prompt: "b", user: "c", ID: 3, response: null };
  const { fields } = await read("a.jsonl", jsonLines([row]));
  expect(fields).toEqual([{ teacher_response: "a", score: 2, _prompt: "b", user: "c", id: 3 }]);
});

test("columns rename fields, and a column that names nothing is refused", async () => {
  const csv = "Title\nAsked,Answered,prompt\nq,a,old\n";
  const { fields } = await read("a.csv", csv, { columns: { prompt: "asked", response: "Answered" } });
  expect(fields).toEqual([{ prompt: "q", response: "a" }]);
  expect(await refusal(read("a.csv", CSV, { columns: { score: "stars" } }))).toMatch(/no row has a field "stars"/);
  expect(await refusal(read("a.csv", CSV, { columns: { stars: "score" } }))).toMatch(
    /no field is called "stars"[^]*--column score=stars/,
  );
  expect(await refusal(read("a.csv", CSV, { columns: { stars: "points" } }))).toMatch(/FIELD is one of: .*score/);
});

async function numbers(delimiter, cells) {
  const { rows } = await read(
    "a.csv",
    `prompt${delimiter}score\n${cells.map((c) => `q${delimiter}"${c}"\n`).join("")}`,
  );
  return rows.map((row) => numberField(row, "score"));
}

test("cells are read as numbers in either country's style", async () => {
  expect(await numbers(";", ["0,5", "1,250", "1.234,5", "1 000", "−2", "1,5E-1"])).toEqual([
    0.5, 1.25, 1234.5, 1e3, -2, 0.15,
  ]);
  expect(await numbers(",", [" 1.250 ", "1,234.5", "1,000,000", "+.5"])).toEqual([1.25, 1234.5, 1e6, 0.5]);
});

test.each([
  [",", ["1,250"], /line 2: .*1,250 could be a fraction/],
  [";", ["0,5", "1.250"], /line 3: .*1\.250 could be a fraction/],
  [";", ["1.250", "0,5"], /line 3: .*1\.250 could be a fraction/],
  ...["0x10", "1e999", "N/A", "50%", "1,2,3"].map((cell) => [",", [cell], /"score" must be a finite number/]),
])("with %s between cells, %j is refused", async (delimiter, cells, message) => {
  expect(await refusal(numbers(delimiter, cells))).toMatch(message);
});

test("a list in a cell may be JSON, or as Python and NumPy print it", () => {
  expect(parseListLiteral('["a", 1]')).toEqual(["a", 1]);
  expect(parseListLiteral(String.raw`['a\n\xa0\\', "it's", None, True]`)).toEqual(["a\n\u00a0\\", "it's", null, true]);
  expect(parseListLiteral("[{'role': 'user'}\n {'role': 'tool'}]")).toEqual([{ role: "user" }, { role: "tool" }]);
  expect(parseListLiteral("[ 1.  -2.5e-01]")).toEqual([1, -0.25]);
  expect(parseListLiteral("[open('x')]")).toBeUndefined();
});

test("a hub data set is read shard by shard, from the split asked for", async () => {
  const hub = await MockHub.start();
  onTestFinished(() => hub[Symbol.asyncDispose]());
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(hub.environment(dataFolder()))) vi.stubEnv(name, value);
  hub.addDataset("org/feedback", {
    "data/train-00000-of-00002.parquet": parquet({ prompt: ["a"] }),
    "data/train-00001-of-00002.parquet": parquet({ prompt: ["b"] }),
    "data/test-00000-of-00001.parquet": parquet({ prompt: ["c"] }),
  });
  expect((await collect("org/feedback")).fields).toEqual([{ prompt: "a" }, { prompt: "b" }]);
  expect((await collect("org/feedback", { defaultSplit: "test" })).fields).toEqual([{ prompt: "c" }]);
});
