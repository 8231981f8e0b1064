// Where a query job keeps its results: a JSON file for each query, in a progress folder that shards may share.
import { readdir, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError, withRemedy } from "../base/errors.js";
import { camelKeys, snakeKeys } from "../base/names.js";
import type { Call } from "../base/progress.js";
import { DerivedFile } from "../runs/derived-file.js";
import { checkWritable, exists, isObject, readJsonObject, writeAtomically } from "../formats/files.js";
import { NEXT, OutputFolder } from "../runs/output-folder.js";
import type { Settings } from "../runs/settings.js";
import { checkVersion } from "../formats/versions.js";
import { failsEveryRequest } from "../inference/endpoints/errors.js";
import { JobFolder, planOf } from "../jobs/job-folder.js";
import { continues, type JobRecord, readJob, refuseOtherSettings } from "../runs/record.js";
import { JOB_FILE } from "../runs/stored-names.js";
import { inShard, type JobOutcome, type Maker, runJob } from "../jobs/runner.js";
import type { OpenModel, QueryJob, QueuedModel } from "./query-job.js";
import { packQuery } from "./query-payload.js";

const RESULT_VERSION = 1;
export const RESULT_FILE = /^query_(\d+)\.json$/;
export const SHARD_FILE = "shard.json";
export const WHOLE_PART = "all";
const WRITTEN_FILE = "written.json";
const PART_FOLDER = /^(all|shard_\d+_of_\d+)$/;

interface ProgressOptions {
  shard?: string;
  overwrite?: boolean;
  dryRun?: boolean;
}

/** Each shard has a folder of its own in `path`, with its own lock, and reads the others' results too. */
export class JobProgress<Result> {
  private readonly files = new Map<number, string>();
  /** Whether the results are those of a replacement, which is made in the own folder's `next`. */
  private isReplacing: boolean;
  private settings: Settings = {};

  private constructor(
    readonly path: string,
    private readonly shard: string | undefined,
    private readonly overwrite: boolean,
  ) {
    this.isReplacing = overwrite;
  }

  /** Leaves nothing behind, but refuses a folder that a run could not write to. With `overwrite` it starts out empty, and the old results stay until the run has ended. */
  static async open<Result>(
    path: string,
    { shard, overwrite = false, dryRun = false }: ProgressOptions = {},
  ): Promise<JobProgress<Result>> {
    if (!dryRun) for (const folder of [dirname(path), path]) await checkWritable(folder);
    const progress = new JobProgress<Result>(path, shard, overwrite);
    if (!overwrite) await progress.scan();
    return progress;
  }

  get size(): number {
    return this.files.size;
  }

  /** The result file of this shard's queries alone, for `merge`. It is there only while no result is newer. */
  get shardFile(): string {
    return join(this.ownFolder, SHARD_FILE);
  }

  private get ownFolder(): string {
    return join(this.path, this.shard === undefined ? WHOLE_PART : `shard_${this.shard.replace("/", "_of_")}`);
  }

  /** What the stored results were made with, unless they are to be replaced. */
  async storedSettings(): Promise<Settings | undefined> {
    const [file] = this.files.values();
    return file === undefined ? undefined : (await readJob(dirname(file)))?.settings;
  }

  has(index: number): boolean {
    return this.files.has(index);
  }

  async read(index: number): Promise<Result | undefined> {
    const file = this.files.get(index);
    if (file === undefined) return undefined;
    const remedy = "Remove this file, and the same command makes it again.";
    const stored = await readJsonObject(file).catch((error: unknown) => {
      throw withRemedy(error, remedy);
    });
    checkVersion(stored.format_version, RESULT_VERSION, file);
    if (stored.index !== index || !isObject(stored.result)) {
      throw new InputError(`it holds no result for query ${index}`, remedy, { file });
    }
    return camelKeys(stored.result) as Result;
  }

  /** Writes the file that the job ends in, through `make`. Edits to it are kept. */
  writeResult(file: string, make: (path: string) => Promise<void>, call: Call): Promise<void> {
    return resultFile(file, this.path).write(make, call, this.isReplacing);
  }

  /**
   * Refuses other settings than those of the stored results. Keys that `settings` lacks are not compared.
   * A replacement that was cut short goes on if it has these settings, and the `plan` where that is known.
   */
  async check(settings: Settings, plan?: string): Promise<void> {
    this.settings = settings;
    if (this.overwrite) return;
    const next = join(this.ownFolder, NEXT);
    const begun = await jobIn(next);
    this.isReplacing =
      !!begun && continues(begun, { ...withSettings(begun, settings), planned: plan ?? begun.planned });
    await this.scan(this.isReplacing ? [next] : undefined);
    for (const part of this.isReplacing ? [] : await partsOf(this.path)) {
      const earlier = await jobIn(part);
      if (earlier) refuseOtherSettings(earlier.settings, withSettings(earlier, settings).settings, this.path);
    }
  }

  /** This shard's queries that still need the model, and their calls. */
  async waiting<Query extends { index: number }>(
    job: Pick<QueryJob<Query, Result>, "items" | "callsLeft">,
  ): Promise<{ indices: Set<number>; calls: number }> {
    if (this.isReplacing) await this.check(this.settings, planOf(this.ownIndices(job)));
    const left = { indices: new Set<number>(), calls: 0 };
    for (const query of inShard(job.items, this.shard)) {
      const calls = job.callsLeft(query, await this.read(query.index));
      if (calls > 0) left.indices.add(query.index);
      left.calls += calls;
    }
    return left;
  }

