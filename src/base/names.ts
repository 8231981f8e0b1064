export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

export function camelCase(name: string): string {
  return name.replace(/[-_]([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function flagName(option: string): string {
  return `--${snakeCase(option).replaceAll("_", "-")}`;
}

/** A record whose keys are the user's own values, and so are never respelled. */
export const keyedByValue = <Value>(entries: Iterable<readonly [string, Value]>): Record<string, Value> =>
  Object.assign(Object.create(null) as object, Object.fromEntries(entries));

function renameKeys(value: unknown, rename: (key: string) => string): unknown {
  if (Array.isArray(value)) return value.map((inner) => renameKeys(inner, rename));
  if (typeof value !== "object" || value === null) return value;
  if (Object.getPrototypeOf(value) === null)
    return keyedByValue(Object.entries(value).map(([key, inner]) => [key, renameKeys(inner, rename)]));
  // A message is the user's data: the keys of its tools and arguments are not ours to respell.
  if ("role" in value && "content" in value) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [rename(key), renameKeys(inner, rename)]));
}

// Files and `--json` use snake_case keys; the library uses camelCase.
export const snakeKeys = (value: unknown): unknown => renameKeys(value, snakeCase);
export const camelKeys = (value: unknown): unknown => renameKeys(value, camelCase);
