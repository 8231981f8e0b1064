// Written here because @huggingface/hub does not resume, lock or check a download.
import { createHash } from "node:crypto";
import { constants, createReadStream } from "node:fs";
import { type FileHandle, mkdir, open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errorCode, RunError } from "../../base/errors.js";
import { type Call, note } from "../../base/progress.js";
import { explainWriteFailure, writeFully } from "../files.js";
import { TransientError } from "../http.js";
import type { HubApi } from "./api.js";
import { type HubBlob, isLargeFile, type RepoCache, sizeOf } from "./cache.js";

export interface Download {
  commit: string;
  path: string;
  blob: HubBlob;
  /** Told how many bytes of the file are on disk. */
  onBytes: (count: number) => void;
}

/** How long the lock of a killed process holds up the next. */
const STALE_LOCK_MS = 5000;
const LOCK_POLL_MS = 100;
/** The first try may build on a damaged partial file; the second starts from nothing. */
const TRIES_AT_RIGHT_HASH = 2;

/** Waits for the blob's lock, and returns the function that releases it. */
async function lockBlob(cache: RepoCache, { path, blob, onBytes }: Download, call: Call): Promise<() => Promise<void>> {
  const { lock } = await import("proper-lockfile");
  const lockfilePath = cache.lockPath(blob);
  await mkdir(dirname(lockfilePath), { recursive: true });
  // Losing the lock, as over a laptop's sleep, is harmless: two writers put the same bytes in the same places.
  const options = { lockfilePath, realpath: false, stale: STALE_LOCK_MS, onCompromised: () => {} };
  for (let polls = 0; ; polls++) {
    try {
      const release = await lock(lockfilePath, options);
      return () => release().catch(() => {});
    } catch (error) {
      if (errorCode(error) !== "ELOCKED") throw error;
    }
    if (polls === 0) note(call, `Waiting for another download of ${path}.`);
    onBytes((await sizeOf(cache.partialPath(blob))) ?? 0);
    await sleep(LOCK_POLL_MS);
    call.signal?.throwIfAborted();
  }
}

/** Fetches what `file` lacks, resuming after each interruption. */
async function fill(api: HubApi, file: FileHandle, { commit, path, blob, onBytes }: Download): Promise<void> {
  let stored = Math.min((await file.stat()).size, blob.size);
  onBytes(stored);
  const attempt = async (): Promise<void> => {
    if (stored === blob.size) return;
    const { start, chunks } = await api.read(commit, path, stored);
    let position = start;
    for await (const chunk of chunks) {
      await writeFully(file, chunk, position);
      position += chunk.length;
      stored = Math.min(Math.max(stored, position), blob.size);
      if (position > blob.size) return; // Not the listed file, as its hash will show.
      onBytes(stored);
    }
    if (stored < blob.size) throw new TransientError(`the download of ${path} ended early`);
  };
  await api.connection.withRetries(attempt, () => stored);
}

async function hasRightHash(path: string, blob: HubBlob, call: Call): Promise<boolean> {
  const hash = isLargeFile(blob) ? createHash("sha256") : createHash("sha1").update(`blob ${blob.size}\0`);
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 })) {
    call.signal?.throwIfAborted();
    hash.update(chunk as Buffer);
  }
  return hash.digest("hex") === blob.hash;
}

async function downloadUnderLock(api: HubApi, cache: RepoCache, download: Download): Promise<void> {
  const { blob, path } = download;
  const partial = cache.partialPath(blob);
  await mkdir(dirname(partial), { recursive: true });
  for (let tries = 0; tries < TRIES_AT_RIGHT_HASH; tries++) {
    const file = await open(partial, constants.O_WRONLY | constants.O_CREAT);
    try {
      await fill(api, file, download);
      await file.sync();
    } finally {
      await file.close();
    }
    if (await hasRightHash(partial, blob, api.connection.call)) return rename(partial, cache.blobPath(blob));
    await rm(partial, { force: true });
  }
  throw new RunError(`${path} does not match its checksum, after two downloads\n  Check HF_ENDPOINT and proxies.`);
}

/** Puts one file's content in the cache. A blob appears there only whole and checked. */
export async function downloadBlob(api: HubApi, cache: RepoCache, download: Download): Promise<void> {
  let release: (() => Promise<void>) | undefined;
  try {
    release = await lockBlob(cache, download, api.connection.call);
    if (!(await cache.hasBlob(download.blob))) await downloadUnderLock(api, cache, download);
  } catch (error) {
    // The partial file vanishes when a process that took over our lock finishes first.
    if (errorCode(error) === "ENOENT" && (await cache.hasBlob(download.blob))) return;
    throw explainWriteFailure(error, cache.folder);
  } finally {
    await release?.();
  }
}
