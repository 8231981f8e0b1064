import { mean, range } from "../../base/numbers.js";
import type { Random } from "../../base/random.js";
import { inOrder } from "../prompt.js";
import type { Order, Proposal } from "../types.js";
import {
  type Policy,
  type Scores,
  scoresAfter,
  sequenceLogProbability,
  stepLogProbabilities,
  topPositions,
} from "./plackett-luce.js";

export interface ProposalSettings {
  shots: number;
  /** The width of the beam search, and the number of its sequences. */
  beams: number;
  /** One sequence is sampled at each. */
  temperatures: readonly number[];
  retrievals: number;
  randoms: number;
  /** Whether sequences with the same members in another order are one candidate (`set`) or two. */
  dedup: "set" | "ordered";
}

export const DEFAULT_PROPOSALS: Omit<ProposalSettings, "shots"> = {
  beams: 5,
  temperatures: [1, 1, 1.3, 1.3],
  retrievals: 5,
  randoms: 1,
  dedup: "set",
};

/** Of equal sequences, the one whose method comes first here stays. */
const PRECEDENCE: readonly Proposal["genMethod"][] = ["beam", "retrieval", "sample", "random"];
const BLANK = { beamRank: null, beamScore: null, logprobScore: null, temperature: null };

/** The distinct sequences to try for one query. `cosines` compare its embedding with those of its pool. */
export function propose(
  scores: Policy,
  cosines: Scores,
  given: Partial<ProposalSettings> & { shots: number; order?: Order },
  random: Random,
): Proposal[] {
  const settings = { ...DEFAULT_PROPOSALS, ...given };
  const { shots } = settings;
  if (scores.length < shots) throw new RangeError(`A pool of ${scores.length} cannot fill ${shots} shots.`);
  const samples = settings.temperatures.map((temperature): Proposal => {
    const pointerPos = sample(scores, shots, temperature, random);
    const logprobScore = sequenceLogProbability(scores, pointerPos, temperature);
    return { pointerPos, genMethod: "sample", ...BLANK, logprobScore, temperature };
  });
  const randoms = range(settings.randoms).map((): Proposal => {
    return { pointerPos: random.shuffled(range(scores.length)).slice(0, shots), genMethod: "random", ...BLANK };
  });
  const all = [...beamSearch(scores, settings), ...samples, ...retrieve(cosines, settings), ...randoms];
  const { order = "best-first" } = given;
  return distinct(all, settings.dedup).map((each) => ({ ...each, pointerPos: inOrder(order, each.pointerPos) }));
}

function beamSearch(scores: Policy, { shots, beams }: ProposalSettings): Proposal[] {
  let kept = [{ pointerPos: [] as number[], logprobScore: 0, beamScore: 0 }];
  for (let step = 0; step < shots; step++) {
    const extended = kept.flatMap(({ pointerPos, logprobScore, beamScore }) => {
      const logs = stepLogProbabilities(scores, pointerPos);
      return topPositions(scoresAfter(scores, pointerPos), beams + shots)
        .filter((pick) => !pointerPos.includes(pick))
        .map((pick) => ({
          pointerPos: [...pointerPos, pick],
          logprobScore: logprobScore + logs[pick]!,
          beamScore: beamScore + Math.exp(logs[pick]!),
        }));
    });
    kept = extended.sort((a, b) => b.logprobScore - a.logprobScore).slice(0, beams);
  }
  return kept.map((beam, beamRank) => ({ ...BLANK, ...beam, genMethod: "beam", beamRank }));
}

/** The largest of s / τ plus Gumbel noise is a draw from softmax(s / τ). Fixed scores need their noise only once. */
function sample(policy: Policy, shots: number, temperature: number, random: Random): number[] {
  let noise: number[] = [];
  const picked: number[] = [];
  for (let step = 0; step < shots; step++) {
    if (step === 0 || "weights" in policy)
      noise = range(policy.length).map(() => -Math.log(-Math.log(1 - random.uniform())));
    const noisy = Array.from(scoresAfter(policy, picked), (score, k) => score / temperature + noise[k]!);
    picked.push(topPositions(noisy, step + 1).find((position) => !picked.includes(position))!);
  }
  return picked;
}

/** Sequence r is the members of ranks r, r + 1, … by cosine. */
function retrieve(cosines: Scores, { shots, retrievals }: ProposalSettings): Proposal[] {
  const ranking = topPositions(cosines, cosines.length);
  return range(Math.min(retrievals, ranking.length - shots + 1)).map((first) => {
    const pointerPos = ranking.slice(first, first + shots);
    return { pointerPos, genMethod: "retrieval", ...BLANK, similarityScore: mean(pointerPos.map((k) => cosines[k]!)) };
  });
}

/** A survivor takes the place of the first of its equals. */
function distinct(proposals: readonly Proposal[], dedup: ProposalSettings["dedup"]): Proposal[] {
  const survivors = new Map<string, Proposal>();
  for (const proposal of proposals) {
    const key = (dedup === "set" ? proposal.pointerPos.toSorted((a, b) => a - b) : proposal.pointerPos).join();
    const rival = survivors.get(key);
    if (!rival || PRECEDENCE.indexOf(proposal.genMethod) < PRECEDENCE.indexOf(rival.genMethod))
      survivors.set(key, proposal);
  }
  return [...survivors.values()];
}
