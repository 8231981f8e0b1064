import type { Finding } from "../../base/finding.js";
import { percent } from "../../base/numbers.js";
import { chanceFault, noBetterThanLength } from "../accuracy-rules.js";
import { accuracyOn, inPoints } from "../evidence.js";
import { failed, fault, type Found, loadFault, mistakes, type Outcome, pairRow } from "../findings.js";
import type { RecordedPair } from "../inputs/recorded-types.js";
import { lengthShortcut, type Shortcut } from "../length-rule.js";
import { checkMarkers, checkRecordedMarkers } from "../marker-rule.js";
import { dropBetween, FEWEST_PROMPTS, isLargeEnough, measure, type Measured } from "../measure.js";
import { capPrompts, scoresOf, withScores } from "../pairs.js";
import type { AuditResult } from "../result.js";
import { compareScoreFiles } from "../score-comparison.js";
import type { Context, Scoring } from "../scoring.js";
import { type Fault, type Rung, type RungName, RUNGS, RUNGS_OF } from "../types.js";
import { checkEncoding } from "./encoding.js";
import { checkLoad } from "./load.js";
import { type Inputs, LATER_RUNGS, type LaterRung, latestSteps, type PairSet, type Plan, scorerKind } from "./plan.js";
import { replay } from "./replay.js";

/** A test's own scores are checked against the scorer on so many prompts. */
const CHECKED_PROMPTS = 50;

const NEEDS: Record<RungName, string> = {
  load: "Needs --model or --endpoint, or both --train-scores and --test-scores.",
  replay: "Needs pairs that it was trained on: --saved, --train-scores, or --data with a scorer.",
  retokenise: "Needs a local checkpoint that was saved with its encoding, or its responses.jsonl.",
  fresh: "Needs new responses to trained prompts, sampled as in training: --fresh or --student.",
  shifted: "Needs responses to trained prompts, sampled otherwise: --shifted, or --student with --test-temperature.",
  unseen: "Needs prompts that it was not trained on: --eval-data or --unseen.",
};

/** Where nothing suggests a critic. */
const PLAIN_NEEDS: Partial<Record<RungName, string>> = {
  load: "Needs a scorer.",
  replay: "Needs pairs that it was trained on: --data.",
  retokenise: "Needs a local checkpoint that was saved with its encoding.",
  unseen: "Needs prompts that it was not trained on: --eval-data.",
};

const NOT_APPLICABLE = "Does not apply to this scorer.";

const DROPS: Record<LaterRung, { id: Fault; meaning: string; remedy: string }> = {
  fresh: {
    id: "MEMORISED_RESPONSES",
    meaning: "The scorer knows the responses that it was trained on, and is worse on new ones.",
    remedy: "Train on more samples per prompt, sampled anew at each step, or for fewer epochs.",
  },
  shifted: {
    id: "DISTRIBUTION_SHIFT",
    meaning: "The scorer is worse on responses that were sampled otherwise than in training.",
    remedy: "Train on samples at several temperatures, or go on training the critic along with the student.",
  },
  unseen: {
    id: "PROMPT_OVERFIT",
    meaning: "The scorer is worse on prompts that it was not trained on.",
    remedy: "Train on more prompts or for fewer steps, and keep the checkpoint that is best on held-out prompts.",
  },
};

/** Climbs the rungs in order. Without `scoring`, every pair of the plan must bring its scores. */
export class Ladder {
  readonly rungs: Rung[];
  readonly findings: Found[] = [];
  /** Rungs 1, 3, 4 and 5, as far as they were scored. */
  readonly sets: Measured[] = [];
  replay?: AuditResult["replay"];
  /** The set that says most about what the scorer responds to. */
  telling?: Measured;

  constructor(
    private readonly inputs: Inputs,
    private readonly plan: Plan,
    private readonly context: Context,
    private readonly scoring?: Scoring,
  ) {
    const kind = scorerKind(inputs);
    const needs = kind === "critic" ? NEEDS : PLAIN_NEEDS;
    const noteOn = (name: RungName): string => (RUNGS_OF[kind].includes(name) ? needs[name]! : NOT_APPLICABLE);
    this.rungs = RUNGS.map((name, rung) => ({ rung, name, status: "skipped", note: noteOn(name) }));
  }

  /** The scores mean nothing. */
  get isBroken(): boolean {
    return this.findings.some(({ id }) => id === "UNSTABLE_SCORES" || id === "LOAD_FAULT");
  }

