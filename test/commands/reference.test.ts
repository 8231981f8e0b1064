import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { commandReference, exportedNames, publicFields, publicSurface } from "../../scripts/reference.js";
import { resultsChart } from "../../scripts/results-chart.js";
import * as library from "../../src/index.js";

const REMEDY = "If the change is meant, run `npm run reference`";

test("the public exports and flags are those on record", async () => {
  expect(exportedNames().values).toEqual(Object.keys(library).sort());
  await expect(await publicSurface(), REMEDY).toMatchFileSnapshot("public-surface.txt");
});

test("the fields of the public types and the keys of --json are those on record", async () => {
  await expect(publicFields(), REMEDY).toMatchFileSnapshot("public-fields.txt");
});

test("the command reference agrees with the option schemas", async () => {
  await expect(await commandReference(), REMEDY).toMatchFileSnapshot("../../docs/commands.md");
});

test("the chart of results agrees with their table", async () => {
  const chart = resultsChart(readFileSync("docs/results.md", "utf8"));
  await expect(chart, REMEDY).toMatchFileSnapshot("../../docs/images/results.svg");
});
