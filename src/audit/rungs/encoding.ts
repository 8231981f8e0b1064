// Rung 2: does text become the same ids now as in training?
import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { sharedLength } from "../../inference/tree.js";
import type { EncodedExample } from "../../reward/encoding.js";
import { failed, fault, type Outcome } from "../findings.js";
import type { RecordedPair } from "../inputs/recorded-types.js";
import { measure, type Measured } from "../measure.js";
import { capPrompts, withScores } from "../pairs.js";
import type { Scoring } from "../scoring.js";
import type { CheckpointAccess } from "../subjects/subject.js";
import type { AuditPair } from "../types.js";

/** A mismatch is certain from the ids. So many prompts are scored only to show what it costs. */
const SCORED_PROMPTS = 40;

const NO_OVERRIDES = { encoding: null, separator: null, ending: null, maxLength: null, pooling: null };

type Pair = AuditPair & Pick<RecordedPair, "ids">;

/** Pairs without saved ids are compared with what the stored settings make of them. Undefined if neither exists. */
export async function checkEncoding(
  scoring: Scoring,
  pairs: readonly Pair[],
): Promise<(Outcome & { set?: Measured }) | undefined> {
  const { checkpoint } = scoring.subject;
  const hasIds = pairs.length > 0 && pairs.every(({ ids }) => ids);
  if (!checkpoint || !(hasIds || checkpoint.probes.length > 0)) return undefined;
  const { probes, overrides } = checkpoint;
  const encodeBoth = async (some: readonly Pair[]): Promise<EncodedExample[][]> => {
    const rows = scoring.examples(some);
    const saved = hasIds
      ? some.flatMap(({ ids }) => ids!.map((stored) => checkpoint.fromIds(stored)))
      : await scoring.encodeAll(rows, (row) => checkpoint.encode(row));
    return [saved, await scoring.encodeAll(rows, (row) => checkpoint.encodeForTest(row))];
  };

  const compared = hasIds ? await uncutInTraining(scoring, checkpoint, pairs) : overrides.length > 0 ? pairs : [];
  const [ofPairs = [], now = []] = await encodeBoth(compared);
  const saved = [...ofPairs, ...probes.map((probe) => probe.saved)];
  now.push(...probes.map(({ forTest }) => forTest));
  const differences = saved.flatMap((example, i) => describeDifference(example, now[i]!, checkpoint) ?? []);
  const texts = counted(saved.length, compared.length > 0 ? "text" : "probe");
  if (differences.length === 0) return { status: "passed", note: `All ${texts} are encoded as in training.` };

  const sample = capPrompts(compared, SCORED_PROMPTS, scoring.context.seed);
  const sets: (Measured | undefined)[] = [];
  for (const examples of await encodeBoth(sample)) {
    const scored = await withScores(sample, await scoring.ids(examples), scoring.context);
    sets.push(measure("retokenise", "the pairs as they are now encoded", scored, scoring.context));
  }
  const [before, set] = sets;
  const summary = `${differences.length} of ${texts} are not encoded as in training.`;
  const cause = overrides.length > 0 ? ` The audit was given ${overrides.join(" and ")}.` : "";
  const cost = set
    ? ` On ${counted(set.figures.pairs, "pair")}, accuracy goes from ${percent(before!.figures.accuracy)} to ${percent(set.figures.accuracy)}.`
    : "";
  const remedy =
    overrides.length > 0
      ? "Score with the settings that were saved with the model: leave those flags out."
      : "Restore the tokenizer files and the chat template that were saved with the model, and clean responses as training did.";
  const finding = fault("ENCODING_MISMATCH", `${summary}${cause} ${differences[0]}${cost}`, remedy);
  return { ...failed({ ...finding, retry: overrides.length > 0 ? NO_OVERRIDES : undefined }, summary), set };
}

/** The ids of a text that training had to cut differ from those of the whole text, and that is no fault. */
async function uncutInTraining(
  scoring: Scoring,
  checkpoint: CheckpointAccess,
  pairs: readonly Pair[],
): Promise<Pair[]> {
  const sides = await scoring.encodeAll(scoring.examples(pairs), (row) => checkpoint.encode(row));
  const isWhole = ({ ids, truncated }: EncodedExample): boolean => !truncated && ids.length <= checkpoint.trainedLength;
  return pairs.filter((_, index) => sides.slice(2 * index, 2 * index + 2).every(isWhole));
}

function describeDifference(
  saved: EncodedExample,
  now: EncodedExample,
  checkpoint: CheckpointAccess,
): string | undefined {
  const position = sharedLength(saved.ids, now.ids);
  if (position === saved.ids.length && position === now.ids.length) {
    const span = ({ read: [start, end] }: EncodedExample): string =>
      end - start > 1 ? `${start} to ${end - 1}` : `${start}`;
    if (span(saved) === span(now)) return undefined;
    return `The first has the same ids, but its score was read at position ${span(saved)} and is now read at ${span(now)}.`;
  }
  const tokens = ({ ids }: EncodedExample): string =>
    [...ids.subarray(position, position + 4)].map((id) => JSON.stringify(checkpoint.tokenOf(id) ?? id)).join(" ") ||
    "nothing";
  return (
    `The first differs at position ${position}, which held ${tokens(saved)} and now holds ${tokens(now)}; ` +
    `it had ${counted(saved.ids.length, "token")} and now has ${now.ids.length}.`
  );
}
