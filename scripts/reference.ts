// The text of docs/commands.md and of the two snapshots in test/commands. `npm run reference` writes them.
import { readFileSync } from "node:fs";
import ts from "typescript";
import { camelCase, flagName, snakeCase } from "../src/base/names.js";
import { type CommandEntry, COMMANDS } from "../src/cli/commands.js";
import { type Flag, flagsOf } from "../src/cli/flags.js";
import { PublicTypes } from "./public-types.js";

type Described = CommandEntry & { example: string; flags: Flag[] };

/** A flag that this many commands have in the same words is explained once. */
const SHARED_FROM = 3;

function describedCommands(): Promise<Described[]> {
  return Promise.all(
    COMMANDS.map(async (entry) => {
      const { command } = await entry.load();
      return { ...entry, example: command.example, flags: flagsOf(command) };
    }),
  );
}

const spellings = ({ key, flag, aliases }: Flag, argument?: string): string[] =>
  key === argument ? [`<${key}>`] : [flag, ...aliases.map(flagName)];

/** The names that src/index.ts exports. */
export function exportedNames(): { values: string[]; types: string[] } {
  const index = ts.createSourceFile("index.ts", readFileSync("src/index.ts", "utf8"), ts.ScriptTarget.Latest);
  const [values, types]: [string[], string[]] = [[], []];
  for (const line of index.statements) {
    if (!ts.isExportDeclaration(line) || !line.exportClause || !ts.isNamedExports(line.exportClause))
      throw new Error("src/index.ts may only export by name from other files.");
    for (const { name, isTypeOnly } of line.exportClause.elements)
      (line.isTypeOnly || isTypeOnly ? types : values).push(name.text);
  }
  return { values: values.sort(), types: types.sort() };
}

const HEADER = "Written by `npm run reference`. A line that goes or changes here may break a user's program.";

const section = (title: string, lines: string[]): string => [title, ...lines.map((line) => `  ${line}`)].join("\n");

export async function publicSurface(): Promise<string> {
  const { values, types } = exportedNames();
  const flagLine = (flag: Flag, argument?: string): string => {
    const fallback = flag.fallback === undefined ? "" : ` = ${JSON.stringify(flag.fallback)}`;
    const kind = flag.choices?.join("|") ?? flag.kind;
    return `${spellings(flag, argument).join(", ")}: ${kind}${flag.required ? ", required" : fallback}`;
  };
  const commands = (await describedCommands()).map(({ name, flags, argument }) =>
    section(`rewardtree ${name}`, flags.map((flag) => flagLine(flag, argument)).sort()),
  );
  return `${[HEADER, section("Values", values), section("Types", types), ...commands.sort()].join("\n\n")}\n`;
}

let publicTypes: PublicTypes | undefined;
const knownTypes = (): PublicTypes => (publicTypes ??= new PublicTypes());

const jsonFields = (command: string): string[] =>
  knownTypes().resultOf(camelCase(command.replace(" ", "-")), snakeCase);

/** The fields of each exported type, and the keys that each command prints under --json. */
export function publicFields(): string {
  // A command's result is listed once, under the command.
  const results = new Set(COMMANDS.map(({ name }) => `${camelCase(name.replace(" ", "-"))}Result`.toLowerCase()));
  const types = exportedNames().types.filter((name) => !results.has(name.toLowerCase()));
  const commands = COMMANDS.map(({ name }) => section(`rewardtree ${name} --json`, jsonFields(name)));
  return `${[HEADER, ...types.map((name) => section(name, knownTypes().fieldsOf(name))), ...commands.sort()].join("\n\n")}\n`;
}

const code = (text: string): string => `\`${text}\``;

