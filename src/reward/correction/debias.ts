// Fits a length correction to a scorer of any kind, and saves it.
import { InputError } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, warn } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { promptDigest, promptKey } from "../../data/prompt-key.js";
import { sharedPrompts } from "../../data/split.js";
import type { PromptGroup } from "../../data/types.js";
import { type EngineOptions, lazyEngine } from "../../inference/engine.js";
import type { Score } from "../../inference/types.js";
import { OutputFolder } from "../../runs/output-folder.js";
import { CORRECTION_FILE, MODEL_FILES } from "../../runs/stored-names.js";
import { keptBaselines } from "../baselines/store.js";
import { readFeedback, readingFor } from "../feedback.js";
import { openRewardModelSource, refuseCorrected } from "../load.js";
import { encodingChanges, warnOfCuts } from "../open.js";
import type { ScorerName } from "../scorers/name.js";
import { type OpenedScorer, openScorer, type OpenSettings, warnOfUnparsed } from "../scorers/open.js";
import { correctedScores, type LengthCurve, type ScoredGroup } from "./curve.js";
import { referenceTo, writeCorrection } from "./file.js";
import { crossValidatedScores, fitCorrection, type Gains, gainsOf } from "./fit.js";

/** With fewer, the curve is mostly noise. */
const FEWEST_PROMPTS = 5;
const FEWEST_JUDGEMENTS = 20;

interface DebiasSettings extends OpenSettings, EngineOptions {
  data: string[];
  evalData?: string;
  column: string[];
  keepMarkers: boolean;
  out: string;
  overwrite: boolean;
  seed: number;
}

export interface DebiasResult extends Gains, LengthCurve {
  out: string;
  /** `model` opens the folder in place of the checkpoint. Any other scorer is named again, with `correction`. */
  opensAs: "model" | "correction";
  /** The gains are measured on the prompts of `evalData`, or else on each fitted prompt by a fit that left it out. */
  crossValidated: boolean;
  prompts: number;
  /** Whether corrected scores come with a probability. */
  calibrated: boolean;
}

export async function fitAndSave(name: ScorerName, settings: DebiasSettings, call: Call): Promise<DebiasResult> {
  const source = name.kind === "checkpoint" ? await openRewardModelSource(name.model, call) : undefined;
  if (source) refuseCorrected(source);
  const reading = { marginScale: 0, ...(source ? readingFor(source, settings) : settings) };
  const read: PromptGroup[][] = [];
  for (const file of settings.data) read.push(await readFeedback(file, "train", reading, call));
  const given = requireEnough(byPrompt(read.flat()));
  const others = settings.evalData ? await readFeedback(settings.evalData, "test", reading, call) : undefined;
  const shared = others ? sharedPrompts(given, others) : 0;
  if (shared > 0) warn(call, `--data and --eval-data share ${counted(shared, "prompt")}, which flatters the gain.`);
  const trainedOn = source && (await keptBaselines(source)).prompts;
  const seen = given.filter((group) => trainedOn?.has(promptDigest(group))).length;
  if (seen > 0) {
    const overlap = `The scorer was trained on ${seen} of the ${counted(given.length, "prompt")} in --data`;
    warn(call, `${overlap}, so the correction may not suit new ones. Give it data that the scorer has not seen.`);
  }

  await using owned = new Owned();
  const out = owned.add(await OutputFolder.open(settings.out, [source?.folder.path, source?.base.path]));
  if ((await out.list(MODEL_FILES)).some((file) => file !== CORRECTION_FILE))
    throw new InputError("a model is here", "Choose a new folder as --out.", { file: out.path });
  if (!settings.overwrite) await out.refuseToReplace(MODEL_FILES);
  await out.refuseToReplaceUsersFiles(MODEL_FILES);

  const scorer = await openScorer(lazyEngine(owned, settings, call), name, settings, call);
  const { groups, results } = await scoreAll(scorer, given, call);
  const { calibration, ...curve } = fitCorrection(requireEnough(groups));
  if (!calibration && results.some(({ probability }) => probability !== undefined))
    warn(
      call,
      "The corrected scores have no probability, since calibrating them needs better and worse responses in --data.",
    );

  const tested = others && (await scoreAll(scorer, others, call)).groups;
  const gains = tested
    ? gainsOf(
        tested,
        tested.map((group) => correctedScores(curve, group)),
      )
    : gainsOf(groups, crossValidatedScores(groups, settings.seed));

  const checkpoint = source && {
    model: await referenceTo(source.folder, out.path),
    encoding: encodingChanges(settings),
  };
  const [{ kind }, identity] = [scorer, await scorer.modelIdentity()];
  // The name of a server may be its address.
  const named = { kind, name: kind === "server" ? identity : scorer.name, identity, ...checkpoint };
  await out.publish(MODEL_FILES, (folder) => writeCorrection(folder, { scorer: named, ...curve, calibration }));
  return {
    ...{ out: settings.out, opensAs: source ? "model" : "correction", ...curve, calibrated: calibration !== undefined },
    ...{ crossValidated: !tested, prompts: (tested ?? groups).length, ...gains },
  };
}

