import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { flagName, snakeCase } from "../../base/names.js";
import { type Call, warn } from "../../base/progress.js";
import { exists, isObject } from "../../formats/files.js";
import { readMetadata } from "../files/dataset-index.js";
import type { Generator } from "./config.js";

/** With other values of these options, one model makes vectors of another kind. */
export const SHAPING_OPTIONS = [
  "promptMode",
  "diversityStrategy",
  "noiseScale",
  "latentSpaceRealign",
  "think",
] as const;

/** What made these collections, by the first that says. Warns if they, or `expected`, were made in different ways. */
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
  for (const option of SHAPING_OPTIONS) {
    const recorded = [expected, ...found].flatMap((generator) => generator?.config?.[snakeCase(option)] ?? []);
    const values = [...new Set(recorded.map((value) => JSON.stringify(value)))];
    if (values.length < 2) continue;
    const cause = `These vectors were made with ${flagName(option)} ${values.join(" and ")}`;
    warn(call, `${cause}. What a PRM learns from one kind may not hold for another.`);
  }
  return found[0];
}
