// Sorts what the caller has onto the rungs.
import { InputError } from "../../base/errors.js";
import { counted } from "../../base/words.js";
import { cleanResponse } from "../../data/clean.js";
import { type Found, pairRow, promptOverlap } from "../findings.js";
import type { PairFile, Teacher } from "../inputs/read-pairs.js";
import type { Recorded, RecordedPair } from "../inputs/recorded-types.js";
import { capPrompts, promptCount, responseKey, type Side, SIDES } from "../pairs.js";
import type { AuditPair, ScorerKind } from "../types.js";

export const LATER_RUNGS = ["fresh", "shifted", "unseen"] as const;
export type LaterRung = (typeof LATER_RUNGS)[number];

/** A long log is cut to its last steps, since earlier scores came from other weights. */
const [LATEST_STEPS, LATEST_PROMPTS] = [10, 100];

export interface Student {
  sample(teachers: readonly Teacher[], temperatures: readonly number[]): Promise<AuditPair[]>;
  testTemperature?: number;
}

export interface Inputs {
  data: PairFile[];
  evalData: PairFile[];
  /** Files that the caller has put on a rung. */
  placed: Partial<Record<LaterRung, PairFile>>;
  recorded?: Recorded;
  testScores?: Recorded;
  /** From the checkpoint: the keys of all that it was trained on, and its own test set. */
  trainedKeys?: ReadonlySet<string>;
  fixedTest?: PairFile;
  /** Training's, where the caller gives it. */
  temperature?: number;
  trainAccuracy?: number;
  student?: Student;
  /** A judge was trained on none of the data. */
  isJudge?: boolean;
}

/** A critic is known by inputs that speak of a teacher and a student. */
export function scorerKind(inputs: Inputs): ScorerKind {
  if (inputs.isJudge) return "judge";
  const { recorded, testScores, fixedTest, student, temperature, trainAccuracy, placed, data, evalData } = inputs;
  const signs = [recorded, testScores, fixedTest, student, temperature, trainAccuracy, placed.fresh, placed.shifted];
  const hasSigns =
    signs.some((sign) => sign !== undefined) || [...data, ...evalData].some((file) => file.hasTeacherRows);
  return hasSigns ? "critic" : "reward_model";
}

export interface PairSet {
  label: string;
  pairs: AuditPair[];
  /** Makes the pairs, if the audit gets that far. */
  sample?: () => Promise<AuditPair[]>;
  /** What else a drop on these pairs could mean, and what was left out of them. */
  caveat?: string;
  omitted?: string;
  /** Training may have met these very pairs, so a good result on them shows nothing. */
  mayBeTrained?: boolean;
}

export interface Plan {
  sets: Partial<Record<"replay" | LaterRung, PairSet>>;
  findings: Found[];
}

interface Planning {
  maxPrompts: number;
  seed: number;
  eosToken?: string;
  /** There is no scorer, so only rows that have scores can stand on a rung. */
  onlyRecorded: boolean;
}

