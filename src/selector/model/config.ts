import { realpath } from "node:fs/promises";
import { join, relative, resolve, sep } from "node:path";
import { z } from "zod";
import { camelKeys, snakeKeys } from "../../base/names.js";
import { exists, readJsonObject, writeJson } from "../../formats/files.js";
import { adoptedPath } from "../../runs/output-folder.js";
import { checkVersion } from "../../formats/versions.js";
import { parseSavedConfig, requireTrained } from "../../training/saved-config.js";
import { Answering, withModelPath } from "../answering/record.js";
import { ORDERS, PoolRule } from "../types.js";
import { ItemsFingerprint } from "./fingerprint.js";
import { SELECTOR_CONFIG } from "../../runs/stored-names.js";

export const SELECTOR_WEIGHTS = "selector.safetensors";
export const MAX_SELECTOR_WIDTH = 4096;
const VERSION = 2;

const count = z.int().positive();

const Stage = z.enum(["untrained", "agreement", "likelihood", "supervised", "rce", "grpo"]);

/** A stage's accuracy on the validation queries, and its paired lead over retrieval there. */
const StageScore = z.object({
  stage: Stage,
  order: z.enum(ORDERS),
  accuracy: z.number(),
  lead: z.number(),
  standardError: z.number(),
});
export type StageScore = z.output<typeof StageScore>;

const Validation = z.object({
  /** Global indices. No stage learns from these queries. */
  queries: z.array(z.int().min(0)).min(1),
  retrievalAccuracy: z.number(),
  stages: z.array(StageScore),
  /** No stage beat retrieval, so the selector gives retrieval's choice. Its weights only propose and train on. */
  fallsBack: z.boolean(),
});
export type Validation = z.output<typeof Validation>;

const SelectorConfig = z.object({
  stage: Stage,
  // The defaults are what version 1 implies.
  network: z.enum(["pointer", "reranker"]).default("pointer"),
  order: z.enum(ORDERS).default("best-first"),
  answering: Answering.optional(),
  validation: Validation.optional(),
  embeddingWidth: count.max(2 ** 16),
  width: count.max(MAX_SELECTOR_WIDTH),
  encoder: z.object({ name: z.string(), identity: z.string() }),
  pool: PoolRule,
  shots: count,
  items: ItemsFingerprint,
  /** The options that opened its items and encoder. Paths are absolute here, and relative to the folder in the file. */
  inputs: z.object({ paths: z.record(z.string(), z.string()), options: z.record(z.string(), z.unknown()) }),
});
export type SelectorConfig = z.output<typeof SelectorConfig>;

const StoredConfig = SelectorConfig.extend({ weightsSha256: z.string() });
type StoredConfig = z.output<typeof StoredConfig>;

function withPaths(config: StoredConfig, change: (path: string) => string): StoredConfig {
  const paths = Object.entries(config.inputs.paths).map(([key, path]): [string, string] => [key, change(path)]);
  const answering = config.answering && withModelPath(config.answering, change);
  return { ...config, answering, inputs: { ...config.inputs, paths: Object.fromEntries(paths) } };
}

/** `home` is the folder that the file will lie in, to which its paths are made relative. */
export async function writeSelectorConfig(folder: string, home: string, config: StoredConfig): Promise<void> {
  const base = adoptedPath(await realpath(home));
  const portable = withPaths(config, (path) => relative(base, path).replaceAll(sep, "/"));
  await writeJson(join(folder, SELECTOR_CONFIG), snakeKeys({ formatVersion: VERSION, ...portable }));
}

export const holdsSelector = (folder: string): Promise<boolean> => exists(join(folder, SELECTOR_CONFIG));

export async function readSelectorConfig(folder: string): Promise<StoredConfig> {
  await requireTrained(folder, SELECTOR_CONFIG, "selector");
  const file = join(folder, SELECTOR_CONFIG);
  const stored = await readJsonObject(file);
  checkVersion(stored.format_version, VERSION, file);
  const config = parseSavedConfig(StoredConfig, camelKeys(stored), file);
  const base = adoptedPath(await realpath(folder));
  return withPaths(config, (path) => resolve(base, path));
}