  async run<Query extends { index: number }>(
    job: QueryJob<Query, Result>,
    open: OpenModel | QueuedModel,
    call: Call,
  ): Promise<JobOutcome> {
    const about = open.record;
    const record = { kind: job.kind, settings: { ...job.settings, ...about.settings }, conditions: about.conditions };
    await using own = await OutputFolder.open(this.ownFolder);
    const asked = this.ownIndices(job);
    await this.check(record.settings, planOf(asked));
    const [{ overwrite }, hasOthers] = [this, (await partsOf(this.path)).length > 1];
    await using claimed = await JobFolder.claim(
      own,
      record,
      { results: RESULT_FILE, overwrite, items: asked, hasOthers },
      call,
    );

    const items = inShard(job.items, this.shard);
    const { indices } = await this.waiting(job);
    const outcome = await runJob(
      {
        unit: "item",
        items,
        finished: new Set(items.map(({ index }) => index).filter((index) => !indices.has(index))),
        maker: this.maker(job, open),
        save: async ({ index }, result) => {
          await own.keepHold();
          // A result that another shard began is completed where it is, so that there is only ever one.
          const file = this.files.get(index) ?? join(claimed.folder.path, `query_${index}.json`);
          await rm(join(dirname(file), SHARD_FILE), { force: true });
          await writeAtomically(file, JSON.stringify(snakeKeys({ formatVersion: RESULT_VERSION, index, result })));
          this.files.set(index, file);
        },
      },
      call,
    );
    if (this.isReplacing && this.size === 0) return outcome;
    await claimed.finish(() => dropReplaced(own.path, record.settings, this.shard === undefined ? undefined : asked));
    await this.scan();
    return outcome;
  }

  private maker<Query extends { index: number }>(
    job: QueryJob<Query, Result>,
    open: OpenModel | QueuedModel,
  ): Maker<Query, Result> {
    if (!("queue" in open)) {
      return {
        concurrency: open.model.concurrency,
        isFatal: failsEveryRequest,
        run: async (query, call) => job.run(query, open.model, call, await this.read(query.index)),
      };
    }
    const codec = job.codec!;
    const { labels, rule } = codec.asking;
    const settings = { answering: open.answering, labels, rule, stage: codec.settings };
    return {
      queue: open.queue,
      folder: this.ownFolder,
      offer: { kind: job.kind, ...open.offer, settings },
      pack: async (query, attach) =>
        packQuery(query.index, codec.sequences(query, await this.read(query.index)), codec.asking, attach),
      unpack: async (query, output, call) => codec.complete(query, output, call, await this.read(query.index)),
    };
  }

  private ownIndices({ items }: { items: readonly { index: number }[] }): number[] {
    return inShard(items, this.shard).map(({ index }) => index);
  }

  private async scan(parts?: string[]): Promise<void> {
    this.files.clear();
    for (const part of parts ?? (await partsOf(this.path))) {
      for (const [index, file] of await resultsIn(part)) if (!this.files.has(index)) this.files.set(index, file);
    }
  }
}

export const resultFile = (file: string, progress: string): DerivedFile =>
  new DerivedFile(file, join(progress, WRITTEN_FILE));

/**
 * Removes what the replacement in `own` takes the place of in other parts. A shard, which gives its `indices`, leaves
 * the other queries' results if they have its settings. Another shard's lock and unfinished replacement always stay.
 */
export async function dropReplaced(own: string, settings: Settings, indices?: readonly number[]): Promise<void> {
  const replaced = new Set(indices);
  await rm(join(own, SHARD_FILE), { force: true });
  for (const part of await partsOf(dirname(own))) {
    if (part === own) continue;
    const earlier = indices && (await jobIn(part));
    const isStale = !indices || (!!earlier && !continues(earlier, withSettings(earlier, settings)));
    const files = (await resultsIn(part)).filter(([index]) => isStale || replaced.has(index)).map(([, file]) => file);
    if (!isStale && files.length === 0) continue;
    for (const file of [join(part, SHARD_FILE), ...files]) await rm(file, { force: true });
    if (!isStale) continue;
    await rm(join(part, JOB_FILE), { force: true });
    if ((await readdir(part)).length === 0) await rmdir(part);
  }
}

/** The progress of the job that ends in `file`. A file that no job here made is not replaced unasked. */
export async function progressOf<Result>(file: string, options: ProgressOptions): Promise<JobProgress<Result>> {
  const progress = await JobProgress.open<Result>(file.replace(/\.json$/, ".progress"), options);
  if (options.overwrite || progress.size > 0 || !(await exists(file))) return progress;
  throw new InputError("this file is here already", "Choose another --out, or replace it with --overwrite.", { file });
}

export async function partsOf(path: string): Promise<string[]> {
  const names = (await exists(path)) ? await readdir(path) : [];
  return names
    .filter((name) => PART_FOLDER.test(name))
    .sort()
    .map((name) => join(path, name));
}

export function queryIndex(name: string): number | undefined {
  const match = RESULT_FILE.exec(name);
  return match ? Number(match[1]) : undefined;
}

export async function resultsIn(part: string): Promise<[index: number, file: string][]> {
  const names = (await exists(part)) ? await readdir(part) : [];
  return names.filter((name) => RESULT_FILE.test(name)).map((name) => [queryIndex(name)!, join(part, name)]);
}

/** The record of a part that has results. */
const jobIn = async (part: string): Promise<JobRecord | undefined> =>
  (await resultsIn(part)).length > 0 ? readJob(part) : undefined;

const withSettings = (job: JobRecord, settings: Settings): JobRecord => ({
  ...job,
  settings: { ...job.settings, ...settings },
});
