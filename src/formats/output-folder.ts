import { mkdir, readdir, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { errorCode, InputError } from "../base/errors.js";
import { explainWriteFailure } from "./files.js";

const STAGING = ".staging";
const TEMPORARY = /^\..*\.[0-9a-f]{12}\.tmp$/;
/** A lock that has not been refreshed for this long belongs to a process that was killed. */
const STALE_LOCK_MS = 5000;

/** A folder that one process at a time writes results to. */
export class OutputFolder implements AsyncDisposable {
  private constructor(
    readonly path: string,
    private readonly unlock: () => Promise<void>,
  ) {}

  /** `inputs` are folders that the job reads, and so must not replace. */
  static async open(path: string, inputs: readonly string[] = []): Promise<OutputFolder> {
    try {
      await mkdir(path, { recursive: true });
      const own = await realpath(path);
      for (const input of inputs) {
        if ((await realpath(input)) !== own) continue;
        throw new InputError("this job reads this folder, so it cannot also write to it", "Choose another --out.", {
          file: path,
        });
      }
      const { lock } = await import("proper-lockfile");
      const unlock = await lock(path, {
        lockfilePath: join(path, ".lock"),
        stale: STALE_LOCK_MS,
        update: 1000,
        retries: { retries: 14, factor: 1, minTimeout: 500 },
        // The default throws out of a timer, which would end a healthy run after the machine slept.
        onCompromised: () => {},
      });
      const leftovers = (await readdir(path)).filter((name) => name === STAGING || TEMPORARY.test(name));
      for (const name of leftovers) await rm(join(path, name), { recursive: true, force: true });
      return new OutputFolder(path, unlock);
    } catch (error) {
      if (errorCode(error) !== "ELOCKED") throw explainWriteFailure(error, path);
      throw new InputError("another run is writing here", "Wait for it, or choose another --out.", { file: path });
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
    await this.unlock().catch(() => {}); // It may have lapsed already.
  }
}