export function planRungs(inputs: Inputs, options: Planning): Plan {
  const { recorded, testScores, trainedKeys, placed, student } = inputs;
  const { maxPrompts, seed, eosToken, onlyRecorded } = options;
  const [data, evalData] = [inputs.data, inputs.evalData].map((files) => files.flatMap(({ pairs }) => pairs)) as [
    AuditPair[],
    AuditPair[],
  ];

  const trained = new Set([...(trainedKeys ?? []), ...(recorded?.pairs ?? []).map(({ key }) => key)]);
  if (trained.size === 0 && !inputs.isJudge) for (const { key } of inputs.data.flatMap(teachersOf)) trained.add(key);
  // A logged accuracy is of use only beside a test on the prompts of training.
  if (trained.size === 0 && inputs.trainAccuracy !== undefined)
    for (const { key } of testScores?.pairs ?? []) trained.add(key);
  const isTrained = ({ key }: { key: string }): boolean => trained.has(key);

  const own: AuditPair[] = recorded?.pairs ?? (onlyRecorded ? [] : data.filter(isTrained));
  const given =
    inputs.temperature === undefined ? own.flatMap(({ temperature }) => temperature ?? []) : [inputs.temperature];
  const temperatures = [...new Set(given)];
  const isShifted = ({ temperature }: AuditPair): boolean =>
    temperature !== undefined &&
    temperatures.length > 0 &&
    !temperatures.some((known) => Math.abs(known - temperature) < 1e-6);
  // Recorded scores of one pair with and without its markers are both worth having: they can show a leak.
  const markersOf = (pair: AuditPair): string =>
    SIDES.map((side) => cleanResponse(pair[side], eosToken).hadMarker).join();
  const identity = (pair: AuditPair, side: Side): string =>
    responseKey(pair, side, eosToken) + (onlyRecorded ? markersOf(pair) : "");
  const seen = new Set(own.flatMap((pair) => SIDES.map((side) => identity(pair, side))));
  const isNew = (pair: AuditPair): boolean => !seen.has(identity(pair, "rejected"));

  const unsorted = recorded ? data : data.filter((pair) => !isTrained(pair));
  const pool: AuditPair[] = [...(onlyRecorded ? [] : [...unsorted, ...evalData]), ...(testScores?.pairs ?? [])];
  const [again, untrained] = [pool.filter(isTrained), pool.filter((pair) => !isTrained(pair))];
  const fixedTest = (inputs.fixedTest?.pairs ?? []).filter((pair) => !isTrained(pair));
  const [label, elsewhere] = untrained.length > 0 ? ["unseen prompts", untrained] : ["the fixed test set", fixedTest];
  const hasUnknownSampling = ({ temperature }: AuditPair): boolean =>
    temperature === undefined || temperatures.length === 0;
  // A test samples in its own way, unless its rows show otherwise.
  const tested = new Set<AuditPair>(testScores?.pairs);
  const isOtherwise = (pair: AuditPair): boolean => isShifted(pair) || (tested.has(pair) && hasUnknownSampling(pair));
  const fresh = again.filter((pair) => isNew(pair) && !isOtherwise(pair));
  const shifted = again.filter((pair) => isNew(pair) && isOtherwise(pair));
  // Saved pairs are only the latest, and a file that holds them is probably the whole training file.
  const repeated = recorded ? again.filter((pair) => !isNew(pair)).length : 0;
  const mayBeTrained = repeated > 0 && repeated >= fresh.length / 20;
  const alike = elsewhere.filter((pair) => !isShifted(pair));

  const sets: Plan["sets"] = {
    replay: recorded
      ? { label: "the saved pairs", pairs: latestSteps(recorded.pairs) }
      : { label: "the pairs of --data", pairs: own, omitted: "They are taken to be what it was trained on." },
    fresh: {
      label: `${mayBeTrained ? "other" : "new"} responses to trained prompts`,
      pairs: fresh,
      mayBeTrained,
      caveat: mayBeTrained
        ? `They came with ${counted(repeated, "saved pair")}, so training may have met them too, in an earlier step.`
        : fresh.some(hasUnknownSampling)
          ? "No temperature is recorded for one of the two sets, so a change in sampling cannot be ruled out."
          : undefined,
    },
    shifted: {
      label: shifted.every(isShifted) ? "responses sampled otherwise than in training" : "the test's responses",
      pairs: shifted,
      caveat: shifted.every(isShifted)
        ? undefined
        : "No temperature is recorded for one of the two sets, so the test is taken to have sampled otherwise.",
    },
    unseen:
      alike.length === 0
        ? { label, pairs: elsewhere, caveat: "These were also sampled at another temperature than in training." }
        : { label, pairs: alike, omitted: leftOut(elsewhere.length - alike.length, "at another temperature") },
  };
  const preferred = new Set(capPrompts(sets.replay!.pairs, maxPrompts, seed).map(({ key }) => key));
  const cap = <Item extends { key: string }>(items: readonly Item[]): Item[] =>
    onlyRecorded ? [...items] : capPrompts(items, maxPrompts, seed, preferred);

  if (student) {
    if (temperatures.length === 0)
      throw new InputError(
        "Nothing says at which temperature the student was sampled in training.",
        "Give it as --temperature.",
      );
    const teachers = [...own, ...[...inputs.data, ...inputs.evalData].flatMap(teachersOf)];
    const strangers = teachers.filter((teacher) => !isTrained(teacher));
    const sampled = (name: LaterRung, from: readonly Teacher[], at: readonly number[]): void => {
      // A prompt that was cut from a whole text cannot be put to a student.
      const distinct = cap([
        ...new Map(from.filter(({ joined }) => !joined).map((teacher) => [teacher.key, teacher])).values(),
      ]);
      const label = `new samples at temperature ${at.join(", ")} for ${name === "unseen" ? "unseen" : "trained"} prompts`;
      if (distinct.length > 0) sets[name] = { label, pairs: [], sample: () => student.sample(distinct, at) };
    };
    sampled("fresh", teachers.filter(isTrained), temperatures);
    if (student.testTemperature !== undefined)
      sampled("shifted", teachers.filter(isTrained), [student.testTemperature]);
    sampled("unseen", strangers.length > 0 ? strangers : fixedTest, temperatures);
  }

  for (const name of LATER_RUNGS) {
    const file = placed[name];
    if (!file || onlyRecorded) continue;
    const pairs = file.pairs.filter(name === "unseen" ? (pair) => !isTrained(pair) : isNew);
    sets[name] = {
      label: file.name,
      pairs,
      omitted: leftOut(file.pairs.length - pairs.length, "that training has met"),
    };
  }
  for (const [name, set] of Object.entries(sets) as [keyof Plan["sets"], PairSet][]) {
    const [all, kept] = [promptCount(set.pairs), cap(set.pairs)];
    const capped =
      kept.length < set.pairs.length ? `--max-prompts kept ${maxPrompts} of ${counted(all, "prompt")}.` : "";
    if (all === 0 && !set.sample) delete sets[name];
    else sets[name] = { ...set, pairs: kept, omitted: [set.omitted, capped].filter(Boolean).join(" ") };
  }

  // Beside saved pairs, a file of nothing but trained prompts is meant for rung 3 or 4.
  const meantUnseen = inputs.evalData.filter(({ pairs }) => !recorded || !pairs.every(isTrained));
  return { sets, findings: overlapFinding([...meantUnseen, ...(placed.unseen ? [placed.unseen] : [])], isTrained) };
}

