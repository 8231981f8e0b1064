import { expect, test } from "vitest";
import { range } from "../../src/base/numbers.js";
import { shareColour } from "../../src/report/colours.js";
import { html } from "../../src/report/html.js";

test("values stay text, and nested templates stay markup", () => {
  expect(html`<b title="${`"'`}">${["<&>", html`<i>${0}</i>`, false, null]}</b>`.source).toBe(
    '<b title="&#34;&#39;">&#60;&#38;&#62;<i>0</i></b>',
  );
});

test("the ink on every colour of the scale has WCAG's contrast of 4.5", () => {
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  for (const share of range(101)) {
    const { fill, ink } = shareColour(share / 100);
    const [r, g, b] = [...Buffer.from(fill.slice(1), "hex")].map((c) => linear(c / 255));
    const light = 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    expect(ink === "#000" ? light / 0.05 : 1.05 / light).toBeGreaterThanOrEqual(4.5);
  }
});
