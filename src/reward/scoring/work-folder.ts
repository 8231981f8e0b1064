// FILE.partial, where a run keeps its scores until FILE is whole.
import { createReadStream, createWriteStream } from "node:fs";
import { appendFile, open, rename, rm, rmdir, stat, truncate } from "node:fs/promises";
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
import { cachedReceiptPath, hashesOf, readReceipt, type Receipt } from "./receipt.js";

const KIND = "score";
const FILES = {
  /** A line for each batch, with a digest of its rows and their outcomes. */
  journal: "scores.journal",
  copy: "input.copy",
  held: "pairs.held",
  out: "out.draft",
  badRows: "bad-rows.draft",
  /** Is written before the files are put in place. */
  receipt: "out.receipt",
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
    private readonly call: Call,
  ) {}

  static async open(targets: Targets, inputs: Inputs, call: Call): Promise<WorkFolder> {
    const { out, badRows } = targets;
    const path = `${out}.partial`;
    await refuseToReplaceInputs([out, path, badRows ?? out], inputs);
    if (badRows !== undefined) {
      if ((await inputAt(out, [badRows])) ?? (await inputAt(path, [badRows])))
        throw new InputError("--out needs this path", "Give --bad-rows a file of its own.", { file: badRows });
      await checkWritable(join(badRows, ".."), badRows);
    }
    await ownFiles(targets, path, call);
    const job = await readJob(path);
    if (job && job.kind !== KIND)
      throw new InputError(`this folder is from \`${job.kind}\``, "Move it, or choose another --out.", { file: path });
    return new WorkFolder(await OutputFolder.open(path), targets, call);
  }

  pathOf(file: keyof typeof FILES): string {
    return join(this.folder.path, FILES[file]);
  }

  /** A pipe can be read only once, so it is copied. Undefined for anything else. */
  async copyOfPipe(data: string): Promise<string | undefined> {
    const { signal } = this.call;
    const found = await stat(data).catch(() => undefined);
    if (!found || found.isFile() || found.isDirectory()) return undefined;
    const copy = this.pathOf("copy");
    await writing(copy, pipeline(createReadStream(data), createWriteStream(copy), { signal }));
    return copy;
  }

  /** The receipt of an earlier run that finished this request. The files of any other are refused. */
  async finished(isSame: (receipt: Receipt) => Promise<boolean>): Promise<Receipt | undefined> {
    const { receipt, present } = await ownFiles(this.targets, this.folder.path, this.call);
    if (!receipt) return undefined;
    if (!(await isSame(receipt))) throw inTheWay(present[0]!, ", from other rows, options or another scorer");
    if (present.length < receipt.files.length) return undefined;
    // Without a receipt of their own, the scores here are of an unfinished run with --overwrite.
    this.isFinished = await exists(this.pathOf("receipt"));
    return receipt;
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

  /** Puts the finished files in place, --out last. With `remember`, the receipt outlasts this folder. */
  async finish(
    content: AsyncIterable<Uint8Array>,
    badContent: AsyncIterable<Uint8Array>,
    { remember, ...made }: Omit<Receipt, "files"> & { remember: boolean },
  ): Promise<void> {
    const { out, badRows } = this.targets;
    await writeAtomically(this.pathOf("out"), content);
    if (badRows !== undefined) await writeAtomically(this.pathOf("badRows"), badContent);
    const drafts = [this.pathOf("out"), ...(badRows === undefined ? [] : [this.pathOf("badRows")])];
    const receipt = JSON.stringify({ ...made, files: await hashesOf(drafts, this.call) });
    await this.folder.keepHold();
    // Hours may have passed since the first look.
    await ownFiles(this.targets, this.folder.path, this.call);
    await writeAtomically(this.pathOf("receipt"), receipt);
    // A home that cannot be written to is no reason to fail a finished run.
    if (remember) await writeAtomically(cachedReceiptPath(out), receipt).catch(() => {});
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
    const { journal, receipt, ...scratch } = FILES;
    for (const name of [...Object.values(scratch), ...(isSpent ? [journal, JOB_FILE, receipt] : [])])
      await rm(join(path, name), { force: true });
    await this.folder[Symbol.asyncDispose]();
    await rmdir(path).catch(() => {});
  }
}

function inTheWay(file: string, origin = ""): InputError {
  const remedy = "Choose another name, or replace it with --overwrite.";
  return new InputError(`this file is here already${origin}`, remedy, { file });
}

/** The targets that exist. Without --overwrite they must be just as an earlier run wrote them, whose receipt is given. */
async function ownFiles(
  { out, badRows, overwrite }: Targets,
  folder: string,
  call: Call,
): Promise<{ present: string[]; receipt?: Receipt }> {
  const [files, present] = [badRows === undefined ? [out] : [out, badRows], [] as string[]];
  for (const file of files) {
    if (!(await exists(file))) continue;
    if (!(await stat(file)).isFile()) throw new InputError("this is not a plain file", "Name a file.", { file });
    present.push(file);
  }
  if (overwrite || present.length === 0) return { present };
  const receipt = (await readReceipt(join(folder, FILES.receipt))) ?? (await readReceipt(cachedReceiptPath(out)));
  const hashes = receipt ? await hashesOf(present, call) : [];
  const other = present.find((file, index) => !receipt || hashes[index] !== receipt.files[files.indexOf(file)]);
  if (other !== undefined) throw inTheWay(other);
  return { present, receipt };
}

export async function writing(file: string, work: Promise<unknown>): Promise<void> {
  await work.catch((error: unknown) => {
    throw explainWriteFailure(error, file);
  });
}