function flagRow(flag: Flag, argument?: string): string {
  const kinds = { toggle: "", number: "number", text: flag.value, list: `${flag.value}, repeatable` };
  const cells = [
    spellings(flag, argument).map(code).join(", "),
    flag.choices?.map(code).join(", ") ?? kinds[flag.kind],
    flag.required ? "required" : flag.fallback === undefined ? "" : code(JSON.stringify(flag.fallback)),
    // Outside backticks, Markdown would take <think> for a tag and * for emphasis.
    flag.help.replace(/`[^`]*`|[<*\\]/g, (found) => (found.length === 1 ? `\\${found}` : found)),
  ];
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

const flagTable = (rows: string[]): string =>
  ["| Flag | Value | Default | Meaning |", "| --- | --- | --- | --- |", ...rows].join("\n");

/** By flag, its commonest row, if that is common enough. */
function sharedRows(commands: Described[]): Map<string, string> {
  const uses = new Map<string, { flag: string; count: number }>();
  for (const flag of commands.flatMap(({ flags }) => flags))
    uses.set(flagRow(flag), { flag: flag.flag, count: (uses.get(flagRow(flag))?.count ?? 0) + 1 });
  const common = [...uses].filter(([, { count }]) => count >= SHARED_FROM).sort(([, a], [, b]) => a.count - b.count);
  return new Map(common.map(([row, { flag }]) => [flag, row]));
}

function commandSection(
  { name, description, example, flags, argument }: Described,
  shared: Map<string, string>,
): string[] {
  const common = flags.filter((flag) => !flag.required && shared.get(flag.flag) === flagRow(flag));
  const own = flags.filter((flag) => !flag.hidden && !common.includes(flag));
  const printed = jsonFields(name).filter((field) => !field.endsWith(": function"));
  const keys = new Set(printed.map((field) => /^\w+/.exec(field)![0]));
  return [
    `## ${name}`,
    `${description}.`,
    `\`\`\`sh\nrewardtree ${name} ${example}\n\`\`\``,
    ...(own.length > 0 ? [flagTable(own.map((flag) => flagRow(flag, argument)))] : []),
    ...(common.length > 0
      ? [`[Shared flags](#shared-flags): ${common.map(({ flag }) => code(flag)).join(", ")}.`]
      : []),
    `Keys of \`--json\`: ${[...keys].map(code).join(", ")}.`,
  ];
}

const INTRODUCTION = `Every command takes these:

| Flag | Meaning |
| --- | --- |
| \`--config FILE\` | A YAML or JSON file of options, such as \`batch_size: 8\`. A flag wins over it |
| \`--json\` | Print the result as one JSON object. Progress always goes to standard error |
| \`--help\` | The command's flags, and an example |

\`--batch-size 8\` may also be written \`--batch_size 8\` or \`--batch-size=8\`; in [the library](library.md) it is
\`batchSize: 8\`. A flag with no value in the tables is a switch.

Under \`--json\`, accuracies and intervals are fractions. Some keys appear only where they apply, and the library's result
types describe them.

| Exit status | Meaning |
| --- | --- |
| 0 | Done |
| 1 | A failure of the surroundings, such as the network, or a bug |
| 2 | Bad input or usage |
| 3 | \`audit --fail-on\` met one of its conditions, or \`eval reward\` fell below \`--min-accuracy\` |
| 130, 143 | Cut short by Ctrl-C or SIGTERM |`;

export async function commandReference(): Promise<string> {
  const commands = await describedCommands();
  const optional = commands.map((spec) => ({ ...spec, flags: spec.flags.filter(({ required }) => !required) }));
  const shared = sharedRows(optional);
  // In the order of the schemas, since one flag's help may refer to the flag before it.
  const rows = optional.flatMap(({ flags }) => flags.map((flag) => flagRow(flag)));
  const sharedInOrder = new Set(rows.filter((row) => [...shared.values()].includes(row)));
  const blocks = [
    "<!-- Written by `npm run reference` from the option schemas. Edit those, not this file. -->",
    "# Commands",
    commands.map(({ name }) => `[${name}](#${name.replace(" ", "-")})`).join(" · "),
    INTRODUCTION,
    ...commands.flatMap((command) => commandSection(command, shared)),
    "## Shared flags",
    "Where a command's own table has one of these flags, that row holds.",
    flagTable([...sharedInOrder]),
  ];
  return `${blocks.join("\n\n")}\n`;
}
