// Rung 0: is this the model that was saved, and does it give one score for one input?
import { largest } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { responseLength } from "../../data/text.js";
import { PROBE_TEXTS } from "../../reward/drift.js";
import type { Example } from "../../reward/rendering.js";
import { decimal } from "../evidence.js";
import { failed, fault, loadFault, type Outcome } from "../findings.js";
import type { Scoring } from "../scoring.js";
import type { AuditPair, RowAtFault } from "../types.js";

/** A reply without a verdict is no distance away. */
const farthest = (a: readonly number[], b: readonly number[]): number =>
  largest(a.map((value, i) => Math.abs(value - b[i]!) || 0));

export async function checkLoad(scoring: Scoring, pairs: readonly AuditPair[]): Promise<Outcome> {
  const { subject, call } = scoring;
  const { checkpoint, faults } = subject;
  const quiet = { signal: call.signal };
  const probes = checkpoint?.probes.filter(({ score }) => !Number.isNaN(score)) ?? [];
  const texts: readonly Example[] = checkpoint ? PROBE_TEXTS : probeRows(scoring.examples(pairs));
  const [first, second, batched] =
    probes.length > 0
      ? await scoreThrice(
          probes.map(({ saved }) => saved),
          (some) => checkpoint!.scoreIds(some, quiet),
        )
      : await scoreThrice(texts, (some) => subject.score!(some, quiet));
  const [repeat, batch] = [farthest(first, second), farthest(first, batched)];

  const allowed = scoring.tolerance(batched.filter(Number.isFinite));
  if (Math.max(repeat, batch) > allowed) {
    const [when, moved, remedy] =
      repeat > allowed
        ? ["when it is scored again", repeat, "Turn off dropout, as model.eval() does, and any sampling in the scorer."]
        : [
            "in a batch with inputs of other lengths",
            batch,
            "Mask the padding, and read the score at each row's own last token.",
          ];
    const evidence = `The score of one input changes by up to ${decimal(moved)} ${when}; rounding explains ${decimal(allowed)}.`;
    const rows = (): RowAtFault[] =>
      texts.map(({ prompt, response }, i) => ({ prompt, response, scores: [first[i]!, second[i]!, batched[i]!] }));
    const finding = { ...fault("UNSTABLE_SCORES", evidence, remedy), rows: probes.length > 0 ? undefined : rows };
    return failed(finding, "The same input scores differently.");
  }

  const saved = probes.map(({ score }) => score);
  const tolerance = scoring.tolerance(
    saved,
    probes.some(({ isRounded }) => isRounded),
  );
  const drift = probes.length > 0 ? farthest(saved, batched) : 0;
  const list = (scores: number[]): string => scores.map(decimal).join(", ");
  const drifted = `Its probes scored ${list(saved)} when it was saved, and now score ${list(batched)}; rounding explains ${decimal(tolerance)}.`;
  const causes = [...faults, ...(drift > tolerance ? [drifted] : [])];
  if (causes.length > 0) return failed(loadFault(causes.join(" ")), "This is not the model that was saved.");

  const stable = `${counted(batched.length, "input")} score the same alone, again and in a batch`;
  return probes.length > 0
    ? { status: "passed", note: `${stable}, and as when the model was saved.` }
    : { status: "inconclusive", note: `${stable}. No probe scores were saved to show that this is the trained model.` };
}

/** The scores of each item alone, alone again, and in one batch. */
async function scoreThrice<Item>(
  items: readonly Item[],
  score: (items: readonly Item[]) => Promise<number[]>,
): Promise<[number[], number[], number[]]> {
  const alone = async (): Promise<number[]> => {
    const scores: number[] = [];
    for (const item of items) scores.push(...(await score([item])));
    return scores;
  };
  return [await alone(), await alone(), await score(items)];
}

/** Four real rows of unlike lengths, so that a batch of them is padded, from the shorter half, so that they cost little. */
function probeRows(rows: readonly Example[]): readonly Example[] {
  const byLength = new Map(rows.map((row) => [responseLength(row.prompt) + responseLength(row.response), row]));
  const sorted = [...byLength].sort(([a], [b]) => a - b).map(([, row]) => row);
  if (sorted.length <= 4) return sorted.length > 0 ? sorted : PROBE_TEXTS;
  const middle = Math.max(3, sorted.length >> 1);
  return [0, 1, 2, 3].map((i) => sorted[Math.round((i * middle) / 3)]!);
}
