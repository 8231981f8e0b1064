// A command as a shell and the command line read it.
import { execFileSync } from "node:child_process";
import { Command } from "commander";
import { bindCommand } from "../../src/cli/bind-command.js";
import { COMMANDS } from "../../src/cli/commands.js";
import { parseOptions } from "../../src/base/options.js";

/** The options that the line gives its command, which must be valid ones, and a way to run it with them. */
export async function pasted(line, env = {}) {
  const script = `rewardtree() { printf '%s\\0' "$@"; }\n${line}`;
  const words = execFileSync("sh", ["-c", script], { encoding: "utf8", env }).split("\0").slice(0, -1);
  const entry = COMMANDS.find(({ name }) => name.split(" ").every((word, i) => word === words[i]));
  const { command: definition } = await entry.load();

  const command = new Command().exitOverride();
  if (entry.argument) command.argument("<argument>");
  const { args } = bindCommand(command, { ...entry, ...definition }, words.slice(entry.name.split(" ").length));
  command.action(() => {}).parse(args, { from: "user" });
  const options = { ...command.opts(), ...(entry.argument && { [entry.argument]: command.args[0] }) };
  parseOptions(definition.options, options);
  return { name: entry.name, options, run: (more = {}) => definition.run({ ...options, ...more }) };
}
