import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { flagName, snakeKeys } from "../base/names.js";
import { COMMANDS, type CommandSpec, GROUPS } from "./commands.js";
import { type Flag, flagsOf, fromText, readConfigFile, respelled } from "./flags.js";
import { ProgressPrinter, writeOutput } from "./terminal.js";

export async function runProgram(args: readonly string[], signal: AbortSignal): Promise<void> {
  const { version, description } = createRequire(import.meta.url)("../../package.json") as Record<string, string>;
  const program = new Command("rewardtree").description(description!).version(version!).exitOverride();
  // A mistyped flag is quoted with its value, which may be a key or an address with a password.
  program.configureOutput({
    outputError: (text, write) => write(text.replace(/(unknown option '-[^=']*)=.*'/, "$1'")),
  });
  for (const spec of COMMANDS) addCommand(program, spec, signal);
  const named = COMMANDS.find(({ name }) => name.split(" ").every((word, i) => word === args[i]));
  await program.parseAsync(named ? respelled(args, flagsOf(named)) : args, { from: "user" });
}

function addCommand(program: Command, spec: CommandSpec, signal: AbortSignal): void {
  const [first, second] = spec.name.split(" ") as [string, string?];
  const group =
    second &&
    (program.commands.find((known) => known.name() === first) ?? program.command(first).description(GROUPS[first]!));
  const command = (group ? group.command(second) : program.command(first)).description(spec.summary);
  const flags = flagsOf(spec);
  for (const flag of flags) {
    if (flag.key === spec.argument) command.argument(`<${flag.key}>`, flag.help);
    else command.addOption(toOption(flag));
  }
  command
    .option("--config <file>", "YAML or JSON file of these options; a flag wins over it")
    .option("--json", "Print the result as one JSON object")
    .addHelpText("after", `\nExample:\n  rewardtree ${spec.name} ${spec.example}`)
    .action(async () => {
      const { config, json, ...typed } = command.opts<{ config?: string; json?: boolean }>();
      const stored = config === undefined ? {} : await readConfigFile(config, flags);
      const argument = spec.argument ? { [spec.argument]: command.args[0] } : {};
      await runCommand(spec, { ...stored, ...typed, ...argument, signal }, json ?? false);
    });
}

/** Commander holds no defaults, so a flag that is absent cannot override a config file. */
function toOption(flag: Flag): Option {
  const note = flag.required
    ? " (required)"
    : flag.fallback === undefined
      ? ""
      : ` (default: ${JSON.stringify(flag.fallback)})`;
  if (flag.kind === "toggle") return new Option(flag.flag, flag.help);
  const value = flag.choices?.join("|") ?? (flag.kind === "number" ? "n" : "text");
  const others = flag.aliases.map((alias) => `; also ${flagName(alias)}`).join("");
  return new Option(`${flag.flag} <${value}>`, flag.help + others + note).argParser((text: string, earlier: unknown) =>
    flag.kind === "list" ? [...((earlier as string[] | undefined) ?? []), text] : fromText(flag, text),
  );
}

async function runCommand(spec: CommandSpec, options: object, json: boolean): Promise<void> {
  const printer = new ProgressPrinter(!json);
  try {
    const result = await spec.run({ ...options, onProgress: printer.show } as never);
    printer.clear();
    writeOutput(`${json ? JSON.stringify(snakeKeys(result)) : printer.streamed ? "" : spec.print(result)}\n`);
    process.exitCode = spec.status?.(result, options as never);
  } finally {
    printer.clear();
  }
}
