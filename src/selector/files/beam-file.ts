// The best example sequences of each query: what the supervised selector learns from.
import { z } from "zod";
import { InputError } from "../../base/errors.js";
import { camelKeys } from "../../base/names.js";
import { largest } from "../../base/numbers.js";
import type { Call } from "../../base/progress.js";
import { isObject } from "../../formats/files.js";
import { openJsonMembers } from "../../formats/json-members.js";
import { checkVersion } from "../../formats/versions.js";
import { Answering } from "../answering/record.js";
import { BEAM_SCORERS } from "../beams.js";
import { isIndex, isIndexList, queryMembers, writeMembers } from "./keyed-file.js";
import { type BeamRecord, PoolRule } from "../types.js";

/** Version 2 has the scores of single examples. A file without them is written as version 1. */
const FORMAT_VERSION = 2;

/** The settings that made the file, in snake_case. Empty for a file from Lever-Plus. */
export interface BeamMeta {
  train_sha256?: string;
  [other: string]: unknown;
}

export interface BeamFile {
  meta: BeamMeta;
  /** Ascending by query. */
  records: BeamRecord[];
}

export async function readBeamFile(file: string, call: Call = {}): Promise<BeamFile> {
  const object = await openJsonMembers(file, call);
  const beams: BeamFile = { meta: {}, records: [] };
  for await (const [{ key, line }, value] of object.values(queryMembers(object.members, file, "a beam file"))) {
    const fault = (cause: string): InputError =>
      new InputError(`query ${key}: ${cause}`, "Give a file that `collect shot-beams` wrote.", { file, line });
    if (!isObject(value)) throw fault("expected an object");
    if (value.format_version !== undefined) checkVersion(value.format_version, FORMAT_VERSION, file);
    if (isObject(value.meta)) beams.meta = value.meta;
    beams.records.push(toRecord(Number(key), value, fault));
  }
  return beams;
}

const BeamSettings = PoolRule.extend({
  beamWidth: z.int().positive(),
  shortlist: z.int().positive(),
  validationQueries: z.int().min(0),
  scorer: z.enum(BEAM_SCORERS),
}).partial();

/** What the file says of how it was made. Nothing, if any of that is not valid. */
export function beamSettings(meta: BeamMeta): z.output<typeof BeamSettings> {
  return BeamSettings.safeParse(camelKeys(meta)).data ?? {};
}

/** The model that scored the file, if it says so. */
export const beamAnswering = (meta: BeamMeta): Answering | undefined =>
  Answering.safeParse(camelKeys(meta.answering)).data;

/** Undefined if the records keep no pools. */
export function largestPool(records: readonly BeamRecord[]): number | undefined {
  return records[0]!.pool && largest(records.map(({ pool = [] }) => pool.length));
}

/** Readers of this layout take every key for a query, so the version is in each record and `meta` in the first. */
export async function writeBeamFile(path: string, records: readonly BeamRecord[], meta: BeamMeta = {}): Promise<void> {
  const members = records
    .toSorted((a, b) => a.queryId - b.queryId)
    .map(({ queryId, rows, gains, pool, singles }, place): [number, unknown] => [
      queryId,
      {
        id_list: rows.map((row) => [...row, queryId]),
        score_list: gains,
        candidate_pool: pool,
        shortlist: singles?.examples,
        shortlist_scores: singles?.scores,
        format_version: singles ? FORMAT_VERSION : 1,
        meta: place === 0 ? meta : undefined,
      },
    ]);
  await writeMembers(path, members);
}

function toRecord(queryId: number, value: Record<string, unknown>, fault: (cause: string) => InputError): BeamRecord {
  const { id_list: lists, score_list: gains } = value;
  if (!Array.isArray(lists) || lists.length === 0) throw fault('no rows in "id_list"');
  const rows = lists.map((list: unknown, place) => {
    const name = `row ${place + 1} of "id_list"`;
    if (!Array.isArray(list) || !list.every(isIndex)) throw fault(`${name} is not a list of indices`);
    if (list.length < 2 || list.at(-1) !== queryId) throw fault(`${name} must be examples followed by ${queryId}`);
    if (!isIndexList(list)) throw fault(`${name} repeats an index`);
    return list.slice(0, -1);
  });
  if (!Array.isArray(gains) || gains.length !== rows.length || !gains.every(Number.isFinite)) {
    throw fault('"score_list" must hold one finite number for each row');
  }
  const pool = value.candidate_pool ?? undefined;
  if (pool === undefined) return { queryId, rows, gains: gains as number[] };
  if (!isIndexList(pool) || pool.includes(queryId)) throw fault('"candidate_pool" must hold other items, once each');
  const outsider = rows.flat().find((index) => !pool.includes(index));
  if (outsider !== undefined) throw fault(`example ${outsider} is not in "candidate_pool"`);
  if (value.shortlist === undefined) return { queryId, rows, gains: gains as number[], pool };
  const { shortlist: examples, shortlist_scores: given } = value;
  if (!isIndexList(examples) || !examples.every((index) => pool.includes(index)))
    throw fault('"shortlist" must hold members of "candidate_pool", once each');
  const scores = z.array(z.number().min(0)).length(examples.length).safeParse(given).data;
  if (!scores) throw fault('"shortlist_scores" must hold a number of at least 0 for each member of "shortlist"');
  return { queryId, rows, gains: gains as number[], pool, singles: { examples, scores } };
}
