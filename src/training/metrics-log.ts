import { createReadStream } from "node:fs";
import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { snakeKeys } from "../base/names.js";
import { exists, explainWriteFailure, isObject, writeAtomically } from "../formats/files.js";
import { eventFileHeader, scalarEvent } from "../formats/tensorboard.js";

export type Metrics = Record<string, number>;
type Split = "train" | "validation" | "eval";
export type Entry = { step: number; split: Split; time: number } & Record<string, unknown>;

const LINES = "metrics.jsonl";
const EVENTS = "events.out.tfevents.rewardtree";

const asLine = (entry: Entry): Uint8Array => Buffer.from(`${JSON.stringify(entry)}\n`);

function asEvent({ step, split, time, ...values }: Entry): Uint8Array {
  const scalars = Object.entries(values).flatMap(([name, value]): [string, number][] =>
    typeof value === "number" ? [[`${split}/${name}`, value]] : [],
  );
  return scalarEvent(step, time, Object.fromEntries(scalars));
}

/** As they are stored, with snake_case keys, some at a time: a long run's log is large. */
async function* storedEntries(folder: string): AsyncIterable<Entry[]> {
  const file = join(folder, LINES);
  if (!(await exists(file))) return;
  let rest = "";
  for await (const text of createReadStream(file, "utf8")) {
    const lines = (rest + (text as string)).split("\n");
    rest = lines.pop()!;
    yield lines.flatMap(parseEntry);
  }
  yield parseEntry(rest);
}

function parseEntry(line: string): Entry[] {
  try {
    const entry: unknown = JSON.parse(line);
    return isObject(entry) ? [entry as Entry] : [];
  } catch {
    return []; // A kill can tear the last line.
  }
}

export async function readMetrics(folder: string): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const some of storedEntries(folder)) entries.push(...some);
  return entries;
}

/** A run's metrics, as JSON Lines and as TensorBoard events. */
export class MetricsLog {
  private constructor(private readonly folder: string) {}

  /** Drops the entries after `lastStep`, since a resumed run makes them again, and what it redoes of that step. */
  static async open(folder: string, lastStep: number, evaluatesAgain: boolean): Promise<MetricsLog> {
    const stays = ({ step, split }: Entry): boolean =>
      step < lastStep || (step === lastStep && split !== "validation" && !(evaluatesAgain && split === "eval"));
    async function* kept(header: Uint8Array, encode: (entry: Entry) => Uint8Array): AsyncIterable<Uint8Array> {
      yield header;
      if (lastStep > 0)
        for await (const some of storedEntries(folder)) yield Buffer.concat(some.filter(stays).map(encode));
    }
    await writeAtomically(join(folder, EVENTS), kept(eventFileHeader(Date.now() / 1000), asEvent));
    await writeAtomically(join(folder, LINES), kept(new Uint8Array(), asLine));
    return new MetricsLog(folder);
  }

  async add(step: number, split: Split, metrics: Metrics): Promise<void> {
    const entry = snakeKeys({ step, split, time: Date.now() / 1000, ...metrics }) as Entry;
    try {
      await appendFile(join(this.folder, LINES), asLine(entry));
      await appendFile(join(this.folder, EVENTS), asEvent(entry));
    } catch (error) {
      throw explainWriteFailure(error, this.folder);
    }
  }
}
