import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { type Call, warn } from "../../base/progress.js";
import { exists, isObject } from "../../formats/files.js";
import { readMetadata } from "../files/dataset-index.js";
import type { Generator } from "./config.js";

/** What made these collections, by the first that says. Warns if they, or `expected`, name different models. */
export async function readGenerator(
  paths: readonly string[],
  call: Call,
  expected?: Generator,
): Promise<Generator | undefined> {
  const found: Generator[] = [];
  for (const path of paths) {
    if (!(await exists(path))) continue;
    const metadata = await readMetadata((await stat(path)).isDirectory() ? path : dirname(path));
    const { model, config } = metadata ?? {};
    const known = { ...(typeof model === "string" && { model }), ...(isObject(config) && { config }) };
    if (Object.keys(known).length > 0) found.push(known);
  }
  const models = new Set([expected, ...found].flatMap((generator) => generator?.model ?? []));
  if (models.size > 1) {
    warn(call, `These vectors come from ${[...models].join(" and ")}. A PRM can read only one model's vectors.`);
  }
  return found[0];
}
