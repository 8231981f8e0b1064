import type { DataFigures } from "../../audit/data/checks.js";
import { type Effect, INTERVENTION_LABELS } from "../../audit/interventions.js";
import { type AuditResult, rungsOf } from "../../audit/result.js";
import type { PairFigures, Rung } from "../../audit/types.js";
import type { Finding } from "../../base/finding.js";
import { snakeKeys } from "../../base/names.js";
import { percent } from "../../base/numbers.js";
import { counted } from "../../base/words.js";
import { changeSince } from "../../report/audit/before.js";
import {
  accuracyText,
  BASELINE_RULES,
  headline,
  LENGTH_PARTS,
  otherFindings,
  shiftText,
} from "../../report/audit/facts.js";
import { columns } from "../shared/layout.js";

export function auditSummary(result: AuditResult): string {
  const { verdict, evidence, remedy, html, rows, before } = result;
  if (rows) return rows.map((row) => JSON.stringify(snakeKeys(row))).join("\n");
  const isDataOnly = verdict === "DATA_ONLY";
  const blocks = [
    [`${verdict}: ${headline(result)}.`, evidence, nextLines(remedy, "")],
    before ? changeLines(before, result) : [],
    findingLines(otherFindings(result)),
    ...(isDataOnly
      ? (result.data?.sets ?? []).map(baselineLines)
      : [ladderLines(result), before ? [] : lengthLines(result)]),
    interventionLines(result.interventions ?? []),
    html === undefined ? [] : [`Report: ${html}`],
  ];
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

/** A remedy's command is on a line of its own, and is never wrapped, so that it can be pasted. */
const nextLines = (remedy: string, indent: string): string =>
  `${indent}Next: ${remedy.replace("\nrewardtree ", `\n${indent}  rewardtree `)}`;

/** An audit beside an earlier one on the same data. */
export function changeLines(before: AuditResult, after: AuditResult): string[] {
  const { rung, accuracies, facts } = changeSince(before, after);
  return columns([
    ["", "Before", "After"],
    ...facts,
    ...accuracies.map(({ name, before, after }, index) => [
      `${index === 0 ? `Accuracy on the ${rung} rung` : `  ${name}`} (${counted(after.pairs, "pair")})`,
      accuracyText(before),
      accuracyText(after),
    ]),
  ]);
}

/** A scorer that goes by length is right on one kind of pair alone. */
function lengthLines({ rungs }: AuditResult): string[] {
  const rung = rungs.findLast(({ accuracy }) => accuracy !== undefined);
  const rows = LENGTH_PARTS.flatMap(({ key, name }) => {
    const part = rung?.[key];
    return part ? [[`  ${name}`, accuracyText(part), String(part.pairs)]] : [];
  });
  return rows.length > 0 ? columns([[`On the ${rung!.name} rung`, "Accuracy (95% interval)", "Pairs"], ...rows]) : [];
}

export function findingLines(findings: readonly Finding[]): string[] {
  return findings.flatMap(({ id, severity, evidence, remedy }) => [
    `${severity} ${id}: ${evidence}`,
    nextLines(remedy, "  "),
  ]);
}

function ladderLines(result: AuditResult): string[] {
  const [rungs, { replay }] = [rungsOf(result), result];
  const figures = (own: PairFigures): string[] => [
    accuracyText(own),
    percent(own.lengthBaseline),
    `${own.prompts}/${own.pairs}`,
    `${own.meanChosen.toFixed(2)}/${own.meanRejected.toFixed(2)}`,
  ];
  const row = (rung: Rung): string[] => [
    `${rung.rung} ${rung.name}`,
    rung.status,
    ...(rung.accuracy === undefined ? [rung.note] : figures(rung as PairFigures)),
  ];
  const hasFigures = replay !== undefined || rungs.some(({ accuracy }) => accuracy !== undefined);
  const headings = hasFigures ? ["Accuracy (95% interval)", "Length rule", "Prompts/pairs", "Chosen/rejected"] : [];
  return columns([
    ["Rung", "Status", ...headings],
    ...(replay ? [["  recorded", "", ...figures(replay.recorded)]] : []),
    ...rungs.map(row),
  ]);
}

function baselineLines({ name, prompts, pairs, baselines }: DataFigures): string[] {
  const title = `${name}: ${counted(pairs, "pair")} from ${counted(prompts, "prompt")}`;
  if (!baselines) return [title];
  const rules = Object.keys(BASELINE_RULES) as (keyof typeof BASELINE_RULES)[];
  const rows = rules.map((rule) => [`  ${BASELINE_RULES[rule]}`, accuracyText(baselines[rule])]);
  return [title, ...columns([["Always picking", "Accuracy (95% interval)"], ...rows])];
}

function interventionLines(effects: readonly Effect[]): string[] {
  if (effects.length === 0) return [];
  const unit = effects[0]!.shiftInGaps === null ? "score" : "typical gaps";
  return columns([
    [`Adding, to ${counted(effects[0]!.responses, "response")}`, `Shift in ${unit} (95% interval)`, "Pairs flipped"],
    ...effects.map(({ name, shift, interval, shiftInGaps, intervalInGaps, flipShare, sensitive }) => [
      `  ${INTERVENTION_LABELS[name]}`,
      shiftText(shiftInGaps ?? shift, intervalInGaps ?? interval),
      percent(flipShare).padEnd(8) + (sensitive ? "warning" : ""),
    ]),
  ]);
}
