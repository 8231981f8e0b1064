// Where the stages keep their results, under one folder.
import { basename, dirname, join, resolve } from "node:path";
import { type Call, note } from "../base/progress.js";
import { exists } from "../formats/files.js";
import type { RlMeta } from "./files/rl-file.js";
import { holdsSelector, readSelectorConfig, type SelectorConfig } from "./model/config.js";
import { RETRIEVED, type Sampler, SAMPLERS } from "./types.js";

export function resultsFolder({
  out,
  data,
  trainQuesPath,
}: {
  out?: string;
  data?: string;
  trainQuesPath?: string;
}): string {
  return out ?? join("results", basename(dirname(resolve(data ?? trainQuesPath ?? "."))));
}

export const beamFileIn = (out: string, sampler: Sampler): string =>
  join(out, "generated_data", `beam_data_${sampler}.json`);

/** A collection that was begun with random pools alone goes on with them. */
export async function defaultSampler(options: Parameters<typeof resultsFolder>[0], call: Call): Promise<Sampler> {
  const out = resultsFolder(options);
  const isBegun = async (sampler: Sampler): Promise<boolean> =>
    (await exists(beamFileIn(out, sampler))) || exists(beamFileIn(out, sampler).replace(/json$/, "progress"));
  if ((await isBegun(RETRIEVED)) || !(await isBegun("RandSampler"))) return RETRIEVED;
  note(
    call,
    `Going on with the random pools in ${out}. --sampler ${RETRIEVED} begins with retrieved ones, which do better.`,
  );
  return "RandSampler";
}

export const rlFileIn = (out: string, sampler: Sampler, suffix: string): string =>
  join(out, "generated_data", `rl_data_${sampler}_${suffix}.json`);

/** The folder with the selector's cache. Runs write there, so a stranger's config must not pick or create any other. */
export async function collectionFolder({
  cacheFolder,
}: SelectorConfig["inputs"]["paths"]): Promise<string | undefined> {
  if (cacheFolder === undefined || basename(cacheFolder) !== "cache") return undefined;
  return (await exists(dirname(cacheFolder))) ? dirname(cacheFolder) : undefined;
}

/** Where `collect shots` keeps something, if it wrote `dataFile` in its own layout. */
function besideData(dataFile: string, ...names: string[]): string | undefined {
  return basename(dirname(resolve(dataFile))) === "generated_data" ? join(dataFile, "..", "..", ...names) : undefined;
}

export const cacheFolderFor = (dataFile: string, out: string): string =>
  besideData(dataFile, "cache") ?? join(out, "cache");

/** Of the supervised selectors beside an RL file, the one that proposed its candidates, or else its sampler's. */
export async function proposerOf(rlFile: string, meta: RlMeta): Promise<string | undefined> {
  const own = SAMPLERS.filter((sampler) => sampler === meta.sampler).map((sampler) => `v2_${sampler}`);
  const folders: string[] = [];
  for (const name of [...own, "v2"]) {
    const folder = besideData(rlFile, "model_cpk", name);
    if (folder === undefined || !(await holdsSelector(folder))) continue;
    // A fault in it is reported only if it is chosen.
    const config = await readSelectorConfig(folder).catch(() => undefined);
    if (config && config.weightsSha256 === meta.selector_sha256) return folder;
    folders.push(folder);
  }
  return folders[0];
}
