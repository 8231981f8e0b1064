import { largest } from "../base/numbers.js";
import type { Text } from "../base/text.js";
import { spellMessage } from "../models/tokenizer/plain-text.js";
import type { Fact } from "./figures.js";
import { type Content, type Html, html } from "./html.js";

export function factCards(facts: readonly Fact[]): Html {
  const card = ({ name, value, note }: Fact): Html =>
    html`<div class="card">
      <dt>${name}</dt>
      <dd>${value}<small>${note}</small></dd>
    </div>`;
  return html`<dl class="facts">${facts.map(card)}</dl>`;
}

export function warningBox(title: string, text: Content): Html {
  return html`<p class="warning"><strong>${title}</strong> ${text}</p>`;
}

export function table(headings: readonly string[], rows: readonly (readonly Content[])[]): Html {
  const head = headings.map((heading) => html`<th>${heading}</th>`);
  const body = rows.map(
    (row) =>
      html`<tr>
        ${row.map((cell) => html`<td>${cell}</td>`)}
      </tr>`,
  );
  return html`<div class="scroll">
    <table>
      <tr>
        ${head}
      </tr>
      ${body}
    </table>
  </div>`;
}

interface Bar {
  name: string;
  count: number;
  fill: string;
}

/** Fills the page's width. Positions are percentages, so that the text keeps its size on a narrow screen. */
export function barChart(description: string, bars: readonly Bar[]): Html {
  const [floor, tallest] = [110, 90];
  const most = Math.max(1, largest(bars.map(({ count }) => count)));
  const across = (slots: number): string => `${((100 * slots) / bars.length).toFixed(2)}%`;
  const compact = new Intl.NumberFormat("en-US", { notation: "compact" });
  const drawn = bars.map(({ name, count, fill }, index) => {
    const height = Math.ceil((tallest * count) / most);
    const [left, middle] = [across(index + 0.1), across(index + 0.5)];
    return html`<g>
      <title>${name}: ${count}</title>
      <rect x="${left}" y="${floor - height}" width="${across(0.8)}" height="${height}" fill="${fill}" stroke="#8886" />
      <text x="${middle}" y="${floor - height - 5}">${count > 0 && compact.format(count)}</text>
      <text x="${middle}" y="${floor + 17}">${name}</text>
    </g>`;
  });
  return html`<svg class="bars" height="${floor + 22}" role="img" aria-label="${description}">
    <line x2="100%" y1="${floor}" y2="${floor}" stroke="#8886" />
    ${drawn}
  </svg>`;
}

/** Keeps its line breaks, and runs right to left if its language does. */
export function userText(text: string): Html {
  return html`<p class="text" dir="auto">${text}</p>`;
}

/** With reasoning and tool calls, since a mistake may lie in them. */
export function turns(text: Text): Content {
  if (typeof text === "string") return text === "" ? html`<p class="muted">(empty)</p>` : userText(text);
  return text.map((message) => [
    html`<div><small class="muted">${message.role}</small></div>`,
    userText(spellMessage(message)),
  ]);
}
