import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { snakeKeys } from "../base/names.js";
import { exists, explainWriteFailure, readTextFile, writeAtomically } from "../formats/files.js";
import { eventFileHeader, scalarEvent } from "../formats/tensorboard.js";

export type Metrics = Record<string, number>;
type Split = "train" | "eval";
export type Entry = { step: number; split: Split; time: number } & Record<string, unknown>;

const LINES = "metrics.jsonl";
const EVENTS = "events.out.tfevents.rewardtree";

function asEvent({ step, split, time, ...values }: Entry): Uint8Array {
  const scalars = Object.entries(values).flatMap(([name, value]): [string, number][] =>
    typeof value === "number" ? [[`${split}/${name}`, value]] : [],
  );
  return scalarEvent(step, time, Object.fromEntries(scalars));
}

/** As they are stored, with snake_case keys. */
export async function readMetrics(folder: string): Promise<Entry[]> {
  const file = join(folder, LINES);
  const text = (await exists(file)) ? await readTextFile(file) : "";
  return text.split("\n").flatMap((line) => {
    try {
      return (JSON.parse(line) as Entry | null) ?? [];
    } catch {
      return []; // A kill can tear the last line.
    }
  });
}

/** A run's metrics, as JSON Lines and as TensorBoard events. */
export class MetricsLog {
  private constructor(private readonly folder: string) {}

  /** Drops the entries after `lastStep`, since a resumed run makes them again, and that step's evaluation if it is redone. */
  static async open(folder: string, lastStep: number, evaluatesAgain: boolean): Promise<MetricsLog> {
    const entries = (lastStep > 0 ? await readMetrics(folder) : []).filter(
      ({ step, split }) => step < lastStep || (step === lastStep && !(evaluatesAgain && split === "eval")),
    );
    await writeAtomically(join(folder, LINES), entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    await writeAtomically(
      join(folder, EVENTS),
      Buffer.concat([eventFileHeader(Date.now() / 1000), ...entries.map(asEvent)]),
    );
    return new MetricsLog(folder);
  }

  async add(step: number, split: Split, metrics: Metrics): Promise<void> {
    const entry = snakeKeys({ step, split, time: Date.now() / 1000, ...metrics }) as Entry;
    try {
      await appendFile(join(this.folder, LINES), `${JSON.stringify(entry)}\n`);
      await appendFile(join(this.folder, EVENTS), asEvent(entry));
    } catch (error) {
      throw explainWriteFailure(error, this.folder);
    }
  }
}
