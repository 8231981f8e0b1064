import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { evalReward } from "../../src/commands/reward/eval.js";
import { launchBrowser } from "../support/browser.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";

let browser;
beforeAll(async () => void (browser = await launchBrowser()));
afterAll(() => browser?.close());

const MARKUP = `"><script>document.title = "ran"</script><img src=x>`;
const LONG = `-9 ${MARKUP} 请注意 ${"x".repeat(3000)} the end`;
const CATEGORIES = ["shipping", "退款", MARKUP];
const CALL = {
  role: "assistant",
  content: "",
  tool_calls: [{ type: "function", function: { name: "track", arguments: "{}" } }],
};

// Each response starts with its score. Eight of the first twelve have the wrong sign, and the last two rows move the cut by two.
const rows = [
  ...range(60).map((i) => ({
    prompt: `Question ${i}`,
    response: `${(i % 2 ? 1 : -1) * (i % 3 === 0 || i > 11 ? 1 : -1) * (1 + i / 60)}`,
    label: i % 2,
    category: CATEGORIES[i % 3],
  })),
  { prompt: "Long", response: LONG, label: 1, category: "退款" },
  { prompt: "Call", response: [CALL], label: 1, category: "退款" },
];
const scorer = ({ response }) => (typeof response === "string" ? parseFloat(response) : -5);

async function open(options = {}, scorers = [scorer]) {
  const html = join(dataFolder(), "evaluation.html");
  const result = await evalReward({
    scorer: scorers,
    data: dataFile("log.jsonl", jsonLines(rows)),
    by: "category",
    html,
  });
  const page = await browser.newPage({ offline: true, ...options });
  const events = [];
  page.on("request", (request) => events.push(request.url()));
  page.on("console", (message) => events.push(message.text()));
  const url = pathToFileURL(html).href;
  await page.goto(url);
  return { page, events, url, result };
}

test("the page loads nothing, and shows the worst mistakes in full and as text", async () => {
  const { page, events, url } = await open();
  expect(await page.locator("h2").allInnerTexts()).toEqual([
    "By category",
    "Calibration and thresholds",
    "The worst mistakes",
  ]);
  expect((await page.locator(".response .text").allInnerTexts()).slice(0, 2)).toContain(LONG);
  expect(await page.locator("#mistakes-0").innerText()).toContain("track");
  expect(await page.locator("script, img").count()).toBe(0);
  expect(events).toEqual([url]);
});

test("a group's dot lies at its accuracy", async () => {
  const { page, result } = await open();
  const track = page.locator("#groups-0 .row", { hasText: "退款" }).locator(".track");
  const [whole, dot] = [await track.boundingBox(), await track.locator("circle").boundingBox()];
  expect((dot.x + dot.width / 2 - whole.x) / whole.width).toBeCloseTo(result.groups["退款"].accuracy, 2);
});

test("on a phone, a tap filters one scorer's mistakes by group, and nothing runs off the screen", async () => {
  const { page } = await open({ viewport: { width: 380, height: 800 }, colorScheme: "dark" }, [scorer, scorer]);
  const visible = (index) => page.locator(`#mistakes-${index} .mistake:visible`).count();
  for (const [name, count] of [
    ["退款", 5],
    [MARKUP, 4],
    ["shipping", 1],
    ["All", 10],
  ]) {
    await page.locator("#mistakes-0 label", { hasText: name }).click();
    expect([await visible(0), await visible(1)]).toEqual([count, 10]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
});
