import { stat } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { InputError } from "../../base/errors.js";
import { snakeKeys } from "../../base/names.js";
import type { Call } from "../../base/progress.js";
import { writeJson } from "../../formats/files.js";
import type { LatentQuestion } from "../types.js";
import { filesWithShards, isTorchFile } from "./listing.js";
import { FORMAT_VERSION, INDEX_FILE } from "./names.js";
import { CollectionFile } from "./read-file.js";

export { readMetadata } from "./metadata.js";
export { COLLECTION_FILES } from "./names.js";

type Contents =
  | { type: "batch"; batchName: string; numQuestions: number }
  | { type: "question"; questionId: string; isCorrect: boolean; numPaths: number };

interface DatasetIndex {
  formatVersion: number;
  /** ISO 8601. */
  createdAt: string;
  outputDir: string;
  /** All the .pt files: those of `files` and those of `errors`. */
  numFiles: number;
  /** By `filename`, which is relative to the folder. */
  files: ({ filename: string; filepath: string; sizeKb: number } & Contents)[];
  errors: { filename: string; reason: string }[];
}

async function contentsOf(path: string, call: Call): Promise<Contents> {
  const file = new CollectionFile(path);
  let last: LatentQuestion | undefined;
  let numQuestions = 0;
  for await (last of file.questions()) {
    call.signal?.throwIfAborted();
    numQuestions++;
  }
  if (last && file.batchName === undefined) {
    return { type: "question", questionId: last.id, isCorrect: last.isCorrect, numPaths: last.nodes.length };
  }
  return { type: "batch", batchName: file.batchName || basename(path, ".pt"), numQuestions };
}

/** Reads every .pt file of `folder` and of its shards in full, so a file that is listed is sound. */
export async function buildIndex(folder: string, call: Call = {}): Promise<DatasetIndex> {
  const paths = (await filesWithShards(folder, call)).filter(isTorchFile);
  const index: DatasetIndex = {
    formatVersion: FORMAT_VERSION,
    createdAt: new Date().toISOString(),
    outputDir: folder,
    numFiles: paths.length,
    files: [],
    errors: [],
  };
  for (const [done, filepath] of paths.entries()) {
    call.signal?.throwIfAborted();
    const filename = relative(folder, filepath);
    try {
      const contents = await contentsOf(filepath, call);
      index.files.push({ filename, filepath, sizeKb: (await stat(filepath)).size / 1024, ...contents });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const [cause = ""] = error.message.slice(filepath.length).split("\n");
      index.errors.push({ filename, reason: cause.replace(/^[:,] /, "") });
    }
    call.onProgress?.({ kind: "advance", task: "Indexing", done: done + 1, total: paths.length, unit: "files" });
  }
  return index;
}

export async function writeIndex(folder: string, call: Call = {}): Promise<DatasetIndex> {
  const index = await buildIndex(folder, call);
  await writeJson(join(folder, INDEX_FILE), snakeKeys(index));
  return index;
}