/** A prompt that is in several files is still one prompt, to the folds and to the intervals. */
function byPrompt(groups: readonly PromptGroup[]): PromptGroup[] {
  const merged = new Map<string, PromptGroup>();
  for (const group of groups) {
    const key = `${group.joined} ${promptKey(group)}`;
    const into = merged.get(key) ?? { ...group, responses: [], pairs: [], ratings: [] };
    const first = into.responses.length;
    for (const response of group.responses) into.responses.push(response);
    for (const pair of group.pairs)
      into.pairs.push({ ...pair, chosen: first + pair.chosen, rejected: first + pair.rejected });
    for (const rating of group.ratings) into.ratings.push({ ...rating, response: first + rating.response });
    merged.set(key, into);
  }
  return [...merged.values()];
}

function requireEnough<Group extends PromptGroup>(groups: Group[]): Group[] {
  const judgements = sum(groups.map(({ pairs, ratings }) => pairs.length + ratings.length));
  if (groups.length >= FEWEST_PROMPTS && judgements >= FEWEST_JUDGEMENTS) return groups;
  throw new InputError(
    `A length correction needs ${FEWEST_JUDGEMENTS} scored pairs or ratings from ${FEWEST_PROMPTS} prompts, and --data gives ${judgements} from ${groups.length}.`,
    "Give more rows.",
  );
}

async function scoreAll(
  scorer: OpenedScorer,
  given: readonly PromptGroup[],
  call: Call,
): Promise<{ groups: ScoredGroup[]; results: Score[] }> {
  const rows = given.flatMap(({ prompt, joined, responses }) =>
    responses.map((response) => ({ prompt, response, ...(joined && { joined }) })),
  );
  const results = await scorer.score(rows, call);
  warnOfCuts(call, results);
  warnOfUnparsed(call, results);
  let next = 0;
  const scored = given.map((group) =>
    withoutUnscored(
      group,
      group.responses.map(() => results[next++]!.score),
    ),
  );
  return { groups: scored.filter(({ pairs, ratings }) => pairs.length + ratings.length > 0), results };
}

/** A judge's reply may hold no verdict. */
function withoutUnscored(group: PromptGroup, scores: readonly number[]): ScoredGroup {
  const kept = [...scores.keys()].filter((index) => !Number.isNaN(scores[index]));
  const at = (index: number): number => kept.indexOf(index);
  return {
    ...group,
    responses: kept.map((index) => group.responses[index]!),
    scores: kept.map((index) => scores[index]!),
    pairs: group.pairs
      .map((pair) => ({ ...pair, chosen: at(pair.chosen), rejected: at(pair.rejected) }))
      .filter(({ chosen, rejected }) => chosen >= 0 && rejected >= 0),
    ratings: group.ratings
      .map((rating) => ({ ...rating, response: at(rating.response) }))
      .filter(({ response }) => response >= 0),
  };
}
