// What a policy that DPO trained records of its reward. It stands in the policy's own file.
import { join, resolve } from "node:path";
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { camelKeys, snakeCase, snakeKeys } from "../../base/names.js";
import { exists, readJsonObject } from "../../formats/files.js";
import type { ModelFolder } from "../../formats/hub/index.js";
import { POLICY_FILE } from "../../runs/stored-names.js";

const Stored = z.object({
  beta: z.number().positive(),
  /** The log-ratio is divided by the number of tokens. */
  perToken: z.boolean(),
  /** A hub name or a folder. Without it, the reference is the adapter's base. */
  reference: z.string().min(1).optional(),
  referenceFingerprint: z.string(),
  think: z.boolean(),
  /** From `probeDigest`. */
  probeDigest: z.string(),
  /** Only a limit that the user chose. */
  maxLength: z.int().positive().optional(),
  lengthRule: z.enum(["longer", "shorter"]).optional(),
  /** Of the training data. It names that data's word counts in the user's cache. */
  dataDigest: z.string().regex(/^[0-9a-f]+$/),
});

export type ImplicitReward = z.output<typeof Stored>;

/** Undefined for any other model. */
export async function readImplicitReward(folder: string): Promise<ImplicitReward | undefined> {
  const file = join(folder, POLICY_FILE);
  const values = (await exists(file)) ? (await readJsonObject(file)).implicit_reward : undefined;
  if (values === undefined) return undefined;
  const { data, error } = Stored.safeParse(camelKeys(values));
  if (!error) return data;
  const { path, message } = error.issues[0]!;
  const key = snakeCase(["implicitReward", ...path].join("."));
  throw new InputError(`${key}: ${message}`, "Restore the file as it was saved.", { file });
}

/** The keys that it adds to the policy's file. */
export const storedImplicitReward = (implicitReward?: ImplicitReward): object =>
  snakeKeys({ implicitReward }) as object;

/** Opens the same model from any working directory, and after the hub's has been updated. */
export const lastingName = ({ name, path, revision }: ModelFolder): string =>
  revision ? `${name}@${revision}` : resolve(path);
