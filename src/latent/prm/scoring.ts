import { InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { RECOLLECT } from "./fit-probes.js";
import { type PrmModel, scoreChains } from "./model.js";
import { scoreState } from "./state-probe.js";
import { answersOf, type Example, type GradedAnswer, isPlain, type Tree } from "./trees.js";

/** `score` is the second stage's probability. */
export type ScoredAnswer = Omit<GradedAnswer, "state"> & { score?: number };

/** A node without its vectors. */
export interface ScoredNode extends Omit<Example, "chain" | "state" | "answers"> {
  /** The first stage's probability, then its baseline's if it has one. A plain sample has neither. */
  scores: number[];
  answers: ScoredAnswer[];
}

export interface ScoredTree {
  key: string;
  levels: ScoredNode[][];
}

/** Each tree is scored alone, so its scores do not depend on what else is scored. */
export async function scoreTrees(
  model: PrmModel,
  trees: Iterable<Tree> | AsyncIterable<Tree>,
  call: Call,
): Promise<ScoredTree[]> {
  const scored: ScoredTree[] = [];
  let lacking = 0;
  for await (const tree of trees) {
    call.signal?.throwIfAborted();
    if (isPlain(tree) !== (model.predictors.length === 0)) {
      const [own, given] = isPlain(tree) ? ["latent trees", "plain samples"] : ["plain samples", "latent trees"];
      throw new InputError(`This PRM is trained on ${own}, and these are ${given}.`, "Train one PRM for each kind.");
    }
    lacking += Number(answersOf(tree).some(({ state }) => !state));
    scored.push({ key: tree.key, levels: await scoreLevels(model, tree) });
  }
  if (lacking > 0 && model.stateProbes.answer) {
    const cause = `${lacking} of ${scored.length} trees lack their answers' states`;
    warn(call, `${cause}, so the first stage is evaluated alone. ${RECOLLECT}`);
  }
  return scored;
}

async function scoreLevels(model: PrmModel, { asked, levels }: Tree): Promise<ScoredNode[][]> {
  const { judger, answer: verifier } = model.stateProbes;
  const chains = levels.flat().map(({ chain }) => chain);
  const byPredictor: number[][] = [];
  for (const predictor of model.predictors) byPredictor.push(await scoreChains(model, predictor, chains, asked));
  const scored = ({ chain, state, answers, ...node }: Example): ScoredNode => {
    const scores = byPredictor.map((own) => own.shift()!);
    if (judger && state) scores[0] = scoreState(judger, state);
    return {
      ...node,
      scores,
      answers: answers.map(({ state, ...rest }) => ({
        ...rest,
        score: verifier && state && scoreState(verifier, state),
      })),
    };
  };
  return levels.map((level) => level.map(scored));
}
