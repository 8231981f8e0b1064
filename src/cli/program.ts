import { createRequire } from "node:module";
import { Command } from "commander";
import { type CommandEntry, COMMANDS, GROUPS } from "./commands.js";
import { HELP_LAYOUT } from "./help.js";
import { didYouMean, nearest } from "./nearest.js";
import { writeOutput } from "./terminal.js";
import { TRL_COMMANDS, trlCounterpart } from "./trl-names.js";

export async function runProgram(args: readonly string[], signal: AbortSignal): Promise<void> {
  const { version, description } = createRequire(import.meta.url)("../../package.json") as Record<string, string>;
  const program = new Command("rewardtree")
    .description(description!)
    .version(version!)
    .exitOverride()
    .configureHelp(HELP_LAYOUT);
  // `help score` needs the flags of score, as `score --help` does.
  const words = args.filter((arg) => arg !== "help" && arg !== "--");
  const named = COMMANDS.find(({ name }) => name.split(" ").every((word, i) => word === words[i]));

  let spellings = new Map<string, string>();
  program.showSuggestionAfterError(false).configureOutput({
    writeOut: writeOutput,
    outputError: (text, write) => write(withSuggestion(text, words, spellings)),
  });
  for (const spec of COMMANDS) {
    const command = addCommand(program, spec);
    if (spec !== named) continue;
    const [{ bindCommand }, loaded] = await Promise.all([import("./bind-command.js"), spec.load()]);
    ({ args, spellings } = bindCommand(command, { ...spec, ...loaded.command }, args, signal));
  }
  await program.parseAsync(args, { from: "user" });
}

/** Enough of a command for the lists in --help. */
function addCommand(program: Command, { name, description, argument }: CommandEntry): Command {
  const [first, second] = name.split(" ") as [string, string?];
  const group =
    second &&
    (program.commands.find((known) => known.name() === first) ?? program.command(first).description(GROUPS[first]!));
  const command = (group ? group.command(second) : program.command(first)).description(description);
  return argument ? command.argument(`<${argument}>`) : command;
}

/** `spellings` leads from every name of a flag to the flag. */
function withSuggestion(error: string, words: readonly string[], spellings: ReadonlyMap<string, string>): string {
  // A mistyped flag is quoted with its value, which may be a key or an address with a password.
  const flag = /unknown option '(-[^=']*)/.exec(error)?.[1];
  const suggestion = didYouMean(
    flag ? nearestFlags(flag, spellings) : error.includes("unknown command") ? nearestCommands(words) : [],
  );
  return (flag ? `error: unknown option '${flag}'\n` : error) + (suggestion ? `(${suggestion})\n` : "");
}

function nearestFlags(flag: string, spellings: ReadonlyMap<string, string>): string[] {
  const counterpart = trlCounterpart(flag);
  if (counterpart && spellings.has(counterpart)) return [counterpart];
  return nearest(flag, [...spellings.keys(), "--help"]).map((name) => spellings.get(name) ?? name);
}

function nearestCommands([first = "", second]: readonly string[]): string[] {
  const counterpart = TRL_COMMANDS.get(first === "train" ? (second ?? "") : first);
  if (counterpart) return [counterpart];
  const names = COMMANDS.map(({ name }) => name);
  const asPair = second && !second.startsWith("-") ? nearest(`${first} ${second}`, names) : [];
  if (asPair.length > 0 || Object.hasOwn(GROUPS, first)) return asPair;
  return nearest(first, [...names, ...Object.keys(GROUPS)]);
}
