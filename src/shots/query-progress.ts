// Where a query job keeps its results: a JSON file for each query, in a progress folder that shards may share.
import { readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError, withRemedy } from "../base/errors.js";
import { camelKeys, flagName, snakeKeys } from "../base/names.js";
import type { Call } from "../base/progress.js";
import { exists, isObject, readJsonObject, writeAtomically } from "../formats/files.js";
import { OutputFolder } from "../formats/output-folder.js";
import { firstChange, type Settings } from "../formats/settings.js";
import { checkVersion } from "../formats/versions.js";
import { failsEveryRequest } from "../inference/endpoint-errors.js";
import { claimForJob, type JobRecord, readJob } from "../jobs/job-folder.js";
import { inShard, type JobOutcome, type Maker, runJob } from "../jobs/runner.js";
import type { OpenModel, QueryJob, QueuedModel } from "./query-job.js";
import { packQuery } from "./query-parcel.js";

const RESULT_VERSION = 1;
export const RESULT_FILE = /^query_(\d+)\.json$/;
export const SHARD_FILE = "shard.json";
export const WHOLE_PART = "all";
const PART_FOLDER = /^(all|shard_\d+_of_\d+)$/;

/** Each shard has a folder of its own in `path`, with its own lock, and reads the others' results too. */
export class JobProgress<Result> {
  private readonly files = new Map<number, string>();

  private constructor(
    readonly path: string,
    private readonly shard: string | undefined,
    private readonly overwrite: boolean,
  ) {}

  /** Only reads. With `overwrite` it starts out empty, and the old results stay until there is a new one. */
  static async open<Result>(
    path: string,
    { shard, overwrite = false }: { shard?: string; overwrite?: boolean } = {},
  ): Promise<JobProgress<Result>> {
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

  /** Refuses other settings than those of the stored results. Keys that `settings` lacks are not compared. */
  async check(settings: Settings): Promise<void> {
    for (const part of this.overwrite ? [] : await partsOf(this.path)) {
      const change = await changeIn(part, settings);
      if (!change) continue;
      const cause = `the results here were made with another ${flagName(change[0])} (${change[1]})`;
      throw new InputError(cause, "Choose another --out, or replace them with --overwrite.", { file: this.path });
    }
  }

  /** This shard's queries that still need the model, and their calls. */
  async waiting<Query extends { index: number }>(
    job: Pick<QueryJob<Query, Result>, "items" | "callsLeft">,
  ): Promise<{ indices: Set<number>; calls: number }> {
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
    await this.check(record.settings);
    let claimed: Promise<void> | undefined;
    const claim = (): Promise<void> => (claimed ??= this.claim(own, record, call));
    if (!this.overwrite) await claim().then(() => this.scan());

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
          await claim();
          // A result that another shard began is completed where it is, so that there is only ever one.
          const file = this.files.get(index) ?? join(own.path, `query_${index}.json`);
          await rm(join(dirname(file), SHARD_FILE), { force: true });
          await writeAtomically(file, JSON.stringify(snakeKeys({ formatVersion: RESULT_VERSION, index, result })));
          this.files.set(index, file);
        },
      },
      call,
    );
    if (claimed) await this.scan();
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
    const travel = job.travel!;
    const { labels, rule } = travel.asking;
    const settings = { answering: open.answering, labels, rule, stage: travel.settings };
    return {
      queue: open.queue,
      folder: this.ownFolder,
      offer: { kind: job.kind, ...open.offer, settings },
      pack: async (query, attach) =>
        packQuery(query.index, travel.sequences(query, await this.read(query.index)), travel.asking, attach),
      unpack: async (query, output, call) => travel.complete(query, output, call, await this.read(query.index)),
    };
  }

  private async claim(own: OutputFolder, record: JobRecord, call: Call): Promise<void> {
    for (const part of this.overwrite ? await partsOf(this.path) : []) {
      // Another shard with the same settings may be running now.
      const isStale = this.shard === undefined || (await changeIn(part, record.settings));
      if (part !== own.path && isStale) await rm(part, { recursive: true, force: true });
    }
    await claimForJob(own, record, { results: RESULT_FILE, overwrite: this.overwrite }, call);
  }

  private async scan(): Promise<void> {
    for (const part of await partsOf(this.path)) {
      for (const [index, file] of await resultsIn(part)) if (!this.files.has(index)) this.files.set(index, file);
    }
  }
}

/** The progress of the job that ends in `file`. A file that no job here made is not replaced unasked. */
export async function progressOf<Result>(
  file: string,
  options: { shard?: string; overwrite: boolean },
): Promise<JobProgress<Result>> {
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

export async function resultsIn(part: string): Promise<[index: number, file: string][]> {
  const found = (await readdir(part)).map((name) => RESULT_FILE.exec(name)).filter((match) => match !== null);
  return found.map(([name, index]) => [Number(index), join(part, name)]);
}

async function changeIn(part: string, settings: Settings): Promise<ReturnType<typeof firstChange>> {
  const earlier = (await resultsIn(part)).length > 0 ? await readJob(part) : undefined;
  return earlier && firstChange(earlier.settings, { ...earlier.settings, ...settings });
}