  async climb(): Promise<void> {
    const steps = [
      () => this.checkLoad(),
      () => this.replaySaved(),
      () => this.checkTestScores(),
      () => this.checkEncoding(),
      ...LATER_RUNGS.map((name) => () => this.score(name)),
    ];
    // Recorded scores cost nothing, and their figures show the fault.
    for (const step of steps) if (!this.isBroken || !this.scoring) await step();
    if (!this.isBroken) await this.applyRules();
    if (this.isBroken) this.markUnreached();
  }

  /** Ends the audit on rung 0. */
  stop(finding: Finding, note: string): void {
    this.record("load", failed(finding, note));
    this.markUnreached();
  }

  private markUnreached(): void {
    const broken = this.rungs.findIndex(({ status }) => status === "failed");
    for (const rung of this.rungs.slice(broken + 1)) {
      if (rung.note === NOT_APPLICABLE) continue;
      if (rung.status === "skipped") rung.note = `Needs a scorer that passes rung ${broken}.`;
      else if (rung.status === "passed") rung.status = "inconclusive";
    }
  }

  private rung(name: RungName): Rung {
    return this.rungs[RUNGS.indexOf(name)]!;
  }

  private record(name: RungName, { finding, status, note }: Outcome, set?: Measured): void {
    Object.assign(this.rung(name), { status, note }, set?.figures);
    if (finding) this.findings.push(finding);
  }

  private blame(set: Measured, finding: Found | undefined): void {
    if (!finding) return;
    const rows = finding.id === "LOAD_FAULT" ? () => set.pairs.map(pairRow) : () => mistakes(set.pairs);
    this.findings.push({ rows, ...finding });
    if (finding.severity === "error") this.rung(set.name).status = "failed";
  }

  private async checkLoad(): Promise<void> {
    const { recorded, testScores, isJudge } = this.inputs;
    // A judge has nothing to load, and its stored answers would always agree.
    if (isJudge) return;
    const pairs = Object.values(this.plan.sets)[0]?.pairs ?? [];
    if (this.scoring) this.record("load", await checkLoad(this.scoring, pairs));
    if (this.isBroken || !recorded || !testScores) return;
    const train = { all: recorded.pairs, latest: latestSteps(recorded.pairs) };
    const outcome = await compareScoreFiles(train, testScores.pairs, this.context);
    if (outcome.finding || !this.scoring) this.record("load", outcome);
  }

  private async replaySaved(): Promise<void> {
    const [{ recorded }, planned] = [this.inputs, this.plan.sets.replay];
    if (!planned || !recorded || !this.scoring) return this.score("replay");
    const result = await replay(this.scoring, { ...recorded, pairs: planned.pairs as RecordedPair[] }, planned.label);
    if (!result) return;
    this.replay = result.figures;
    const { pairs } = result.set;
    const scores = this.scoring.corrected(this.scoring.examples(pairs), scoresOf(pairs));
    const set = this.scoring.subject.correction
      ? measure("replay", planned.label, await withScores(pairs, scores, this.context), this.context)!
      : result.set;
    this.add(set, planned, `Training recorded ${percent(result.figures.recorded.accuracy)} for them.`);
    this.blame(set, result.finding);
  }

  /** The checkpoint may be sound, and the script that tested it not. */
  private async checkTestScores(): Promise<void> {
    const { testScores } = this.inputs;
    if (!testScores || !this.scoring) return;
    const pairs = capPrompts(testScores.pairs, CHECKED_PROMPTS, this.context.seed);
    const { finding } = (await replay(this.scoring, { ...testScores, pairs }, `the pairs of ${testScores.name}`)) ?? {};
    if (finding) this.record("load", failed(finding, "The test's scores are not this scorer's."));
  }

  private async checkEncoding(): Promise<void> {
    if (!this.scoring || this.inputs.recorded?.verbatim) return;
    const outcome = await checkEncoding(this.scoring, Object.values(this.plan.sets)[0]?.pairs ?? []);
    if (outcome) this.record("retokenise", outcome, outcome.set);
  }

  private async score(name: "replay" | LaterRung): Promise<void> {
    const planned = this.plan.sets[name];
    if (!planned) return;
    const pairs = (await planned.sample?.()) ?? planned.pairs;
    const scored = await (this.scoring?.pairs(pairs) ??
      withScores(pairs, scoresOf(pairs as RecordedPair[]), this.context));
    const set = measure(name, planned.label, scored, this.context);
    if (set) this.add(set, planned, this.scoring ? "" : "The scores are the recorded ones.");
    else this.rung(name).note = `Needs scored pairs whose sides differ, and there are none among ${planned.label}.`;
  }

