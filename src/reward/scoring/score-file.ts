// `score --out`: check the rows, score them into a journal, then write the file from the input and the journal.
import { describePlace, InputError } from "../../base/errors.js";
import { Owned } from "../../base/owned.js";
import { type Call, note, warn } from "../../base/progress.js";
import { counted, digits, printable } from "../../base/words.js";
import { encodeRows, rowFormatOf } from "../../formats/row-output/write.js";
import type { Score } from "../../inference/types.js";
import type { Inputs } from "../../runs/output-folder.js";
import { type OpenedScorer, warnOfUnparsed } from "../scorers/open.js";
import { batchesOf, BatchScorer } from "./batches.js";
import { type Exchange, type InputRow, type InputSettings, ScoringInput, withSetAside } from "./input.js";
import type { Outcome, Outcomes } from "./outcomes.js";
import { type Filters, select } from "./selection.js";
import { ScoredRows } from "./tables.js";
import { type Targets, WorkFolder } from "./work-folder.js";

interface ScoreFileSettings extends Targets, Filters, Pick<InputSettings, "data" | "columns" | "shard"> {
  /** Undefined if the rows have their scores already. */
  open?: (owned: Owned) => Promise<OpenedScorer>;
  /** How many requests the scorer takes at once. */
  lanes: number;
  /** The other files that the run reads. */
  inputs: Inputs;
}

export interface ScoreFileResult {
  out: string;
  /** In the input, or in its shard. */
  rows: number;
  /** Rows, or pairs, in the file. */
  written: number;
  /** Rows that went to `badRows`. */
  setAside: number;
  /** Rows that have no score, since the judge's reply had no verdict. */
  unparsed: number;
  /** Rows that were longer than the model takes, and were cut for scoring. */
  cut: number;
}

export async function scoreFile(settings: ScoreFileSettings, call: Call): Promise<ScoreFileResult> {
  const { data, out, open } = settings;
  const format = rowFormatOf(out);
  await using work = await WorkFolder.open(settings, [data, ...settings.inputs]);
  const reading = { byPrompt: settings.bestPerPrompt || settings.pairs, setsAside: settings.badRows !== undefined };
  const copy = await work.copyOfPipe(data, call);
  const input = await ScoringInput.survey({ ...settings, ...reading, copy, isScored: !open }, call);
  const outcomes = open ? await scoreRows(input, work, { ...settings, open }, call) : input.outcomes;
  checkProbabilities(outcomes, settings);

  const [rows, selection] = [new ScoredRows(input, outcomes, format, call), select(outcomes, input, settings)];
  for (const [name, renamed] of rows.renamed) note(call, `The input's column "${name}" is kept as "${renamed}".`);
  const table = settings.pairs ? await rows.pairTable(selection, work.pathOf("held")) : rows.table(selection);
  await work.finish(encodeRows(table, format), encodeRows(rows.badTable(), "jsonl"));
  const { bad, unparsed, cut } = outcomes;
  if (open && unparsed.size > 0) {
    const example = printable(JSON.stringify(unparsed.values().next().value));
    warn(
      call,
      `${digits(unparsed.size)} of the judge's replies held no verdict and gave no score, such as ${example}.`,
    );
  }
  return { out, rows: input.count, written: selection.kept.length, setAside: bad.size, unparsed: unparsed.size, cut };
}

function checkProbabilities({ hasProbabilities, scores }: Outcomes, { minProbability }: Filters): void {
  if (minProbability === undefined || hasProbabilities || scores.every(Number.isNaN)) return;
  throw new InputError("--min-probability needs probabilities, and these scores come with none.", "Use --min-score.");
}

async function scoreRows(
  input: ScoringInput,
  work: WorkFolder,
  settings: ScoreFileSettings & Required<Pick<ScoreFileSettings, "open">>,
  call: Call,
): Promise<Outcomes> {
  await using owned = new Owned();
  const opened = await settings.open(owned);
  const outcomes = await work.resume(opened.identity, input.checks);
  const [finished, setsAside] = [outcomes.scores.length, settings.badRows !== undefined];
  const refused = [...outcomes.bad.values()].find((reason) => reason !== undefined);
  if (refused && !setsAside) throw withSetAside({ message: refused });
  if (finished > 0) note(call, `${digits(finished)} of ${counted(input.count, "row")} are scored already.`);
  else note(call, `Scoring ${counted(input.count, "row")}.`);

  const scorer = new BatchScorer(opened, finished, input.count, call);
  const waiting = input.rows(call, (index) => index >= finished);
  for await (const batch of batchesOf(waiting, (row) => row.exchange, settings.lanes)) {
    const own = await outcomesOf(batch, scorer, setsAside);
    // A judge that gives no verdict at all is not paid for the other batches.
    if (outcomes.scores.length === 0)
      warnOfUnparsed(
        {},
        own.filter((outcome) => outcome !== null).filter(({ refused }) => !refused),
      );
    await work.save(input.checks.slice(batch[0]!.index, batch[0]!.index + batch.length), own);
    for (const outcome of own) outcomes.add(outcome);
    checkProbabilities(outcomes, settings);
    scorer.advance(batch.length);
  }
  return outcomes;
}

/** Of a reply with no verdict. */
const LONGEST_QUOTE = 200;
const PLAINEST_ROW = { prompt: "Hello.", response: "Hello." };

/** A scorer may refuse a row too, as when its template takes no such conversation. */
async function outcomesOf(batch: readonly InputRow[], scorer: BatchScorer, setsAside: boolean): Promise<Outcome[]> {
  const good = batch.map(({ exchange }) => exchange).filter((row): row is Exchange => !(row instanceof InputError));
  try {
    const scores = good.length > 0 ? await scorer.score(good) : [];
    return batch.map(({ exchange }) => (exchange instanceof InputError ? null : outcomeOf(scores.shift()!)));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    if (batch.length > 1) {
      const half = batch.length >> 1;
      const first = await outcomesOf(batch.slice(0, half), scorer, setsAside);
      return [...first, ...(await outcomesOf(batch.slice(half), scorer, setsAside))];
    }
    // If this fails too, the fault is the scorer's and not the row's.
    await scorer.score([PLAINEST_ROW]);
    const message = `${describePlace(batch[0]!.raw.at)}: ${error.message}`;
    if (!setsAside) throw withSetAside({ message });
    return [{ refused: message }];
  }
}

function outcomeOf({ score, probability, truncated, unparsed }: Score): Outcome {
  const cut = truncated || undefined;
  return unparsed === undefined ? { score, probability, cut } : { unparsed: unparsed.slice(0, LONGEST_QUOTE), cut };
}
