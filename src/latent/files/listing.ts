import type { Dirent } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { errorCode, InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { explainReadFailure } from "../../formats/files.js";
import { questionIndex } from "./names.js";

export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** Hidden names are left out: they are temporary files, locks, or the `._` twins that macOS adds. */
async function visibleEntries(folder: string): Promise<Dirent[]> {
  try {
    return (await readdir(folder, { withFileTypes: true })).filter(({ name }) => !name.startsWith("."));
  } catch (error) {
    if (errorCode(error) !== "ENOENT" && errorCode(error) !== "ENOTDIR") throw explainReadFailure(error, folder);
    throw new InputError("no such folder", "Check the path.", { file: folder });
  }
}

/** The paths of the files in `folder`, sorted. A folder that does not exist has none. */
export async function filesIn(folder: string): Promise<string[]> {
  const entries = (await isFolder(folder)) ? await visibleEntries(folder) : [];
  return entries.flatMap((entry) => (entry.isDirectory() ? [] : [join(folder, entry.name)])).sort();
}

/** The same, with the files of the folders directly below, where shards lie. */
export async function filesWithShards(folder: string, call: Call = {}): Promise<string[]> {
  const groups: string[][] = [];
  for (const entry of await visibleEntries(folder)) {
    const path = join(folder, entry.name);
    try {
      groups.push(!entry.isFile() && (await isFolder(path)) ? await filesIn(path) : [path]);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      warn(call, `${path}: this folder cannot be opened, so it is left out`);
    }
  }
  return groups.flat().sort();
}

export const isTorchFile = (path: string): boolean => path.endsWith(".pt");

/** The question files among `paths` by index, and the newest first where two have the same. */
export function questionFiles(paths: readonly string[]): string[] {
  const files = paths.flatMap((path) => {
    const index = questionIndex(basename(path));
    return index === undefined ? [] : [{ path, index }];
  });
  return files
    .sort((a, b) => a.index - b.index || basename(b.path).localeCompare(basename(a.path), "en"))
    .map(({ path }) => path);
}