  private add(set: Measured, { caveat, omitted, mayBeTrained }: PairSet, remark: string): void {
    const { prompts, interval } = set.figures;
    const tooFew = isLargeEnough(set) ? "" : `A verdict needs ${FEWEST_PROMPTS} prompts, and these have ${prompts}.`;
    const note = [`Scored ${set.label}.`, remark, omitted, caveat, tooFew].filter(Boolean).join(" ");
    const status = tooFew || mayBeTrained || interval[0] <= 0.5 ? "inconclusive" : "passed";
    this.record(set.name, { status, note }, set);
    this.sets.push(set);
  }

  private async applyRules(): Promise<void> {
    const { context, scoring } = this;
    const sets = this.sets.filter(isLargeEnough);
    const [first, last] = [sets[0], sets.at(-1)];
    this.telling = last ?? this.sets.at(-1);
    const markers = scoring ? await checkMarkers(scoring, sets) : checkRecordedMarkers(sets, context.seed);
    if (first && markers?.finding.id !== "MARKER_LEAK") this.blame(first, this.compareWithLog(first));
    if (this.isBroken) return;
    // On the pairs of training, memory can hide a shortcut that new pairs show. A plain one shows on few prompts too.
    const shortcut = [...new Set([last, first, this.sets.at(-1), this.sets[0]])]
      .map((set) => set && lengthShortcut(set, context))
      .find(Boolean);
    // A leak that is seen in recorded scores is that rung's drop, so the drop gets no second name.
    for (const name of LATER_RUNGS) if (scoring || markers?.set.name !== name) this.compare(name, shortcut);

    if (markers) this.blame(markers.set, markers.finding);
    if (shortcut) {
      this.telling = shortcut.set;
      this.blame(shortcut.set, shortcut.finding);
    }
    if (!first || !last) return;
    // Following length explains an accuracy at or below chance.
    if (!shortcut || !lengthShortcut(first, context)) this.blame(first, chanceFault(first));
    this.blame(last, noBetterThanLength(last, context));
  }

  /** Rung 3 is set against rung 1, and rungs 4 and 5 against rung 3 if it can bear that. */
  private compare(name: LaterRung, shortcut?: Shortcut): void {
    const find = (wanted: RungName): Measured | undefined => this.sets.find((set) => set.name === wanted);
    const earlier = (name === "fresh" ? [find("replay")] : [find("fresh"), find("replay")]).filter(
      (set) => set !== undefined,
    );
    const [set, from] = [find(name), earlier.find(isLargeEnough) ?? earlier[0]];
    if (!set || !from) return;
    const { value, interval, counts } = dropBetween(from, set, this.context.seed);
    const rung = Object.assign(this.rung(name), { drop: { from: from.name, value, interval } });
    if (!isLargeEnough(from))
      rung.note += ` Rung ${RUNGS.indexOf(from.name)} has too few prompts to show a drop from it.`;
    if (!counts) return;
    const byLength = ({ figures: { lengthRule, lengthBaseline } }: Measured): number =>
      lengthRule === shortcut?.liked ? lengthBaseline : 1 - lengthBaseline;
    if (shortcut && byLength(from) - byLength(set) >= value / 2) {
      Object.assign(rung, { status: "failed", note: `${rung.note} Accuracy drops because length helps less here.` });
      return;
    }
    const evidence = [
      DROPS[name].meaning,
      `Accuracy falls by ${inPoints({ value, interval })}: from ${accuracyOn(from)} to ${accuracyOn(set)}.`,
      name !== "fresh" &&
        scorerKind(this.inputs) === "critic" &&
        (from.name === "replay" || this.plan.sets.fresh!.mayBeTrained) &&
        "Without rung 3, memorised responses cannot be ruled out as the cause.",
      this.plan.sets[name]!.caveat,
    ];
    this.blame(set, fault(DROPS[name].id, evidence.filter(Boolean).join(" "), DROPS[name].remedy));
  }

  /** Where training left nothing but its accuracy, a scorer at chance on trained prompts is not the one that earned it. */
  private compareWithLog(first: Measured): Finding | undefined {
    const { trainAccuracy, recorded } = this.inputs;
    const { accuracy, interval } = first.figures;
    if (trainAccuracy === undefined || recorded || first.name === "unseen") return undefined;
    if (trainAccuracy - accuracy < 0.05 || trainAccuracy <= interval[1]) return undefined;
    const evidence = `Training logged ${percent(trainAccuracy)}, but accuracy is ${accuracyOn(first)}.`;
    if (interval[0] <= 0.5 && this.rung("load").status !== "passed")
      return loadFault(
        `${evidence} No better than guessing on its own prompts, it probably has a load or encoding fault.`,
      );
    const remedy =
      "Save scored pairs in training, and give them as --train-scores, to tell a load fault from a change in the responses.";
    return { id: "BELOW_LOGGED_ACCURACY", severity: "warning", evidence, remedy };
  }
}