const teachersOf = ({ pairs, teachers }: PairFile): Teacher[] => [...pairs, ...teachers];

const leftOut = (count: number, why: string): string =>
  count > 0 ? `Left out: ${counted(count, "pair")} ${why}.` : "";

function overlapFinding(files: readonly PairFile[], isTrained: (pair: AuditPair) => boolean): Found[] {
  const overlaps = files.flatMap(({ name, pairs }) => {
    const shared = promptCount(pairs.filter(isTrained));
    return shared > 0
      ? [`${shared} of the ${counted(promptCount(pairs), "prompt")} of ${name} are in the training data too.`]
      : [];
  });
  if (overlaps.length === 0) return [];
  const finding = promptOverlap(`${overlaps.join(" ")} The audit does not count them as unseen.`);
  return [{ ...finding, rows: () => files.flatMap(({ pairs }) => pairs.filter(isTrained).map(pairRow)) }];
}

export function latestSteps(pairs: readonly RecordedPair[]): RecordedPair[] {
  const [steps, prompts] = [new Set<number | undefined>(), new Set<string>()];
  for (const { step, key } of pairs.toSorted((a, b) => (b.step ?? 0) - (a.step ?? 0))) {
    if (!steps.has(step) && steps.size >= LATEST_STEPS && prompts.size >= LATEST_PROMPTS) break;
    steps.add(step);
    prompts.add(key);
  }
  return pairs.filter(({ step }) => steps.has(step));
}
