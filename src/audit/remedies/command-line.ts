import { flagName } from "../../base/names.js";

/** A command's options, by their names in the library. */
export type Options = Readonly<Record<string, unknown>>;

/** A POSIX shell gives no meaning to anything between single quotes. */
const shellWord = (text: string): string =>
  /^[\w./-][\w./@:,=+-]*$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** An address may hold a key, so it is never shown. A command reads it from the variable of its flag's name. */
const variableFor = (flag: string): string => `"$${flag.slice(2).replaceAll("-", "_").toUpperCase()}"`;

export const variablesIn = (command: string): string[] =>
  [...command.matchAll(/endpoint "\$(\w+)"/g)].map(([, name]) => name!);

/** The line that runs a command with these options, in which every value stays text. */
export function commandLine(command: string, options: Options, argument?: string): string {
  const flags = Object.entries(options).flatMap(([key, given]) => {
    const flag = flagName(key);
    const values = [given ?? []].flat() as (string | number | boolean)[];
    return values.flatMap((value) => {
      if (typeof value === "boolean") return value ? [flag] : [];
      return [flag, flag.endsWith("endpoint") ? variableFor(flag) : shellWord(String(value))];
    });
  });
  const path = argument === undefined ? [] : [shellWord(argument.replace(/^-/, "./-"))];
  return ["rewardtree", command, ...path, ...flags].join(" ");
}
