import type { Call } from "../base/progress.js";
import { extractAnswer } from "../grading/answers.js";
import { unitScale } from "./answer-states.js";
import { unifySpellings } from "./labels.js";
import type { LatentModel } from "./latent-model.js";
import { type ConsistencyMetric, scoreLevel } from "./path-score.js";
import { chooseParents, levelSizes, rootCount, type Shape } from "./shape.js";
import { type Answer, type Branch, type Question, START, Thinker, type Thinking } from "./thinker.js";
import { AGENTS, type LatentNode, type Rollout } from "./types.js";

export interface Search extends Thinking {
  shape: Shape;
  latentConsistencyMetric: ConsistencyMetric;
}

/** Gives the nodes of a new level that go on. `tree` has all the nodes so far. */
export type Selection = (
  level: readonly LatentNode[],
  tree: readonly LatentNode[],
  /** Gives each node of the last level its `judgerState`, at the price of one prompt for each. */
  readJudger: () => Promise<void>,
) => LatentNode[] | Promise<LatentNode[]>;

function ungraded({ text, truncated, ...states }: Answer, { kind }: Question): Rollout {
  const extractedAnswer = extractAnswer(text, { kind, truncated });
  return { decodedAnswer: text, extractedAnswer, isCorrect: null, truncated, ...states };
}

/** Grows a question's tree level by level, and decodes the leaves that survive. Gold plays no part, so nothing is graded. */
export async function growTree(
  model: LatentModel,
  question: Question,
  settings: Search,
  select: Selection,
  call: Call,
): Promise<LatentNode[]> {
  await using thinker = await Thinker.open(model, question, levelSizes(settings.shape), settings);
  const [tree, branches]: [LatentNode[], Branch[]] = [[], []];
  const branchOf = (node?: LatentNode): Branch => (node ? branches[node.id]! : START);

  let survivors: LatentNode[] = [];
  for (const agent of AGENTS.keys()) {
    const families: { parent?: LatentNode; count: number }[] =
      agent === 0 ? [{ count: rootCount(settings.shape) }] : chooseParents(settings.shape, survivors);
    for (const { parent } of families) if (parent) parent.status = "expanded";
    const parentIds = families.flatMap(({ parent, count }) => Array<number | null>(count).fill(parent?.id ?? null));
    const starts = families.map(({ parent, count }) => ({ parent: branchOf(parent), count }));
    const thoughts = await thinker.think(agent, starts, call);
    const scores = scoreLevel(
      thoughts.map(({ latents }) => latents),
      settings.latentConsistencyMetric,
    );
    const level = thoughts.map(({ latents, hidden, temperature }, i): LatentNode => ({
      id: tree.length + i,
      agent,
      parentId: parentIds[i]!,
      latents,
      hidden,
      ...scores[i]!,
      label: null,
      status: "pruned",
      rollouts: [],
      temperature,
      diversityStrategy: settings.diversityStrategy,
    }));
    tree.push(...level);
    branches.push(...thoughts);
    const readJudger = async (): Promise<void> => {
      for (const [i, tip] of (await thinker.readJudger(thoughts, call)).entries()) {
        thoughts[i]!.judger = tip;
        level[i]!.judgerState = unitScale(tip.inner);
      }
    };
    survivors = (await select(level, tree, readJudger)).toSorted((a, b) => a.id - b.id);
    for (const node of survivors) node.status = "unexplored";
  }

  const judged = await thinker.answer(survivors.map(branchOf), call);
  survivors.forEach((leaf, i) => {
    leaf.status = "graded";
    leaf.judgerState = judged[i]!.judgerState;
    leaf.rollouts = judged[i]!.answers.map((answer) => ungraded(answer, question));
  });
  unifySpellings(survivors.flatMap(({ rollouts }) => rollouts));
  return tree;
}

/** One agent, and text only. */
export async function answerDirectly(
  model: LatentModel,
  question: Question,
  settings: Thinking,
  call: Call,
): Promise<Rollout[]> {
  await using thinker = await Thinker.open(model, question, [], settings);
  const rollouts = (await thinker.answer([START], call))[0]!.answers.map((answer) => ungraded(answer, question));
  unifySpellings(rollouts);
  return rollouts;
}
