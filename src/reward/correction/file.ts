import { realpath } from "node:fs/promises";
import { join, relative, resolve, sep } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { camelKeys, snakeCase, snakeKeys } from "../../base/names.js";
import { exists, readJsonObject, writeJson } from "../../formats/files.js";
import type { ModelFolder } from "../../formats/hub/index.js";
import { checkVersion } from "../../formats/versions.js";
import { CORRECTION_FILE } from "../../runs/stored-names.js";
import { ENDINGS, FORMATS, POOLINGS } from "../rendering.js";

const VERSION = 1;
const RESTORE = "Restore the file as it was saved, or fit it again with `rewardtree debias`.";

const isRising = (values: number[]): boolean => values.every((value, i) => i === 0 || value > values[i - 1]!);
/** Far beyond any score, and far from overflow. */
const bounded = z.number().min(-1e100).max(1e100);

const Stored = z
  .object({
    scorer: z.object({
      kind: z.enum(["checkpoint", "server", "judge", "own"]),
      name: z.string(),
      identity: z.string(),
      /** Of a checkpoint: a hub name, or a path from the correction's folder that begins with a dot. */
      model: z.string().min(1).optional(),
      /** The changes to a checkpoint's own encoding that it was fitted with. */
      encoding: z
        .object({
          format: z.enum(FORMATS),
          separator: z.string(),
          ending: z.enum(ENDINGS),
          maxLength: z.int().positive(),
          pooling: z.enum(POOLINGS),
          keepMarkers: z.boolean(),
        })
        .partial()
        .optional(),
    }),
    lengths: z
      .array(
        z
          .int()
          .min(0)
          .max(2 ** 32),
      )
      .min(1)
      .refine(isRising, "they must rise"),
    amounts: z.array(bounded),
    calibration: z.object({ scale: bounded, offset: bounded }).optional(),
  })
  .refine(({ lengths, amounts }) => lengths.length === amounts.length, {
    path: ["amounts"],
    message: "there must be one for each length",
  });

export type StoredCorrection = z.output<typeof Stored>;
export type Correction = StoredCorrection & { folder: string };

export const holdsCorrection = (folder: string): Promise<boolean> => exists(join(folder, CORRECTION_FILE));

export async function readCorrection(folder: string): Promise<Correction> {
  if (!(await holdsCorrection(folder))) {
    const remedy = "Name a folder that `rewardtree debias` wrote.";
    throw new InputError(`there is no ${CORRECTION_FILE} here`, remedy, { file: folder });
  }
  const file = join(folder, CORRECTION_FILE);
  const values = await readJsonObject(file);
  checkVersion(values.format_version, VERSION, file);
  const { data, error } = Stored.safeParse(camelKeys(values));
  if (!error) return { ...data, folder };
  const { path, message } = error.issues[0]!;
  throw new InputError(`${snakeCase(path.join("."))}: ${message}`, RESTORE, { file });
}

export const writeCorrection = (folder: string, correction: StoredCorrection): Promise<void> =>
  writeJson(join(folder, CORRECTION_FILE), snakeKeys({ formatVersion: VERSION, ...correction }));

/** A path is relative, so that the two folders can be moved together. */
export async function referenceTo({ path, name, revision }: ModelFolder, from: string): Promise<string> {
  if (revision) return `${name}@${revision}`;
  return `./${relative(await realpath(from), await realpath(path)).replaceAll(sep, "/")}`.replace(/^\.\/(?=\.\.)/, "");
}

/** The checkpoint that a correction stands for. */
export async function correctedModel({ folder, scorer: { model } }: Correction): Promise<string> {
  const fail = (cause: string, flags: string): InputError =>
    new InputError(cause, `Name the scorer ${flags}, and give this folder as --correction.`, { file: folder });
  // An address is never stored, since it may hold a key, and a file must not decide where texts are sent.
  if (model === undefined) throw fail("this corrects a server, a judge or a function", "as you did to fit it");
  if (!model.startsWith(".")) return model;
  const path = resolve(await realpath(folder), model);
  if (await exists(path)) return path;
  throw fail(`the model that this corrects is no longer at ${path}`, "with --model");
}
