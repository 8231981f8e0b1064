import { basename } from "node:path";
import { InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { exists } from "../../formats/files.js";
import type { LatentQuestion } from "../types.js";
import { fingerprint, HiddenSize } from "./checks.js";
import { filesWithShards, isFolder, isTorchFile, questionFiles } from "./listing.js";
import { isCovered } from "./metadata.js";
import { questionIndex } from "./names.js";
import { CollectionFile } from "./read-file.js";
import { type Repair, REPAIRS } from "./repairs.js";

type ReadOptions = Call & {
  /** Takes each bad file, and each bad question of a batch, and the reading goes on. Without it the first one throws. */
  onError?: (file: string, error: InputError) => void;
};

const isQuestionFile = (file: string): boolean => questionIndex(basename(file)) !== undefined;

/** Question files come first, so that a batch that only repeats them need not be read. */
async function filesOf(path: string, call: Call): Promise<string[]> {
  if (!(await exists(path))) throw new InputError("no such file or folder", "Check the path.", { file: path });
  if (!(await isFolder(path))) return [path];
  const files = (await filesWithShards(path, call)).filter(isTorchFile);
  if (files.length > 0) return [...questionFiles(files), ...files.filter((file) => !isQuestionFile(file))];
  const remedy = "Name the folder that `collect latent` wrote to.";
  throw new InputError("no .pt file is in this folder, or directly below it", remedy, { file: path });
}

async function* soundQuestions(
  file: CollectionFile,
  hiddenSize: HiddenSize,
  { onError }: ReadOptions,
): AsyncGenerator<LatentQuestion> {
  try {
    for await (const question of file.questions(onError && ((error) => onError(file.path, error)))) {
      hiddenSize.check(question, file.path);
      yield question;
    }
  } catch (error) {
    if (!onError || !(error instanceof InputError)) throw error;
    onError(file.path, error);
  }
}

/** Each distinct question of some folders, question files or batch files, one at a time. */
export async function* readCollection(
  paths: string | readonly string[],
  options: ReadOptions = {},
): AsyncIterable<LatentQuestion> {
  const groups: string[][] = [];
  for (const path of typeof paths === "string" ? [paths] : paths) groups.push(await filesOf(path, options));
  const files = groups.flat();
  const seen = new Set<string>();
  const reported = new Set<Repair>();
  const hiddenSize = new HiddenSize();

  for (const [done, path] of files.entries()) {
    options.signal?.throwIfAborted();
    const file = new CollectionFile(path);
    const isRepeat = !isQuestionFile(path) && (await isCovered(path, seen));
    for await (const question of isRepeat ? [] : soundQuestions(file, hiddenSize, options)) {
      options.signal?.throwIfAborted();
      for (const repair of file.repairs) {
        if (!reported.has(repair)) warn(options, `${path}: ${REPAIRS[repair]}`);
        reported.add(repair);
      }
      const hash = fingerprint(question);
      if (seen.has(hash)) continue;
      seen.add(hash);
      yield question;
    }
    options.onProgress?.({ kind: "advance", task: "Reading", done: done + 1, total: files.length, unit: "files" });
  }
}
