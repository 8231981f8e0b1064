import { type Effect, INTERVENTION_LABELS, LARGE_SHIFT } from "../../audit/interventions.js";
import { type AuditResult, type CurvePoint, rungsOf } from "../../audit/result.js";
import type { PairFigures, Rung } from "../../audit/types.js";
import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { axisFor } from "../chart-axis.js";
import { intervalChart, type IntervalRow } from "../chart-intervals.js";
import { lineChart, type Series, type Tone } from "../charts.js";
import { type Content, html } from "../html.js";
import { accuracyText, shiftText } from "./facts.js";
import { ACCURACY_AXIS, capitalised, card, CHANCE, section, tag } from "./parts.js";

const STATUS_TONES = { passed: "good", failed: "bad", inconclusive: "muted", skipped: "muted" } as const;

export function ladderSection(result: AuditResult): Content {
  const { replay } = result;
  const rows = rungsOf(result).map(rungRow);
  if (replay) {
    const label = html`<b>Recorded</b><small>The saved pairs, by the scores that training gave them.</small>`;
    rows.splice(1, 0, { label, estimate: estimateOf(replay.recorded, "grey") });
  }
  return section(
    "ladder",
    "The ladder",
    "Each rung changes one thing, so the first that fails points to the cause. A skipped rung is not a pass.",
    card(intervalChart({ axis: ACCURACY_AXIS, rows, references: [CHANCE], baseline: "Length alone" })),
  );
}

function rungRow(rung: Rung): IntervalRow {
  const title = html`<b>${rung.rung} ${rung.name}</b> ${tag(rung.status, STATUS_TONES[rung.status])}`;
  const label = html`${title}<small>${rung.note}</small>`;
  if (rung.accuracy === undefined) return { label };
  return { label, estimate: estimateOf(rung as PairFigures, rung.status === "failed" ? "orange" : "blue") };
}

function estimateOf(figures: PairFigures, tone: Tone): IntervalRow["estimate"] {
  const { accuracy, interval, lengthBaseline, lengthRule, pairs, prompts, ties, strictAccuracy } = figures;
  const text = html`${accuracyText(figures)}
    <small>${counted(pairs, "pair")}, ${counted(prompts, "prompt")}</small>
    <small>pick the ${lengthRule}: ${percent(lengthBaseline)}</small>
    ${ties > 0 && html`<small>${counted(ties, "tie")}; strict: ${percent(strictAccuracy)}</small>`}`;
  return { value: accuracy, interval, tone, text, baseline: lengthBaseline };
}

export function curveSection(curve: readonly CurvePoint[], isCritic: boolean): Content {
  const line = (key: "live" | "smoothed" | "fixed", name: string, tone: Tone): Series => ({
    name,
    tone,
    points: curve.flatMap((point) => (Number.isFinite(point[key]) ? [[point.step, point[key]!] as const] : [])),
  });
  const series = [
    line("live", "Live: each step's own batch", "grey"),
    line("smoothed", "Live, smoothed", "orange"),
    line("fixed", isCritic ? "Fixed test set" : "Held-out prompts", "blue"),
  ].filter(({ points }) => points.length > 0);
  if (series.length === 0) return false;
  const steps = axisFor("Step", [0, ...curve.map(({ step }) => step)], { whole: true });
  return section(
    "curve",
    "Accuracy during training",
    `Live accuracy moves with each step's batch. Only the ${isCritic ? "fixed test set compares" : "held-out prompts compare"} one step with another.`,
    card(lineChart("Live and fixed accuracy by step", steps, ACCURACY_AXIS, series, CHANCE)),
  );
}

export function interventionSection(effects: readonly Effect[]): Content {
  if (effects.length === 0) return false;
  const inGaps = effects[0]!.shiftInGaps !== null;
  const rows = effects.map((effect) => {
    const [value, interval] = [effect.shiftInGaps ?? effect.shift, effect.intervalInGaps ?? effect.interval];
    const text = html`${shiftText(value, interval)}<small>would flip ${percent(effect.flipShare)} of pairs</small>`;
    return {
      label: html`${capitalised(INTERVENTION_LABELS[effect.name])} ${effect.sensitive && tag("warning", "bad")}`,
      estimate: { value, interval, text, tone: effect.sensitive ? "orange" : "blue" } as const,
    };
  });
  const limits = inGaps ? [-LARGE_SHIFT, LARGE_SHIFT] : [];
  const axis = axisFor(inGaps ? "Shift in score, in typical gaps" : "Shift in score", [
    0,
    ...limits.map((limit) => 2 * limit),
    ...rows.flatMap(({ estimate }) => estimate.interval),
  ]);
  const references = limits.map((value) => ({ name: "A large shift", value }));
  return section(
    "interventions",
    "What moves the score",
    `Each of these was added to ${counted(effects[0]!.responses, "response")}, and makes none of them better. ` +
      (inGaps ? "A typical gap is the median distance between the two scores of a pair. " : "") +
      "A fall for filler or repetition is no fault.",
    card(intervalChart({ axis, rows, references })),
  );
}
