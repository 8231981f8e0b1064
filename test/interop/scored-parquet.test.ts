import { join } from "node:path";
import { expect, test } from "vitest";
import { linesOf, scored } from "../scoring/support.js";
import { dataFolder } from "../support/data-files.js";
import { python } from "../support/python.js";

async function fromPyarrow(times = "int64") {
  const data = join(dataFolder(), "rows.parquet");
  await python("scored_parquet.py", "write", data, times);
  return data;
}

test("pyarrow's columns keep their types and values, and every digit in JSON", async () => {
  const data = await fromPyarrow();
  const { columns, same, shape } = await python("scored_parquet.py", "read", (await scored(data, {}, "a.parquet")).out);
  expect([columns, shape]).toEqual([
    [...same, "score"],
    [3, 20],
  ]);

  const [first, second] = (await scored(data)).text.split("\n");
  expect(first).toContain(
    '"id":9223372036854775807,"unsigned":18446744073709551615,"small":4294967295,"price":-12345678901234567890.05,' +
      '"at":"2023-11-14T22:13:20.123456789Z","local":"2023-11-14T22:13:20.000005","day":"2026-02-28",' +
      '"time":"01:02:03.000004","real":1.0,"blob":"/wA=","flag":true,"nothing":null,"a.b":1,' +
      '"points":[{"x":1,"tags":["a",null]},null,{"x":2,"tags":[]}],"grid":[[1],[],null],' +
      '"point":{"x":1,"tags":null},"counts":{"2":"b","1":null},"score":',
  );
  const before1970 = { price: 0.01, at: "1969-12-31T23:59:59.999999999Z", day: "1969-12-31", real: "Infinity" };
  expect(JSON.parse(second)).toMatchObject(before1970);
});

test("two columns of one name, as a join leaves them, are both kept", async () => {
  const data = join(dataFolder(), "rows.parquet");
  await python("scored_parquet.py", "twice", data);
  expect(linesOf((await scored(data)).out)).toMatchObject([{ id: 1, id_2: ["b"] }]);
});

test("Spark's INT96 times keep their nanoseconds, as text", async () => {
  const { out } = await scored(await fromPyarrow("int96"));
  expect(linesOf(out)[0].at).toBe("2023-11-14T22:13:20.123456789");
});

test("a log's messages are lists of structs to pyarrow", async () => {
  const log = "test/fixtures/cases/feedback-log.jsonl";
  const { out } = await scored(log, {}, "a.parquet");
  const { rows } = await python("scored_parquet.py", "read", out, "id", "messages", "score");
  const scores = linesOf((await scored(log)).out);
  expect(rows).toMatchObject(scores.map(({ id, messages, score }) => ({ id, messages, score })));
});
