import type { Random } from "../base/random.js";
import type { TunedKernel } from "../tensor/kernel.js";
import { BANDS, PAGE, Survey, topLogit } from "./survey.js";

export interface SamplingRule {
  /** 0 is greedy. */
  temperature: number;
  topP: number;
  /** 0 keeps every token. */
  topK: number;
}

/** As in transformers: temperature, then top-k, then top-p on what is left. Ties go to the lower id. */
export function sampleToken(logits: Float32Array, rule: SamplingRule, random: Random, kernel?: TunedKernel): number {
  const { temperature, topP, topK } = rule;
  if (temperature === 0) return logits.indexOf(topLogit(logits, kernel));
  const keepsAll = topP === 1 && (topK === 0 || topK >= logits.length);
  const survey = new Survey(logits, temperature, !keepsAll, kernel);
  if (keepsAll) return inOrderOfId(survey, random.uniform() * survey.total);

  const allowed = topK > 0 ? until(survey, (_, count) => count >= topK) : { mass: survey.total, count: Infinity };
  const kept = until(survey, (mass, count) => mass >= topP * allowed.mass || count >= allowed.count);
  const drawn = random.uniform() * kept.mass;
  return until(survey, (mass, count) => mass > drawn || count >= kept.count).id ?? logits.indexOf(survey.top);
}

/** The ids of the `count` largest logits, best first. Ties go to the lower id, and no impossible token is among them. */
export function likeliest(logits: Float32Array, count: number): number[] {
  const ids: number[] = [];
  for (let id = 0, floor = -Infinity; id < logits.length; id++) {
    if (logits[id]! <= floor) continue;
    ids.splice(ids.findLastIndex((other) => logits[other]! >= logits[id]!) + 1, 0, id);
    if (ids.length > count) ids.pop();
    if (ids.length === count) floor = logits[ids.at(-1)!]!;
  }
  return ids;
}

/** ln Σ e^logit. */
export function logTotal(logits: Float32Array, kernel?: TunedKernel): number {
  const { top, total } = new Survey(logits, 1, false, kernel);
  return top + Math.log(total);
}

/** Under the model's own distribution, whatever the sampling rule. */
export const tokenLogProbability = (logits: Float32Array, id: number, kernel?: TunedKernel): number =>
  logits[id]! - logTotal(logits, kernel);

/**
 * From the likeliest down, the first token at which `enough` holds for the tokens so far, with their weight and their
 * number. Only the band in which the walk ends is sorted.
 */
function until(
  survey: Survey,
  enough: (mass: number, count: number) => boolean,
): { id?: number; mass: number; count: number } {
  const { logits } = survey;
  let [band, mass, count] = [0, 0, 0];
  for (; band < BANDS; band++) {
    const [ownMass, ownCount] = [survey.massOf(band), survey.countOf(band)];
    if (ownCount > 0 && enough(mass + ownMass, count + ownCount)) break;
    mass += ownMass;
    count += ownCount;
  }
  const members = band < BANDS ? Array.from(survey.members(band)) : [];
  let id: number | undefined;
  for (id of members.sort((a, b) => logits[b]! - logits[a]! || a - b))
    if (enough((mass += survey.weight(id)), ++count)) break;
  return { id, mass, count };
}

function inOrderOfId(survey: Survey, mass: number): number {
  const { logits, pages } = survey;
  let [page, left] = [0, mass];
  while (page < pages.length - 1 && left >= pages[page]!) left -= pages[page++]!;
  for (let id = page * PAGE; id < logits.length; id++) if ((left -= survey.weight(id)) < 0) return id;
  return logits.indexOf(survey.top);
}
