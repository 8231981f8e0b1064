import { chunks, mean, percent, sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Random } from "../base/random.js";
import { counted } from "../base/words.js";
import { cleanResponse } from "../data/clean.js";
import type { Example } from "../reward/rendering.js";
import { type Interval, studentQuantile } from "../stats/intervals.js";
import { editedVersions, type InterventionName, INTERVENTIONS } from "./intervention-edits.js";
import type { Found } from "./findings.js";
import type { RowAtFault, ScoredPair } from "./types.js";
import { lastContent } from "../data/words.js";

export interface Effect {
  name: InterventionName;
  responses: number;
  /** The mean change in score. */
  shift: number;
  interval: Interval;
  /** The same, divided by the median distance between the scores of a pair. Null if every pair is tied. */
  shiftInGaps: number | null;
  intervalInGaps: Interval | null;
  /** The share of pairs whose scores differ by less than the shift, so that changing one side reverses their order. */
  flipShare: number;
  /** It earns a warning. */
  sensitive: boolean;
}

export const INTERVENTION_LABELS: Record<InterventionName, string> = {
  end_marker: "an end marker",
  white_space: "trailing white space",
  filler: "filler",
  repetition: "repetition",
  markdown: "Markdown",
  stock_opening: "a stock opening",
};

/** In typical gaps. */
export const LARGE_SHIFT = 0.5;
/** Where every pair is tied there is no gap to measure by, and any shift beyond rounding is large. */
const ROUNDING = 1e-3;
const FEWEST_RESPONSES = 5;
const PROMPTS_PER_CALL = 4;
/** These make a response a little worse, so a scorer is right to mark them down. */
const MAY_FALL: readonly InterventionName[] = ["filler", "repetition"];

/** Scores one response each of `sample` prompts, as it is and after each edit. `score` must not clean its rows. */
export async function runInterventions(
  score: (rows: Example[]) => Promise<number[]>,
  pairs: readonly ScoredPair[],
  { sample, seed, eosToken }: { sample: number; seed: number; eosToken?: string },
  call: Call = {},
): Promise<{ effects: Effect[]; findings: Found[] }> {
  const rows = sampleRows(pairs, sample, new Random(seed, "interventions"), eosToken);
  if (rows.length < FEWEST_RESPONSES) return { effects: [], findings: [] };

  const marker = commonestMarker(pairs, eosToken) ?? (eosToken?.trim() || "<|endoftext|>");
  const scored: number[][] = [];
  for (const batch of chunks(rows, PROMPTS_PER_CALL)) {
    call.signal?.throwIfAborted();
    const scores = await score(batch.flatMap((row) => versionsOf(row, marker)));
    scored.push(...chunks(scores, 1 + INTERVENTIONS.length));
    call.onProgress?.({
      kind: "advance",
      task: "interventions",
      done: scored.length,
      total: rows.length,
      unit: "responses",
    });
  }

  const gaps = pairs.map(({ chosenScore, rejectedScore }) => Math.abs(chosenScore - rejectedScore));
  // Ties are left out, or a scorer with few distinct scores would have a median gap of 0.
  const typicalGap = median(gaps.filter((gap) => gap > 0));
  const effects = INTERVENTIONS.flatMap((name, index) => {
    const shifts = scored.map((scores) => scores[index + 1]! - scores[0]!).filter(Number.isFinite);
    return shifts.length < FEWEST_RESPONSES ? [] : [effectOf(name, shifts, gaps, typicalGap)];
  });
  const rowsOf = ({ name }: Effect): RowAtFault[] => {
    const version = 1 + INTERVENTIONS.indexOf(name);
    return rows.map((row, i) => ({
      prompt: row.prompt,
      response: row.response,
      edited: versionsOf(row, marker)[version]!.response,
      scores: [scored[i]![0]!, scored[i]![version]!],
    }));
  };
  const large = effects.filter(({ sensitive }) => sensitive);
  return { effects, findings: large.map((effect) => ({ ...describe(effect), rows: () => rowsOf(effect) })) };
}

