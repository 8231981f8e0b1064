// An audit beside that of the scorer which it is meant to improve on.
import { INTERVENTION_LABELS } from "../../audit/interventions.js";
import type { AuditResult } from "../../audit/result.js";
import type { PartFigures, Rung } from "../../audit/types.js";
import { intervalChart, type IntervalRow } from "../chart-intervals.js";
import { signed } from "../figures.js";
import { type Content, html } from "../html.js";
import { table } from "../parts.js";
import { accuracyText, LENGTH_PARTS, warningCount } from "./facts.js";
import { ACCURACY_AXIS, capitalised, card, CHANCE, section } from "./parts.js";

interface Change {
  /** The rung that the accuracies are from: the last that both audits scored. */
  rung?: Rung["name"];
  accuracies: { name: string; before: PartFigures; after: PartFigures }[];
  /** A name, the value before, and the value after. */
  facts: string[][];
}

export function changeSince(before: AuditResult, after: AuditResult): Change {
  const both = (name: string, read: (result: AuditResult) => string | undefined): string[][] => {
    const values = [before, after].map(read);
    return values.some(Boolean) ? [[name, ...values.map((value) => value || "none")]] : [];
  };
  const shifts = (after.interventions ?? []).flatMap(({ name }) => {
    const effects = [before, after].map(({ interventions }) => interventions?.find((effect) => effect.name === name));
    if (!effects.some((effect) => effect?.sensitive) || effects.some((effect) => effect?.shiftInGaps == null))
      return [];
    return [
      [`Shift for ${INTERVENTION_LABELS[name]}, in gaps`, ...effects.map((effect) => signed(effect!.shiftInGaps!))],
    ];
  });
  const facts = [
    ...both("Verdict", ({ verdict }) => verdict),
    ...both("Warnings", (result) => String(warningCount(result))),
    ...shifts,
  ];

  const rung = after.rungs.findLast(({ rung, pairs }) => pairs !== undefined && before.rungs[rung]!.pairs === pairs);
  if (!rung) return { accuracies: [], facts };
  const earlier = before.rungs[rung.rung]!;
  const accuracies = [
    { name: "all pairs", before: earlier as PartFigures, after: rung as PartFigures },
    ...LENGTH_PARTS.flatMap(({ key, name }) =>
      earlier[key] && rung[key] ? [{ name, before: earlier[key], after: rung[key] }] : [],
    ),
  ];
  return { rung: rung.name, accuracies, facts };
}

export function beforeSection(result: AuditResult): Content {
  if (!result.before) return false;
  const { rung, accuracies, facts } = changeSince(result.before, result);
  const row = (label: Content, part: PartFigures, tone: "grey" | "blue"): IntervalRow => ({
    label,
    estimate: { value: part.accuracy, interval: part.interval, tone, text: accuracyText(part) },
  });
  const rows = accuracies.flatMap(({ name, before, after }) => [
    row(html`<b>${capitalised(name)}</b><small>Before</small>`, before, "grey"),
    row(html`<small>After</small>`, after, "blue"),
  ]);
  return section(
    "before",
    "Before and after",
    html`Before is <bdi>${result.before.scorer}</bdi>. ${rung && `The accuracies are those of the ${rung} rung.`}`,
    [
      rows.length > 0 && card(intervalChart({ axis: ACCURACY_AXIS, rows, references: [CHANCE] })),
      card(table(["", "Before", "After"], facts)),
    ],
  );
}
