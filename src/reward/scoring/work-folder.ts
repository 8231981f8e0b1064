// FILE.partial, where a run keeps its scores until FILE is whole.
import { createReadStream, createWriteStream } from "node:fs";
import { appendFile, open, rename, rm, rmdir, stat, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { digest } from "../../base/digest.js";
import { InputError } from "../../base/errors.js";
import { tryParseJson } from "../../base/json.js";
import type { Call } from "../../base/progress.js";
import { checkWritable, exists, explainWriteFailure, isObject, writeAtomically } from "../../formats/files.js";
import { inputAt, type Inputs, OutputFolder, refuseToReplaceInputs } from "../../runs/output-folder.js";
import { readJob, writeRecord } from "../../runs/record.js";
import { JOB_FILE } from "../../runs/stored-names.js";
import { type Outcome, Outcomes } from "./outcomes.js";

const KIND = "score";
const FILES = {
  /** A line for each batch, with a digest of its rows and their outcomes. */
  journal: "scores.journal",
  copy: "input.copy",
  held: "pairs.held",
  out: "out.draft",
  badRows: "bad-rows.draft",
  /** While it is there, the files at --out and --bad-rows may be this run's own. */
  placing: "out.placing",
};

export interface Targets {
  out: string;
  badRows?: string;
  overwrite: boolean;
}

export class WorkFolder implements AsyncDisposable {
  private isFinished = false;

  private constructor(
    private readonly folder: OutputFolder,
    private readonly targets: Targets,
  ) {}

  static async open(targets: Targets, inputs: Inputs): Promise<WorkFolder> {
    const { out, badRows } = targets;
    const path = `${out}.partial`;
    await refuseToReplaceInputs([out, path, badRows ?? out], inputs);
    if (badRows !== undefined) {
      if ((await inputAt(out, [badRows])) ?? (await inputAt(path, [badRows])))
        throw new InputError("--out needs this path", "Give --bad-rows a file of its own.", { file: badRows });
      await checkWritable(join(badRows, ".."), badRows);
    }
    await refuseFiles(targets, path);
    const job = await readJob(path);
    if (job && job.kind !== KIND)
      throw new InputError(`this folder is from \`${job.kind}\``, "Move it, or choose another --out.", { file: path });
    return new WorkFolder(await OutputFolder.open(path), targets);
  }

  pathOf(file: keyof typeof FILES): string {
    return join(this.folder.path, FILES[file]);
  }

  /** A pipe can be read only once, so it is copied. Undefined for anything else. */
  async copyOfPipe(data: string, { signal }: Call): Promise<string | undefined> {
    const found = await stat(data).catch(() => undefined);
    if (!found || found.isFile() || found.isDirectory()) return undefined;
    const copy = this.pathOf("copy");
    await writing(copy, pipeline(createReadStream(data), createWriteStream(copy), { signal }));
    return copy;
  }

  /** The outcomes of the first rows, from an earlier run. With --overwrite, those that no longer apply are dropped. */
  async resume(identity: string, checks: readonly number[]): Promise<Outcomes> {
    const [{ path }, { overwrite }, journal] = [this.folder, this.targets, this.pathOf("journal")];
    const [outcomes, job] = [new Outcomes(), await readJob(path)];
    if (job?.settings.scorer !== identity) {
      if (!overwrite && (await this.hasScores())) {
        const remedy = "Give the same scorer and options as before, choose another --out, or add --overwrite.";
        throw new InputError("the scores here are from another scorer, or other settings of it", remedy, {
          file: path,
        });
      }
      await rm(journal, { force: true });
      await writeRecord(path, { kind: KIND, settings: { scorer: identity }, conditions: {} });
    }
    await using file = await open(journal, "a+");
    const { size } = await file.stat();
    let whole = 0;
    for await (const line of file.readLines({ start: 0, autoClose: false })) {
      const [batch, end] = [tryParseJson(line), whole + Buffer.byteLength(line) + 1];
      // A kill may leave the last line unfinished.
      if (end > size || !isObject(batch) || !Array.isArray(batch.outcomes)) break;
      const first = outcomes.scores.length;
      if (batch.rows !== digest(checks.slice(first, first + batch.outcomes.length))) {
        if (overwrite) break;
        const remedy = "Give the same data and --shard as before, choose another --out, or add --overwrite.";
        throw new InputError(`the scores here are of other rows, from about row ${first + 1} on`, remedy, {
          file: path,
        });
      }
      for (const outcome of batch.outcomes as Outcome[]) outcomes.add(outcome);
      whole = end;
    }
    await truncate(journal, whole);
    return outcomes;
  }

  async save(checks: readonly number[], outcomes: readonly Outcome[]): Promise<void> {
    await this.folder.keepHold();
    const journal = this.pathOf("journal");
    await writing(journal, appendFile(journal, `${JSON.stringify({ rows: digest(checks), outcomes })}\n`));
  }

  /** Puts the finished files in place, --out last. */
  async finish(content: AsyncIterable<Uint8Array>, badContent: AsyncIterable<Uint8Array>): Promise<void> {
    const { out, badRows } = this.targets;
    await writeAtomically(this.pathOf("out"), content);
    if (badRows !== undefined) await writeAtomically(this.pathOf("badRows"), badContent);
    await this.folder.keepHold();
    // Hours may have passed since the first look.
    await refuseFiles(this.targets, this.folder.path);
    await writing(out, writeFile(this.pathOf("placing"), ""));
    if (badRows !== undefined) await writeAtomically(badRows, createReadStream(this.pathOf("badRows")));
    await writing(out, rename(this.pathOf("out"), out));
    this.isFinished = true;
  }

  private async hasScores(): Promise<boolean> {
    return ((await stat(this.pathOf("journal")).catch(() => undefined))?.size ?? 0) > 0;
  }

  /** The folder stays only if it has scores that a rerun can use, or files that are not ours. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { path } = this.folder;
    // Another run may have taken the folder while this one was suspended.
    if (
      !(await this.folder.keepHold().then(
        () => true,
        () => false,
      ))
    )
      return;
    const isSpent = this.isFinished || !(await this.hasScores());
    const { journal, placing, ...scratch } = FILES;
    for (const name of [...Object.values(scratch), ...(isSpent ? [journal, JOB_FILE] : [])])
      await rm(join(path, name), { force: true });
    await this.folder[Symbol.asyncDispose]();
    await rm(join(path, placing), { force: true });
    await rmdir(path).catch(() => {});
  }
}

async function refuseFiles({ out, badRows, overwrite }: Targets, folder: string): Promise<void> {
  const mayReplace = overwrite || (await exists(join(folder, FILES.placing)));
  for (const file of badRows === undefined ? [out] : [out, badRows]) {
    if (!(await exists(file))) continue;
    if (!(await stat(file)).isFile()) throw new InputError("this is not a plain file", "Name a file.", { file });
    if (!mayReplace)
      throw new InputError("this file is here already", "Choose another name, or replace it with --overwrite.", {
        file,
      });
  }
}

export async function writing(file: string, work: Promise<unknown>): Promise<void> {
  await work.catch((error: unknown) => {
    throw explainWriteFailure(error, file);
  });
}
