import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { InputError } from "../base/errors.js";
import { largest, mean } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { exists, explainReadFailure } from "../formats/files.js";
import { imageDataUrl } from "../formats/image.js";
import { readOpening } from "../formats/text-file.js";
import { type Verdict, verdictOf } from "./evaluation/validation.js";
import { readBeamFile } from "./files/beam-file.js";
import { readRlFile, type RlMeta } from "./files/rl-file.js";
import { proposerOf } from "./layout.js";
import { readSelectorConfig, type SelectorConfig } from "./model/config.js";
import { parameterCount } from "./model/networks.js";
import type { TaskOptions } from "./options.js";
import { type Contrast, type ExampleReview, type RlFigures, RlReview } from "./rl-review.js";
import { recallInputs, TaskInputs } from "./task/recorded-inputs.js";
import { checkSameTrain, lacksImage, loadTask } from "./task/task.js";
import type { Item } from "./types.js";

const HEAD_BYTES = 2 ** 20;
const LEADERS = 6;
/** Twice the size on the page, for dense screens. */
const THUMBNAIL_EDGE = 192;
const ORIGIN_KEYS = ["vqa_model", "sampler", "metric", "created_at"];

export interface RlFileSummary extends RlFigures {
  kind: "rl_data";
  /** As far as `_meta` says. */
  origin: Record<string, string>;
  /** What the page lacks. */
  warnings: string[];
  htmlFile?: string;
}

export interface BeamFileSummary {
  kind: "beam_data";
  queries: number;
  rows: number;
  shots: number;
  /** The largest. Null for a file without pools. */
  poolSize: number | null;
  /** Of each query's best row, over no examples. */
  meanBestGain: number;
  settings: Record<string, unknown>;
}

export interface SelectorSummary extends Pick<
  SelectorConfig,
  "stage" | "network" | "order" | "embeddingWidth" | "width" | "pool" | "shots"
> {
  kind: "selector";
  parameters: number;
  encoder: string;
  trainingItems: number;
  /** Null if its stages were not compared with retrieval. */
  validation: Verdict | null;
  /** The files that `select` reads. */
  paths: Record<string, string>;
}

/** What is known of a training item. `thumbnail` is a data URL. */
export interface Shown {
  question?: string;
  answer?: string;
  caption?: string;
  thumbnail?: string;
}

/** What the page of an RL file shows. */
export interface RlOverview {
  name: string;
  origin: Record<string, string>;
  figures: RlFigures;
  best: readonly ExampleReview[];
  worst: readonly ExampleReview[];
  contrasts: readonly Contrast[];
  /** By global index. */
  items: ReadonlyMap<number, Shown>;
  warnings: readonly string[];
}

export interface PageOptions {
  html?: string;
  maxQuestions: number;
  selector?: string;
  images?: string;
}

