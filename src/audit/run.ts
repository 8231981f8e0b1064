import { ScoreNotFinite } from "../base/errors.js";
import type { Finding } from "../base/finding.js";
import { type Call, note, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import { cleanResponse } from "../data/clean.js";
import { checkData } from "./data/checks.js";
import { accuracyOn } from "./evidence.js";
import { compareResponses, whatTheCriticUses } from "./experiments.js";
import { type Found, inOrder, loadFault, pairRow } from "./findings.js";
import { INTERVENTIONS } from "./intervention-edits.js";
import { runInterventions } from "./interventions.js";
import { checkPosition, missingVerdicts } from "./judge-rules.js";
import { distinctResponses, FEWEST_PROMPTS, isLargeEnough } from "./measure.js";
import { cleanedPair } from "./pairs.js";
import { allowingForRepair, type Situation, withCommands } from "./remedies/remedies.js";
import { type AuditDetail, type AuditResult, rungsOf } from "./result.js";
import { Ladder } from "./rungs/ladder.js";
import { type Inputs, type Plan, planRungs, scorerKind } from "./rungs/plan.js";
import { type Context, Scoring } from "./scoring.js";
import type { Subject } from "./subjects/subject.js";
import type { Fault, Rung, RungName } from "./types.js";
import { plainText, type WordRule } from "../data/words.js";

export interface AuditSettings extends Context {
  maxPrompts: number;
  /** How many responses to edit. */
  interventions: number;
  words: WordRule;
  /** The id of the finding whose rows are wanted. */
  show?: string;
  situation: Situation;
}

interface Audit {
  result: AuditResult;
  scored: AuditDetail["scored"];
  /** The pairs as they were given to the scorer, with their scores. After a fault, it scores those that were not reached. */
  scoreTable: () => Promise<AuditDetail["scored"]>;
}

export async function runAudit(
  inputs: Inputs,
  subject: Subject | undefined,
  settings: AuditSettings,
  call: Call,
): Promise<Audit> {
  const { recorded, testScores } = inputs;
  const onlyRecorded = !subject && (recorded ?? testScores) !== undefined;
  const plan = planRungs(inputs, { ...settings, onlyRecorded });
  const scoring = subject?.score && new Scoring(subject, settings, call);
  const ladder = new Ladder(inputs, plan, settings, scoring);

  let interventions: Awaited<ReturnType<typeof runInterventions>> | undefined;
  try {
    if (subject && !scoring)
      ladder.stop(loadFault(subject.faults.join(" "), NO_HEAD_REMEDY), "The model does not load.");
    else if (scoring || onlyRecorded) await ladder.climb();
    if (scoring && ladder.telling && !ladder.isBroken && settings.interventions > 0) {
      const options = { ...settings, sample: settings.interventions };
      const size = 1 + INTERVENTIONS.length;
      interventions = await runInterventions(
        (rows) => scoring.versions(rows, size),
        ladder.telling.pairs,
        options,
        call,
      );
    }
  } catch (error) {
    if (!(error instanceof ScoreNotFinite)) throw error;
    ladder.stop(
      loadFault([...(subject?.faults ?? []), error.message].join(" "), NOT_FINITE_REMEDY),
      "A score is not finite.",
    );
  }
  if (scoring?.truncated) warn(call, `Over the length limit, and cut: ${counted(scoring.truncated, "text")}.`);

  const files = [...inputs.data, ...inputs.evalData, ...Object.values(inputs.placed), recorded, testScores];
  const sets = files.flatMap((file) => (file?.pairs.length ? [file] : []));
  const { findings: inData, ...data } = checkData(sets, settings);
  const judged = ladder.sets.flatMap(({ pairs }) => pairs);
  const position = checkPosition(judged);
  const unscored = [...(scoring?.unscored ?? [])].map(pairRow);
  const found = inOrder(
    allowingForRepair(
      [
        ...ladder.findings,
        ...[
          position?.finding,
          missingVerdicts(unscored, judged.length + unscored.length, subject?.unparsed ?? ""),
        ].filter((finding) => finding !== undefined),
        ...plan.findings,
        // The files of rungs 1 to 4 are meant to share prompts, so the plan decides that.
        ...inData.filter(({ id }) => id !== "PROMPT_OVERLAP"),
        ...(interventions?.findings ?? []),
      ],
      settings.situation,
    ),
  );
  const kind = scorerKind(inputs);
  const hasScores = subject !== undefined || onlyRecorded;
  if (hasScores && found[0]?.severity !== "error" && !ladder.sets.some(isLargeEnough))
    found.unshift(tooFewPrompts(ladder, settings));
  const shown = found.filter(({ id }) => id === settings.show);
  const rows = shown.flatMap((finding) => finding.rows?.() ?? []);
  if (settings.show && rows.length === 0)
    note(call, `This audit ${shown.length > 0 ? "has no rows for" : "did not find"} ${settings.show}.`);
  const findings = await withCommands(found, { ...settings.situation, kind });
  const conclusion = hasScores
    ? conclude(findings, ladder, rungsOf({ rungs: ladder.rungs, kind }))
    : concludeFromData(findings);

  const { telling } = ladder;
  const scored = ladder.sets.map(({ name, pairs }) => ({ name, pairs }));
  return {
    result: {
      ...conclusion,
      findings,
      scorer: subject?.name ?? (onlyRecorded ? "recorded scores" : undefined),
      kind,
      rungs: ladder.rungs,
      replay: ladder.replay,
      responses: kind === "critic" ? compareRejected(plan, scored, settings) : undefined,
      criticUses:
        telling && !ladder.isBroken
          ? whatTheCriticUses(distinctResponses(telling.pairs, settings.eosToken), settings.words)
          : undefined,
      data,
      position: position?.figures,
      interventions: interventions?.effects,
      ...(settings.show && { rows }),
    },
    scored,
    async scoreTable() {
      if (!scoring) return scored;
      const table: AuditDetail["scored"] = [];
      for (const [name, planned] of Object.entries(plan.sets) as [RungName, NonNullable<Plan["sets"]["replay"]>][]) {
        const pairs = scored.find((set) => set.name === name)?.pairs ?? (await scoring.pairs(planned.pairs));
        table.push({
          name,
          pairs: scoring.keepMarkers ? pairs : pairs.map((pair) => cleanedPair(pair, settings.eosToken)),
        });
      }
      return table;
    },
  };
}

const NO_HEAD_REMEDY =
  "Give the checkpoint that holds the trained head. A script that opens it as a language model and adds a head scores with random weights.";
const NOT_FINITE_REMEDY =
  "Look for weights that are not finite, and for overflow in 16-bit arithmetic. If training diverged, go back to an earlier checkpoint.";

type Conclusion = Pick<AuditResult, "verdict" | "evidence" | "remedy">;

function tooFewPrompts({ sets }: Ladder, { maxPrompts }: AuditSettings): Found {
  const found = sets[0] ? ` Accuracy is ${accuracyOn(sets[0])}.` : "";
  const isCapped = sets.some(({ figures }) => figures.prompts === maxPrompts);
  return {
    id: "INCONCLUSIVE",
    severity: "warning",
    evidence: `No rung has the ${FEWEST_PROMPTS} scored prompts that a verdict needs.${found}`,
    remedy: isCapped ? "Score more prompts." : "Give pairs from more prompts, with --data or --eval-data.",
    retry: isCapped ? { maxPrompts: null } : undefined,
  };
}

function conclude(findings: readonly Finding[], { sets }: Ladder, rungs: readonly Rung[]): Conclusion {
  const [first] = findings;
  if (first?.severity === "error" || first?.id === "INCONCLUSIVE")
    return { verdict: first.id as Fault | "INCONCLUSIVE", evidence: first.evidence, remedy: first.remedy };
  const last = sets.findLast(isLargeEnough)!;
  const named = (passed: boolean): string =>
    rungs
      .filter(({ status }) => (status === "passed") === passed)
      .map(({ rung, name }) => `${rung} (${name})`)
      .join(", ");
  const open = named(false) && ` Not shown: ${named(false)}.`;
  const warnings = findings.filter(({ severity }) => severity === "warning").length;
  // Accuracy on trained prompts must not pass for accuracy on new ones.
  const few = sets.find((set) => set.name === "unseen" && set !== last);
  const untested = few ? ` Too few unseen prompts were scored to judge by: ${accuracyOn(few)}.` : "";
  const missing = rungs.findLast(({ status }) => status === "skipped");
  const remedy = [
    warnings > 0 && `Read the ${counted(warnings, "warning")} before you train against this scorer.`,
    few && `Give --eval-data with at least ${FEWEST_PROMPTS} prompts that it was not trained on.`,
    missing && !few && `Rung ${missing.rung} would show more. ${missing.note}`,
  ].filter(Boolean);
  return {
    verdict: "OK",
    evidence: `${warnings > 0 ? "" : "No fault was found. "}Accuracy is ${accuracyOn(last)}.${untested} Rungs passed: ${named(true)}.${open}`,
    remedy: remedy.join(" ") || "Use it, and audit it again once the responses that it scores have changed.",
  };
}

function concludeFromData(findings: readonly Finding[]): Conclusion {
  const warnings = findings.filter(({ severity }) => severity === "warning");
  const found =
    warnings.length > 0
      ? `It has ${counted(warnings.length, "warning")}: ${warnings.map(({ id }) => id).join(", ")}.`
      : "No shortcut was found in it.";
  return {
    verdict: "DATA_ONLY",
    evidence: `Only the data was checked. ${found}`,
    remedy: `${warnings.length > 0 ? "Mend those before training. " : ""}Give --model or --endpoint to audit a scorer on it.`,
  };
}

/** Training's rejected responses against those of the first test set, which is one of trained prompts if there is such. */
function compareRejected(
  plan: Plan,
  scored: AuditDetail["scored"],
  { eosToken, words }: AuditSettings,
): AuditResult["responses"] {
  const [train, ...tests] = (["replay", "shifted", "fresh", "unseen"] as const).map((name) =>
    (scored.find((set) => set.name === name) ?? plan.sets[name])?.pairs.map(({ rejected }) =>
      plainText(cleanResponse(rejected, eosToken).response),
    ),
  );
  const test = tests.find((texts) => texts?.length);
  return train && test && compareResponses(train, test, words);
}
