// Tells what kind of thing a path holds, and describes it.
import { stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { InputError } from "../base/errors.js";
import { flagName } from "../base/names.js";
import { sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { type ResponseCollection, summariseResponses } from "../critic/collection-files.js";
import { ColumnUsage, columnMap } from "../formats/rows/field-names.js";
import { exists } from "../formats/files.js";
import { looksLikeHubName } from "../formats/hub/index.js";
import { NEXT } from "../runs/output-folder.js";
import { readRows } from "../formats/rows/read.js";
import { readRun, type RunRecord } from "../runs/record.js";
import { PRM_CONFIG, RUN_FILE, SELECTOR_CONFIG } from "../runs/stored-names.js";
import { describePrm, type PrmDescription } from "../latent/prm/load.js";
import { parameterCount } from "../models/memory.js";
import { openAnySource } from "../models/source.js";
import { holdsCorrection, readCorrection, type StoredCorrection } from "../reward/correction/file.js";
import { readCard } from "../reward/card.js";
import { holdsBareResponses, loadFeedback, loadResponses } from "../data/load.js";
import { FEEDBACK_FIELDS } from "../data/row-kinds.js";
import { textKey } from "../data/text.js";
import type { FeedbackCounts } from "../data/types.js";
import type { EncodingSettings } from "../reward/encoding.js";
import { type LengthBaseline, lengthBaselineOf } from "../reward/metrics.js";
import { holdsSelector } from "../selector/model/config.js";
import { type CollectionSummary, findCollection, inspectCollection } from "./collection.js";
import {
  type BeamFileSummary,
  inspectBeams,
  inspectSelector,
  type RlFileSummary,
  type SelectorSummary,
  shotFileKind,
} from "../selector/inspect.js";
import { inspectRl } from "../report/rl-page.js";
import { stepFolders } from "../steps/data.js";
import { inspectSteps, type StepsSummary } from "./steps.js";
import { outlineSafetensors, outlineTorch, type TensorOutline } from "./tensors.js";

interface Inspection {
  path: string;
  column: string[];
  html?: string;
  maxQuestions: number;
  selector?: string;
  images?: string;
  rebuildIndex: boolean;
}

interface ModelSummary {
  kind: "model" | "adapter";
  modelType: string;
  parameters: number;
  layers: number;
  hiddenSize: number;
  maxPositions: number;
  base?: string;
  loraRank?: number;
  /** Of a reward model that rewardtree saved. */
  encoding?: EncodingSettings;
  run?: RunRecord;
}

interface ColumnSummary {
  /** The columns that hold something and were not read, as the file spells them. */
  unusedColumns: string[];
}

/** Of the ratings. A graded one is good from the middle of its scale up. */
interface LabelBalance {
  good: number;
  bad: number;
}

/** Later releases may add kinds. */
export type InspectResult =
  | ({ kind: "preferences" } & FeedbackCounts & Partial<LengthBaseline> & ColumnSummary & { labels?: LabelBalance })
  | ({ kind: "responses"; rows: number; prompts: number } & ColumnSummary)
  | { kind: "metrics"; rows: number; last: Record<string, unknown> }
  | TensorOutline
  | CollectionSummary
  | StepsSummary
  | RlFileSummary
  | BeamFileSummary
  | (SelectorSummary & { run?: RunRecord })
  | (PrmDescription & { run?: RunRecord })
  | ({ kind: "run" } & RunRecord)
  | ({ kind: "response_collection" } & ResponseCollection)
  | ({ kind: "length_correction" } & StoredCorrection)
  | ModelSummary;

const PART_OF_FOLDER =
  /^((adapter_|reward_|generation_|tokenizer_)?config|length_correction|tokenizer|run|job)\.json$|^chat_template\.jinja$|\.tfevents\./;

export async function inspectPath(options: Inspection, call: Call): Promise<InspectResult> {
  const { path, column } = options;
  const isLocal = await exists(path);
  const shotFile = isLocal ? await shotFileKind(path) : undefined;
  for (const option of ["selector", "images"] as const) {
    if (options[option] === undefined || (shotFile === "rl" && options.html !== undefined)) continue;
    throw new InputError(`${flagName(option)} is only for the page of an RL file.`, "Give an RL file and --html.");
  }
  if (shotFile === "rl" && !options.rebuildIndex) return inspectRl(path, options, call);
  const shards = await stepFolders(path);
  if (shards.length > 0 && !options.rebuildIndex) return inspectSteps(shards, options, call);
  const collection = isLocal ? await findCollection(path) : undefined;
  if (collection !== undefined) return inspectCollection(collection, options, call);
  for (const option of ["html", "rebuildIndex"] as const) {
    if (!options[option]) continue;
    const cause = isLocal ? "this is not a latent collection" : "no such file or folder";
    const makers = option === "html" ? "`collect latent`, `collect steps` or `collect shots`" : "`collect latent`";
    throw new InputError(cause, `${flagName(option)} is only for what ${makers} wrote.`, { file: path });
  }
  if (shotFile === "beams") return inspectBeams(path, call);

  if (isLocal && (await stat(path)).isDirectory()) return inspectModel(path, call);
  const isPart = PART_OF_FOLDER.test(basename(path)) || [PRM_CONFIG, SELECTOR_CONFIG].includes(basename(path));
  if (isLocal && isPart) return inspectModel(dirname(path), call);
  if (/\.pth?$/.test(path)) return outlineTorch(path);
  if (!isLocal && looksLikeHubName(path) && !/:/.test(path)) return inspectModel(path, call);
  if (/\.safetensors(\.index\.json)?$/.test(path)) return outlineSafetensors(path);
  return inspectRows(path, { ...call, columns: columnMap(column) });
}

async function inspectModel(path: string, call: Call): Promise<InspectResult> {
  const collection = await summariseResponses(path, call);
  if (collection) return { kind: "response_collection", ...collection };
  const run = (await exists(join(path, RUN_FILE))) ? await readRun(path) : undefined;
  const unfinished = run && !run.result ? run : await readRun(join(path, NEXT));
  if (unfinished) return { kind: "run", ...unfinished };
  if (await holdsCorrection(path)) return { kind: "length_correction", ...(await readCorrection(path)) };
  if (await holdsSelector(path)) return { ...(await inspectSelector(path)), run };
  const prm = await describePrm(path);
  if (prm) return { ...prm, run };
  const { folder, base, adapter, config, architecture } = await openAnySource(path, call);
  const { layers, hiddenSize, maxPositions } = architecture;
  return {
    kind: adapter ? "adapter" : "model",
    modelType: config.text("model_type"),
    parameters: parameterCount(architecture),
    layers,
    hiddenSize,
    maxPositions,
    ...(adapter && { base: base.name, loraRank: adapter.rank }),
    encoding: (await readCard(folder.path))?.encoding,
    run,
  };
}

async function inspectRows(path: string, options: Call & { columns: Record<string, string> }): Promise<InspectResult> {
  if (basename(path) === "metrics.jsonl") {
    let [rows, last] = [0, {}];
    for await (const { fields } of readRows(path, options)) [rows, last] = [rows + 1, fields];
    return { kind: "metrics", rows, last };
  }
  const usage = new ColumnUsage();
  // A pipe can be read only once, so it is taken to hold feedback.
  const isPipe = (await exists(path)) && !(await stat(path)).isFile();
  if (!isPipe && (await holdsBareResponses(path, options))) {
    // --column may name a column of labels that no row has filled.
    const rows = await loadResponses(path, { ...options, usage }, FEEDBACK_FIELDS);
    const prompts = new Set(rows.map(({ prompt }) => textKey(prompt, "user"))).size;
    return { kind: "responses", rows: rows.length, prompts, unusedColumns: usage.unused() };
  }
  const { groups, counts } = await loadFeedback(path, { ...options, usage });
  const good = sum(groups.map(({ ratings }) => ratings.filter(({ target }) => target >= 0.5).length));
  const balance = counts.ratings > 0 && { labels: { good, bad: counts.ratings - good } };
  return { kind: "preferences", ...counts, ...balance, ...lengthBaselineOf(groups), unusedColumns: usage.unused() };
}