/** By how the file starts, since it may be too large to parse whole. */
export async function shotFileKind(path: string): Promise<"rl" | "beams" | undefined> {
  try {
    if (!(await stat(path)).isFile()) return undefined;
    // A file that is not text is for another reader to refuse.
    const head = await readOpening(path, HEAD_BYTES).catch(() => "");
    if (!/^[^{]{0,64}\{\s*"(_meta|\d+)"\s*:/.test(head)) return undefined;
    return /"pointer_candidates"\s*:/.test(head) ? "rl" : /"id_list"\s*:/.test(head) ? "beams" : undefined;
  } catch (error) {
    throw explainReadFailure(error, path);
  }
}

export async function inspectSelector(folder: string): Promise<SelectorSummary> {
  const config = await readSelectorConfig(folder);
  const { stage, network, order, embeddingWidth, width, encoder, pool, shots, items, inputs } = config;
  const shape = { parameters: parameterCount(config), embeddingWidth, width };
  return {
    kind: "selector",
    stage,
    network,
    order,
    validation: verdictOf(config),
    ...shape,
    encoder: encoder.name,
    pool,
    shots,
    trainingItems: items.count,
    paths: inputs.paths,
  };
}

export async function inspectBeams(file: string, call: Call): Promise<BeamFileSummary> {
  const { meta: settings, records } = await readBeamFile(file, call);
  const rows = records.flatMap((record) => record.rows);
  return {
    kind: "beam_data",
    queries: records.length,
    rows: rows.length,
    shots: largest(rows.map(({ length }) => length)),
    poolSize: largest(records.map(({ pool = [] }) => pool.length)) || null,
    meanBestGain: mean(records.map(({ gains }) => largest(gains))),
    settings,
  };
}

/** The overview is made only for a page. */
export async function reviewRlFile(
  file: string,
  options: PageOptions,
  call: Call,
): Promise<{ summary: RlFileSummary; overview?: RlOverview }> {
  const { meta, queries } = await readRlFile(file, call);
  const review = new RlReview(options.maxQuestions);
  for await (const query of queries) review.add(query);
  const described = ORIGIN_KEYS.flatMap((key): [string, string][] =>
    typeof meta[key] === "string" ? [[key, meta[key]]] : [],
  );
  const [origin, figures, warnings] = [Object.fromEntries(described), review.figures(), [] as string[]];
  const summary = { kind: "rl_data", ...figures, origin, warnings, htmlFile: options.html } as const;
  if (options.html === undefined) return { summary };
  const [best, worst, { contrasts }] = [review.leaders(1, LEADERS), review.leaders(-1, LEADERS), review];
  const used = contrasts.flatMap((each) => [each.query.query_id, ...each.best.pointer, ...each.worst.pointer]);
  const train = await findItems(file, meta, contrasts, options, warnings, call);
  const items = await show([...best, ...worst].map(({ index }) => index).concat(used), train, warnings, call);
  return { summary, overview: { name: basename(file), origin, figures, best, worst, contrasts, items, warnings } };
}

/** The file holds only the examples' indices. A selector knows the items, and so may `_meta`. */
async function findItems(
  file: string,
  meta: RlMeta,
  contrasts: readonly Contrast[],
  { selector, images }: PageOptions,
  warnings: string[],
  call: Call,
): Promise<Item[]> {
  const remedy = "Give --selector one that was trained on this file's items.";
  try {
    const folder = selector ?? (await proposerOf(file, meta));
    const inputs = folder
      ? await recallInputs(folder, await readSelectorConfig(folder), { images })
      : await namedInMeta(meta, images);
    if (!inputs) throw new InputError("nothing says where its training items are", remedy, { file });
    const task = await loadTask(inputs, call);
    // Without the selector's --hold-out the hash differs, though every index still means the same.
    if (folder) checkSameTrain(meta, task, file);
    if (contrasts.some(({ query }) => task.train[query.query_id]?.question.trim() !== query.question.trim()))
      throw new InputError("it was collected on other training items", remedy, { file });
    if (task.train.some(lacksImage)) warnings.push("The questions are about images. Give --images to see them.");
    return task.train;
  } catch (error) {
    if (!(error instanceof InputError) || (selector ?? images) !== undefined) throw error;
    warnings.push(`The examples are shown by number only. ${error.message}`);
    return [];
  }
}

async function namedInMeta({ eval: files }: RlMeta, images?: string): Promise<TaskOptions | undefined> {
  const named = { trainQuesPath: files?.train_ques_path, trainAnnPath: files?.train_ann_path ?? undefined };
  const { data } = TaskInputs.safeParse({ ...named, images, metric: "exact" });
  return data?.trainQuesPath !== undefined && (await exists(data.trainQuesPath)) ? data : undefined;
}

async function show(
  indices: number[],
  train: readonly Item[],
  warnings: string[],
  call: Call,
): Promise<Map<number, Shown>> {
  const shown = new Map<number, Shown>();
  const unread: string[] = [];
  for (const index of new Set(indices)) {
    call.signal?.throwIfAborted();
    if (!train[index]) continue;
    const { question, shownAnswer: answer, caption, image } = train[index];
    const thumbnail = await (image === undefined ? undefined : imageDataUrl(image, THUMBNAIL_EDGE))?.catch(
      (error: unknown) => {
        if (!(error instanceof InputError)) throw error;
        unread.push(error.message.split("\n")[0]!);
        return undefined;
      },
    );
    shown.set(index, { question, answer, caption, thumbnail });
  }
  if (unread.length > 0) warnings.push(`Images that could not be read: ${unread.length}. The first is ${unread[0]}`);
  return shown;
}
