import { createHash } from "node:crypto";

/** Changes whenever one of the values does. */
export function digest(values: readonly unknown[]): string {
  const hash = createHash("sha256");
  for (const value of values) hash.update(JSON.stringify(value ?? null));
  return hash.digest("hex").slice(0, 16);
}
