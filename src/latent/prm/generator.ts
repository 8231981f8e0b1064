// How a PRM's training vectors were made. Those that it is later given should be made in the same way.
import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import type { z } from "zod";
import { InputError } from "../../base/errors.js";
import { camelKeys, flagName, snakeCase, snakeKeys } from "../../base/names.js";
import { type Call, warn } from "../../base/progress.js";
import { exists, isObject } from "../../formats/files.js";
import { CHOICE_TASKS } from "../../grading/tasks.js";
import type { Settings } from "../../runs/settings.js";
import { readJob } from "../../runs/record.js";
import { readMetadata } from "../files/dataset-index.js";
import { filesWithShards } from "../files/listing.js";
import { type Generator, readPrmConfig } from "./config.js";

/** With other values of these options, one model makes vectors of another kind. */
const SHAPING_OPTIONS = [
  "promptMode",
  "diversityStrategy",
  "noiseScale",
  "latentSpaceRealign",
  "think",
  "latentFeedback",
] as const;

/** Data that does not record its feedback was made with hidden states. */
const UNRECORDED: Record<string, unknown> = { latent_feedback: "hidden" };

async function describedIn(folder: string): Promise<Generator> {
  const { model, config } = (await readMetadata(folder)) ?? {};
  return { ...(typeof model === "string" && { model }), ...(isObject(config) && { config }) };
}

/** What made a collection, or each of its shards. The job's record stands in for the metadata of an unfinished one. */
async function generatorsOf(path: string, call: Call): Promise<Generator[]> {
  const isFolder = (await stat(path)).isDirectory();
  const folder = isFolder ? path : dirname(path);
  const known = await describedIn(folder);
  const found: Generator[] = [];
  for (const home of new Set([folder, ...(isFolder ? await filesWithShards(path, call) : []).map(dirname)])) {
    const { settings } = (await readJob(home)) ?? {};
    if (typeof settings?.model !== "string") continue;
    const config = snakeKeys(settings) as Settings;
    found.push({ ...known, config, ...(await describedIn(home)), fingerprint: settings.model });
  }
  return found.length === 0 && Object.keys(known).length > 0 ? [known] : found;
}

/** What made these collections, by the first that says. They and `expected` must come from one model. */
export async function readGenerator(
  paths: readonly string[],
  call: Call,
  expected?: Generator,
): Promise<Generator | undefined> {
  const found: Generator[] = [];
  for (const path of paths) if (await exists(path)) found.push(...(await generatorsOf(path, call)));
  const all = expected ? [expected, ...found] : found;
  const models = new Set(all.flatMap(({ model }) => model ?? []));
  const names = [...models].join(" and ");
  if (new Set(all.flatMap(({ fingerprint }) => fingerprint ?? [])).size > 1) {
    const cause = `These vectors come from models with different weights${names && ` (${names})`}.`;
    throw new InputError(cause, "A PRM can read only one model's vectors, so give it collections of one model.");
  }
  // Without fingerprints, two names may still be one model.
  if (models.size > 1 && all.some(({ fingerprint }) => fingerprint === undefined)) {
    warn(call, `These vectors come from ${names}. A PRM can read only one model's vectors.`);
  }
  for (const option of SHAPING_OPTIONS) {
    const recorded = all.flatMap(({ config }) =>
      config ? ({ ...UNRECORDED, ...config }[snakeCase(option)] ?? []) : [],
    );
    const values = [...new Set(recorded.map((value) => JSON.stringify(value)))];
    if (values.length < 2) continue;
    const cause = `These vectors were made with ${flagName(option)} ${values.join(" and ")}`;
    warn(call, `${cause}. What a PRM learns from one kind may not hold for another.`);
  }
  return found[0];
}

/**
 * The recorded value of each option in `shaping`, where its schema accepts it. A PRM that reads the model's states also
 * brings those of `answering`, and its number of chains, so that `solve` does what `eval prm` replays.
 */
export async function recordedOptions(
  folder: string,
  shaping: Record<string, z.ZodType>,
  answering: Record<string, z.ZodType>,
  call: Call,
): Promise<Settings> {
  const config = await readPrmConfig(folder);
  if (!config) throw new InputError("no PRM is here", "Name a folder that `train prm` wrote.", { file: folder });
  const isPlain = config.latentSteps.length === 0;
  const readsStates = (config.stateProbes ?? config.backbone) !== undefined;
  const fields = { ...shaping, ...(readsStates && answering) };
  const flags = config.generator?.config;
  const model = config.backbone?.model ?? config.generator?.model;
  if (isPlain && (flags?.method ?? "baseline") !== "baseline") {
    const cause = "this PRM learned from trees with no latent steps, which `solve` cannot grow";
    throw new InputError(cause, "Collect plain samples with --method baseline, and train on those.", { file: folder });
  }
  if (!flags) {
    const cause = "The PRM does not record how its data was made, as when the collection was unfinished.";
    warn(call, `${cause} Give the same --noise-scale, --temperature and prompt options by hand.`);
  }
  const answerKind = config.answerKind ?? (CHOICE_TASKS.some((task) => task === flags?.task) ? "choice" : undefined);
  const recorded: Settings = { ...(camelKeys({ ...UNRECORDED, ...flags }) as Settings), model, answerKind };
  if (readsStates && typeof recorded.numPaths === "number") recorded.branching ??= [recorded.numPaths, 1, 1];
  // Another tool's metadata may use these names for other things.
  const usable = Object.entries(recorded).filter(
    ([key, value]) => value !== undefined && Object.hasOwn(fields, key) && fields[key]!.safeParse(value).success,
  );
  return { latentSteps: config.latentSteps[0], ...Object.fromEntries(usable), ...(isPlain && { latentSteps: 0 }) };
}

/** Warns of each option with which the PRM would meet vectors of a kind that it has not seen. */
export function warnOfMismatch(recorded: Settings, options: Settings, call: Call): void {
  for (const key of ["model", "answerKind", ...SHAPING_OPTIONS]) {
    if (recorded[key] === undefined || recorded[key] === options[key]) continue;
    warn(
      call,
      `The PRM's data had ${flagName(key)} ${recorded[key] as string}. Its scores with another may mean little.`,
    );
  }
}
