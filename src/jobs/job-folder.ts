import { createHash, type Hash } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../base/errors.js";
import { camelKeys, flagName, snakeCase, snakeKeys } from "../base/names.js";
import { type Call, note, warn } from "../base/progress.js";
import { exists, isObject, readJsonObject, writeJson } from "../formats/files.js";
import type { OutputFolder } from "../formats/output-folder.js";
import { firstChange, type Settings } from "../formats/settings.js";
import { checkVersion } from "../formats/versions.js";

export const JOB_FILE = "job.json";
const JOB_VERSION = 1;

export interface JobRecord {
  /** The command, such as "collect latent". */
  kind: string;
  /** What decides an item's result, with a hash standing for the model. */
  settings: Settings;
  /** What may change on a rerun, at the price of other rounding: the device, the kernel and the like. */
  conditions: Settings;
  /** In a run that replaces earlier results: a hash of the items that it was asked for. */
  planned?: string;
}

interface Claim {
  results: RegExp;
  overwrite: boolean;
}

export async function readJob(folder: string): Promise<JobRecord | undefined> {
  const file = join(folder, JOB_FILE);
  if (!(await exists(file))) return undefined;
  const { formatVersion, kind, settings, conditions } = camelKeys(await readJsonObject(file)) as Settings;
  checkVersion(formatVersion, JOB_VERSION, file);
  if (typeof kind === "string" && isObject(settings) && isObject(conditions)) return { kind, settings, conditions };
  throw new InputError("it has no settings", "Check that rewardtree wrote this file.", { file });
}

/** Where a collection's items go. One that replaces earlier results is made in `out.next`, so that those stay whole. */
export class JobFolder implements AsyncDisposable {
  private constructor(
    readonly folder: OutputFolder,
    private readonly out: OutputFolder,
    private readonly results: RegExp,
  ) {}

  /** `items` are what the run is asked for, as JSON values. */
  static async claim(
    out: OutputFolder,
    record: JobRecord,
    { results, overwrite, items }: Claim & { items: readonly unknown[] },
    call: Call,
  ): Promise<JobFolder> {
    const planned = items.reduce((hash: Hash, item) => hash.update(JSON.stringify(item)), createHash("sha256"));
    const replacement = { ...record, planned: planned.digest("hex") };
    if (overwrite) await out.discardNext();
    const isReplacing = overwrite
      ? (await out.list(results)).length > 0 || (await exists(join(out.path, JOB_FILE)))
      : await goesOnInNext(out, replacement, results, call);
    const job = new JobFolder(isReplacing ? out.next : out, out, results);
    await claimForJob(job.folder, isReplacing ? replacement : record, { results, overwrite }, call);
    if (isReplacing) note(call, `This run works in ${out.next.path}, and replaces what is in ${out.path} at its end.`);
    return job;
  }

  /** Call when the run has come to its end. */
  async finish(): Promise<void> {
    const { folder, out, results } = this;
    if (folder !== out && (await folder.list(results)).length > 0) await out.adoptNext(await out.list(results));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.folder !== this.out && (await this.folder.list(this.results)).length === 0) await this.out.discardNext();
  }
}

/** Only the command that was told to replace the results may finish doing so. A smaller one would lose some. */
async function goesOnInNext({ next }: OutputFolder, asked: JobRecord, results: RegExp, call: Call): Promise<boolean> {
  const begun = (await next.list(results)).length > 0 ? await readJob(next.path) : undefined;
  if (!begun) return false;
  const { planned } = await readJsonObject(join(next.path, JOB_FILE));
  if (begun.kind === asked.kind && planned === asked.planned && !firstChange(begun.settings, asked.settings))
    return true;
  warn(call, `${next.path} holds an unfinished replacement with other options or data. It is left as it is.`);
  return false;
}

/** Makes the folder this job's. Results of the same job stay; any others are refused, or removed with `overwrite`. */
export async function claimForJob(
  folder: OutputFolder,
  record: JobRecord,
  { results, overwrite }: Claim,
  call: Call,
): Promise<void> {
  const found = await folder.list(results);
  const [earlier, at] = [overwrite ? undefined : await readJob(folder.path), { file: folder.path }];
  // Its results have other names, and without its record it could not be resumed.
  if (earlier && earlier.kind !== record.kind) {
    throw new InputError(`other results are here, from \`${earlier.kind}\``, "Choose another --out.", at);
  }
  if (overwrite) for (const name of found) await rm(join(folder.path, name));
  if (overwrite || found.length === 0) {
    return writeJson(join(folder.path, JOB_FILE), snakeKeys({ formatVersion: JOB_VERSION, ...record }));
  }

  const remedy = "Choose another --out, or replace them with --overwrite.";
  if (!earlier) throw new InputError(`other results are here, such as ${found[0]}`, remedy, at);
  const setting = firstChange(earlier.settings, record.settings);
  if (setting) {
    throw new InputError(`the results here were made with another ${flagName(setting[0])} (${setting[1]})`, remedy, at);
  }
  const [name, values] = firstChange(earlier.conditions, record.conditions) ?? [];
  if (name) warn(call, `The job's ${snakeCase(name)} was ${values}, so results may differ from an unbroken run's.`);
}
