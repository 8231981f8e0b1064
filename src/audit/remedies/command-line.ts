import { flagName } from "../../base/names.js";

/** A command's options, by their names in the library. */
export type Options = Readonly<Record<string, unknown>>;

/** A POSIX shell gives no meaning to anything between single quotes. */
const shellWord = (text: string): string =>
  /^[\w./-][\w./@:,=+-]*$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** A login or a query may be a key, so the command reads such an address from a variable. */
function address(flag: string, given: string): string {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (url && !url.username && !url.password && !url.search) return shellWord(url.origin + url.pathname);
  return `"$${flag.slice(2).replaceAll("-", "_").toUpperCase()}"`;
}

/** The line that runs a command with these options, in which every value stays text. */
export function commandLine(command: string, options: Options, argument?: string): string {
  const flags = Object.entries(options).flatMap(([key, given]) => {
    const flag = flagName(key);
    const values = [given ?? []].flat() as (string | number | boolean)[];
    return values.flatMap((value) => {
      if (typeof value === "boolean") return value ? [flag] : [];
      return [flag, flag.endsWith("endpoint") ? address(flag, String(value)) : shellWord(String(value))];
    });
  });
  const path = argument === undefined ? [] : [shellWord(argument.replace(/^-/, "./-"))];
  return ["rewardtree", command, ...path, ...flags].join(" ");
}