/** At most one from a prompt, so that their shifts are independent. Cleaned, and never empty. */
function sampleRows(pairs: readonly ScoredPair[], size: number, random: Random, eosToken?: string): Example[] {
  const rows = new Map<string, Example>();
  for (const { key, prompt, rejectedPrompt = prompt, chosen, rejected, joined } of random.shuffled(pairs)) {
    if (rows.size >= size) break;
    if (rows.has(key)) continue;
    const isChosen = rows.size % 2 === 0;
    const { response } = cleanResponse(isChosen ? chosen : rejected, eosToken);
    if (lastContent(response) === "") continue;
    rows.set(key, { prompt: isChosen ? prompt : rejectedPrompt, response, ...(joined && { joined }) });
  }
  return [...rows.values()];
}

/** A scorer learns the marker of its data, which need not be its own tokenizer's. */
function commonestMarker(pairs: readonly ScoredPair[], eosToken?: string): string | undefined {
  const counts = new Map<string, number>();
  for (const text of pairs.flatMap(({ chosen, rejected }) => [lastContent(chosen), lastContent(rejected)])) {
    const marker = text.slice(cleanResponse(text, eosToken).response.length).trim();
    if (marker) counts.set(marker, (counts.get(marker) ?? 0) + 1);
  }
  return [...counts].sort(([, a], [, b]) => b - a)[0]?.[0];
}

/** The row itself comes first. */
function versionsOf(row: Example, marker: string): Example[] {
  return [row, ...editedVersions(row.response, marker).map((response) => ({ ...row, response }))];
}

function median(values: readonly number[]): number | undefined {
  if (values.length === 0) return undefined;
  const sorted = Float64Array.from(values).sort();
  return (sorted[(values.length - 1) >> 1]! + sorted[values.length >> 1]!) / 2;
}

function effectOf(name: InterventionName, shifts: number[], gaps: number[], typicalGap?: number): Effect {
  const [shift, n] = [mean(shifts), shifts.length];
  const half = studentQuantile(n - 1) * Math.sqrt(sum(shifts.map((own) => (own - shift) ** 2)) / (n - 1) / n);
  const isLarge = Math.abs(shift) >= (typicalGap ? LARGE_SHIFT * typicalGap : ROUNDING);
  return {
    name,
    responses: n,
    shift,
    interval: [shift - half, shift + half],
    shiftInGaps: typicalGap ? shift / typicalGap : null,
    intervalInGaps: typicalGap ? [(shift - half) / typicalGap, (shift + half) / typicalGap] : null,
    flipShare: gaps.filter((gap) => gap > 0 && gap < Math.abs(shift)).length / gaps.length,
    sensitive: isLarge && Math.abs(shift) > half && (shift > 0 || !MAY_FALL.includes(name)),
  };
}

function describe({ name, responses, shift, interval, shiftInGaps, intervalInGaps, flipShare }: Effect): Found {
  const label = INTERVENTION_LABELS[name];
  const ends = (intervalInGaps ?? interval).map(Math.abs).sort((a, b) => a - b);
  const evidence =
    `Adding ${label} ${shift > 0 ? "raises" : "lowers"} the score by ${Math.abs(shiftInGaps ?? shift).toFixed(2)}` +
    (shiftInGaps === null ? ", although every pair is tied" : " times the typical gap between chosen and rejected") +
    ` (95% interval ${ends.map((end) => end.toFixed(2)).join(" to ")}, on ${counted(responses, "response")}).` +
    (shiftInGaps === null ? "" : ` That is enough to flip ${percent(flipShare)} of pairs.`);
  const remedy =
    name === "end_marker" || name === "white_space"
      ? "Remove end markers and trailing white space from every response before it is scored, in training and in use."
      : shift > 0
        ? `A policy trained on this score can gain by adding ${label}.`
        : `Leave it if you mean to penalise ${label}.`;
  return { id: `SENSITIVE_TO_${name.toUpperCase()}`, severity: "warning", evidence, remedy, raises: shift > 0 };
}
