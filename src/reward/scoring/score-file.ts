// `score --out`: check the rows, score them into a journal, then write the file from the input and the journal.
import { digest } from "../../base/digest.js";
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
import { hashesOf, type Receipt } from "./receipt.js";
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
  await using work = await WorkFolder.open(settings, [data, ...settings.inputs], call);
  const reading = { byPrompt: settings.bestPerPrompt || settings.pairs, setsAside: settings.badRows !== undefined };
  const copy = await work.copyOfPipe(data);
  const input = await ScoringInput.survey({ ...settings, ...reading, copy, isScored: !open }, call);
  const source = await hashesOf(input.files, call);
  await using owned = new Owned();
  const opened = await open?.(owned);
  const { columns, shard, minScore, minProbability, top, bestPerPrompt, pairs } = settings;
  const options = [columns, shard, reading, minScore, minProbability, top, bestPerPrompt, pairs];
  const request = digest([source, input.count, await opened?.identity(), ...options]);
  const earlier = await work.finished(
    async (receipt) => receipt.request === request && (await scoresAsBefore(opened, input, receipt, call)),
  );
  if (earlier) {
    note(call, `${out} is complete already, and is left as it is. To make it again, add --overwrite.`);
    return { out, ...earlier.counts };
  }
  const outcomes = opened ? await scoreRows(opened, input, work, settings, call) : input.outcomes;
  // Writing needs no model.
  await owned.move()[Symbol.asyncDispose]();
  checkProbabilities(outcomes, settings);

  const [rows, selection] = [new ScoredRows(input, outcomes, format, call), select(outcomes, input, settings)];
  if (pairs && selection.kept.length === 0)
    warn(
      call,
      "No pair was made. A prompt needs two responses whose scores differ, and the better must pass any filter.",
    );
  for (const [name, renamed] of rows.renamed) note(call, `The input's column "${name}" is kept as "${renamed}".`);
  const table = settings.pairs ? await rows.pairTable(selection, work.pathOf("held")) : rows.table(selection);
  const { bad, unparsed, cut } = outcomes;
  const counts = {
    rows: input.count,
    written: selection.kept.length,
    setAside: bad.size,
    unparsed: unparsed.size,
    cut,
  };
  await work.finish(encodeRows(table, format), encodeRows(rows.badTable(), "jsonl"), {
    request,
    counts,
    probes: opened?.kind === "server" ? probesOf(outcomes) : [],
    // A function may give other scores with the same source.
    remember: opened?.kind !== "own",
  });
  if (open && unparsed.size > 0) {
    const example = printable(JSON.stringify(unparsed.values().next().value));
    warn(
      call,
      `${digits(unparsed.size)} of the judge's replies held no verdict and gave no score, such as ${example}.`,
    );
  }
  return { out, ...counts };
}

/** A server's rounding changes with what else is in its batch, so scores may differ by a share of the largest. */
const PROBES = { rows: 8, tolerance: 0.01 };

function probesOf({ scores }: Outcomes): Receipt["probes"] {
  const step = Math.ceil(scores.length / PROBES.rows);
  return scores.flatMap((score, row): Receipt["probes"] =>
    row % step === 0 && !Number.isNaN(score) ? [[row, score]] : [],
  );
}

async function scoresAsBefore(
  opened: OpenedScorer | undefined,
  input: ScoringInput,
  { probes }: Receipt,
  { signal }: Call,
): Promise<boolean> {
  if (!opened || probes.length === 0) return true;
  const [before, rows] = [new Map(probes), [] as Exchange[]];
  for await (const { exchange } of input.rows({ signal }, (row) => before.has(row))) rows.push(exchange as Exchange);
  const allowed = PROBES.tolerance * Math.max(...probes.map(([, score]) => Math.abs(score)));
  return (await opened.score(rows, { signal })).every(({ score }, at) => Math.abs(score - probes[at]![1]) <= allowed);
}

function checkProbabilities({ hasProbabilities, scores }: Outcomes, { minProbability }: Filters): void {
  if (minProbability === undefined || hasProbabilities || scores.every(Number.isNaN)) return;
  throw new InputError("--min-probability needs probabilities, and these scores come with none.", "Use --min-score.");
}

async function scoreRows(
  opened: OpenedScorer,
  input: ScoringInput,
  work: WorkFolder,
  settings: ScoreFileSettings,
  call: Call,
): Promise<Outcomes> {
  const outcomes = await work.resume(await opened.identity(), input.checks);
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
