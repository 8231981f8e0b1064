import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { exportedNames } from "../../scripts/reference.js";
import { FINDING_IDS } from "../../src/audit/finding-ids.js";
import { COMMANDS } from "../../src/cli/commands.js";
import { flagsOf, respelled } from "../../src/cli/flags.js";
import { PAGES, textOf } from "../support/manual.js";

const FENCED = /^ *```[^]*?^ *```/gm;
const prose = (page) => textOf(page).replace(FENCED, "");
const spansOf = (page) => [...prose(page).matchAll(/`([^`]+)`/g)].map(([, code]) => code);
const isGuide = (page) => page.startsWith("docs/guides/");
const specOf = (words) => COMMANDS.find(({ name }) => name.split(" ").every((word, i) => word === words[i]));

/** As GitHub makes them: a repeated heading gets a number. */
function anchorsOf(page) {
  const slugs = [...prose(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, i) => {
    const earlier = slugs.slice(0, i).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

function linksOf(page) {
  const links = prose(page).matchAll(/(?:\]\(|<img src=")(?!https?:)([^)"\s]+)/g);
  const targets = [...links].map(([, target]) => target.split("#"));
  return targets.map(([path, anchor]) => ({ file: path ? join(dirname(page), path) : page, anchor }));
}

/** The words after `rewardtree` in each line of a code block and each code span. A span may leave that word out. */
function commandLinesOf(page) {
  const lines = (textOf(page).match(FENCED) ?? []).flatMap((block) => block.replaceAll("\\\n", " ").split("\n"));
  const spans = spansOf(page).map((code) => (specOf(code.split(/\s+/)) ? `rewardtree ${code}` : code));
  return [...lines, ...spans]
    .map((code) => /^\s*(?:\$ )?(?:\w+=\S* )*(?:npx )?rewardtree\s+([a-z][^]*)/.exec(code)?.[1])
    .filter(Boolean)
    .map((line) =>
      line
        .replace(/"[^"]*"|'[^']*'/g, "TEXT")
        .replace(/ [#|].*/, "")
        .split(/\s+/),
    );
}

async function faultsOf(words) {
  const spec = specOf(words);
  if (!spec) return [`no such command: ${words.join(" ")}`];
  const flags = flagsOf((await spec.load()).command);
  const known = new Set(["--config", "--json", "--help", ...flags.map(({ flag }) => flag)]);
  const given = respelled(words, flags).flatMap((word) => /^--[\w-]+/.exec(word) ?? []);
  return given.filter((flag) => !known.has(flag)).map((flag) => `${spec.name} has no ${flag}`);
}

test.each(PAGES)("every relative link in %s leads to a file and a heading", (page) => {
  const leads = ({ file, anchor }) => existsSync(file) && (!anchor || anchorsOf(file).includes(anchor));
  expect(linksOf(page).filter((link) => !leads(link))).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const linked = linksOf("README.md").map(({ file }) => file);
  expect(PAGES.filter((page) => page.startsWith("docs") && !linked.includes(page))).toEqual([]);
});

test("every command line in the manual uses real commands and flags", async () => {
  const lines = PAGES.flatMap((page) => commandLinesOf(page).map((words) => ({ page, words })));
  expect(lines.length).toBeGreaterThan(50);
  for (const { page, words } of lines) expect.soft(await faultsOf(words), page).toEqual([]);
});

test("every flag that a reference page or the changelog names belongs to some command", async () => {
  const flags = (await Promise.all(COMMANDS.map((spec) => spec.load()))).flatMap(({ command }) => flagsOf(command));
  const known = new Set(["--config", "--json", "--help", ...flags.map(({ flag }) => flag)]);
  // The guides and the page on performance also name the flags of other programs.
  const pages = PAGES.filter((page) => !isGuide(page) && !/(performance|commands)\.md$/.test(page));
  const named = pages.flatMap((page) =>
    spansOf(page)
      .filter((code) => code.startsWith("--"))
      .flatMap((code) => respelled(code.split(/\s+/), flags).filter((word) => word.startsWith("--")))
      .map((flag) => ({ page, flag })),
  );
  expect(named.length).toBeGreaterThan(100);
  expect(named.filter(({ flag }) => !known.has(flag))).toEqual([]);
});

test("every name that the manual's code imports is exported", () => {
  const { values, types } = exportedNames();
  const imports = PAGES.flatMap((page) => [...textOf(page).matchAll(/import (?:type )?{(.+)} from "rewardtree"/g)]);
  const names = imports.flatMap(([, list]) => list.replaceAll("type ", "").match(/\w+/g));
  expect(names).toContain("loadScorer");
  expect(names.filter((name) => ![...values, ...types].includes(name))).toEqual([]);
});

test("every page that the source or an example names exists", () => {
  const files = ["src", "examples"].flatMap((folder) =>
    readdirSync(folder, { recursive: true })
      .filter((name) => /\.(ts|py|sh)$/.test(name))
      .map((name) => join(folder, name)),
  );
  const named = files.flatMap((file) => textOf(file).match(/docs\/[\w/.-]+\.md/g) ?? []);
  expect(named).toContain("docs/policy.md");
  expect(named.filter((page) => !existsSync(page))).toEqual([]);
});

test("the audit's page explains every finding", () => {
  const explained = spansOf("docs/audit.md");
  expect(FINDING_IDS.filter((id) => !explained.includes(id.replace(/^(SENSITIVE_TO_).+/, "$1…")))).toEqual([]);
});

/** As `wc -w` counts them. */
const wordsIn = (pages) => pages.flatMap((page) => textOf(page).match(/\S+/g)).length;

test("the README and the guides have under 10,000 words", () => {
  expect(PAGES.filter(isGuide)).not.toEqual([]);
  expect(wordsIn(["README.md", ...PAGES.filter(isGuide)])).toBeLessThan(10_000);
});

test("the docs without the generated reference have under 22,000 words", () => {
  expect(wordsIn(PAGES.filter((page) => page.startsWith("docs") && page !== "docs/commands.md"))).toBeLessThan(22_000);
});
