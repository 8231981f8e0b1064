// Draws docs/images/results.svg from the table in docs/results.md. `npm run reference` writes it.
const [WIDTH, LEFT, RIGHT, TOP, ROW] = [800, 370, 780, 56, 26];

// The picture has its own background, since a page's theme need not be the system's.
const STYLE = `
svg { --paper: #fff; --ink: #1f2328; --grid: #d1d9e0; --scorer: #0969da; --baseline: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --grid: #3d444d; --scorer: #58a6ff; --baseline: #f0883e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink, #1f2328); dominant-baseline: central }
.paper { fill: var(--paper, #fff) }
.grid { stroke: var(--grid, #d1d9e0) }
.scorer { fill: var(--scorer, #0969da); stroke: var(--scorer, #0969da); stroke-width: 2 }
.baseline { fill: none; stroke: var(--baseline, #bc4c00); stroke-width: 2 }
`;

const xOf = (percent: number): number => Math.round(LEFT + ((RIGHT - LEFT) * percent) / 100);

const text = (x: number, y: number, anchor: string, words: string): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${words.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;

const scorerMark = (x: number, low: number, high: number, y: number): string =>
  `<path class="scorer" d="M${low} ${y}H${high}"/><circle class="scorer" cx="${x}" cy="${y}" r="3"/>`;

const baselineMark = (x: number, y: number): string => `<path class="baseline" d="M${x - 5} ${y}l5 -6 5 6 -5 6z"/>`;

function rowOf(line: string, y: number): string {
  const [, scorer = "", data = "", result = "", baseline = ""] = line.split("|").map((cell) => cell.trim());
  const figures = [/([\d.]+)% \(([\d.]+) to ([\d.]+)\)/.exec(result), /([\d.]+)%/.exec(baseline)];
  const [x, low, high, other] = figures.flatMap((found) => {
    if (!found) throw new Error(`This row of results lacks a figure, its interval or its baseline: ${line}`);
    return found.slice(1).map((percent) => xOf(Number(percent)));
  });
  const label = `${scorer}: ${data}`.replace(/[`*]/g, "");
  return text(LEFT - 12, y, "end", label) + baselineMark(other!, y) + scorerMark(x!, low!, high!, y);
}

export function resultsChart(page: string): string {
  const rows = page.match(/^\|.*/gm)!.slice(2);
  const bottom = TOP + (rows.length - 0.5) * ROW;
  const grid = [0, 25, 50, 75, 100].map(
    (percent) =>
      `<path class="grid" d="M${xOf(percent)} ${TOP - ROW / 2}V${bottom}"/>` +
      text(xOf(percent), bottom + 14, "middle", `${percent}%`),
  );
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 32}" width="${WIDTH}">`,
    `<style>${STYLE}</style>`,
    `<rect class="paper" width="100%" height="100%" rx="6"/>`,
    scorerMark(LEFT + 12, LEFT, LEFT + 24, 20) + text(LEFT + 32, 20, "start", "Result, with its 95% interval"),
    baselineMark(LEFT + 260, 20) + text(LEFT + 274, 20, "start", "Strongest baseline"),
    ...grid,
    ...rows.map((line, i) => rowOf(line, TOP + i * ROW)),
    "</svg>\n",
  ].join("\n");
}
