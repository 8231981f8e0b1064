import { mkdir, readdir, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { errorCode, InputError } from "../base/errors.js";
import { explainWriteFailure } from "./files.js";

const STAGING = ".staging";
const TEMPORARY = /^\..*\.[0-9a-f]{12}\.tmp$/;
/** A lock that has not been refreshed for this long belongs to a process that was killed. */
const STALE_LOCK_MS = 5000;

export async function refuseOwnInputs(path: string, inputs: readonly string[]): Promise<void> {
  const own = await realpath(path).catch(() => undefined);
  for (const input of inputs) {
    if ((await realpath(input)) !== own) continue;
    throw new InputError("this job reads this folder, so it cannot also write to it", "Choose another --out.", {
      file: path,
    });
  }
}

/** A folder that one process at a time writes results to. */
export class OutputFolder implements AsyncDisposable {
  /** Absent while the lock is not held. */
  private unlock?: () => Promise<void>;

  private constructor(readonly path: string) {}

  /** `inputs` are folders that the job reads, and so must not replace. */
  static async open(path: string, inputs: readonly string[] = []): Promise<OutputFolder> {
    try {
      await mkdir(path, { recursive: true });
      await refuseOwnInputs(path, inputs);
      const folder = new OutputFolder(path);
      await folder.keepHold();
      const leftovers = (await readdir(path)).filter((name) => name === STAGING || TEMPORARY.test(name));
      for (const name of leftovers) await rm(join(path, name), { recursive: true, force: true });
      return folder;
    } catch (error) {
      throw explainWriteFailure(error, path);
    }
  }

  /** The lock lapses while a process is suspended. This takes it again, unless another run has done so. */
  async keepHold(): Promise<void> {
    const { lock } = await import("proper-lockfile");
    try {
      this.unlock ??= await lock(this.path, {
        lockfilePath: join(this.path, ".lock"),
        stale: STALE_LOCK_MS,
        update: 1000,
        retries: { retries: 14, factor: 1, minTimeout: 500 },
        onCompromised: () => (this.unlock = undefined),
      });
    } catch (error) {
      if (errorCode(error) !== "ELOCKED") throw error;
      throw new InputError("another run is writing here", "Wait for it, or choose another --out.", { file: this.path });
    }
  }

  async list(pattern: RegExp): Promise<string[]> {
    return (await readdir(this.path)).filter((name) => pattern.test(name));
  }

  /**
   * Replaces the files that match `replaces` with those that `write` makes. The old ones stay until the new are whole.
   * Weights leave first and arrive last, so a mixture of the two never loads.
   */
  async publish(replaces: RegExp, write: (folder: string) => Promise<void>): Promise<void> {
    await this.keepHold();
    const staging = join(this.path, STAGING);
    const weightsLast = (names: string[]): string[] =>
      names.toSorted((a, b) => Number(a.includes(".safetensors")) - Number(b.includes(".safetensors")));
    try {
      await mkdir(staging, { recursive: true });
      await write(staging);
      for (const name of weightsLast(await this.list(replaces)).reverse()) await rm(join(this.path, name));
      for (const name of weightsLast(await readdir(staging))) await rename(join(staging, name), join(this.path, name));
    } catch (error) {
      throw explainWriteFailure(error, this.path);
    } finally {
      await rm(staging, { recursive: true, force: true });
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.unlock?.().catch(() => {}); // It may have lapsed already.
  }
}
