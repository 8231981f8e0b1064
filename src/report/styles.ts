/** What every page shares. */
export const BASE_STYLES = `
:root {
  color-scheme: light dark;
  --page: #f6f6f4; --card: #fff; --ink: #1c1f24; --muted: #5b626d; --rule: #dcdee2; --line: #9aa1ab;
  --good: #1c60aa; --bad: #a84300; --alarm: #fff1e0;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14161a; --card: #1e2127; --ink: #e8eaed; --muted: #a2a9b4; --rule: #353a43; --line: #6b7380;
    --good: #86b9f2; --bad: #ffab5e; --alarm: #382613;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 62rem; margin: 0 auto; padding: 1.5rem clamp(.5rem, 3vw, 1.5rem);
  background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 2rem 0 .5rem; font-size: 1.2rem; }
h3 { margin: 0; font-size: 1rem; }
p { margin: .5rem 0; }
summary { cursor: pointer; }
svg text { font-size: 12px; text-anchor: middle; font-variant-numeric: tabular-nums; }
svg text:not([fill]) { fill: var(--muted); }
.muted { color: var(--muted); }
.good { color: var(--good); }
.bad { color: var(--bad); }
.text { white-space: pre-wrap; }
.card {
  margin: .75rem 0; padding: .75rem clamp(.5rem, 2vw, 1rem);
  border: 1px solid var(--rule); border-radius: 8px; background: var(--card);
}
.warning {
  padding: .6rem .9rem; border-left: 4px solid var(--bad); border-radius: 4px; background: var(--alarm);
  white-space: pre-line;
}
.facts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(11rem, 45%), 1fr)); gap: .5rem; }
.facts .card { margin: 0; }
.facts dt, .facts small { display: block; color: var(--muted); font-size: .85rem; font-weight: 400; }
.facts dd { margin: 0; font-size: 1.4rem; font-weight: 600; }
.bars { display: block; width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: .15rem 1.25rem .15rem 0; border-bottom: 1px solid var(--rule); text-align: left; }
`;
