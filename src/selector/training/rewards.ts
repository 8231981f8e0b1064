const REWARD_LIMIT = 5;
/** A group whose rewards span less than this teaches nothing. */
const LEAST_SPREAD = 1e-6;

/** By mode: how often correctness counts, which graded score is added, and whether a wrong answer's relevance is. */
const FORMULAS = {
  hard_plus_soft: { hard: 1, soft: "accuracy" },
  separated: { hard: 2, soft: "accuracy" },
  hard_plus_soft_v2: { hard: 2, soft: "accuracy" },
  hard_only: { hard: 1 },
  soft_only: { hard: 0, soft: "accuracy" },
  hard01_plus_gtprob: { hard: 1, soft: "gtProb" },
  hard01_plus_gtprob_separated: { hard: 2, soft: "gtProb" },
  hard_plus_gtprob_plus_rel: { hard: 1, soft: "gtProb", relevant: true },
} satisfies Record<string, Formula>;

interface Formula {
  hard: number;
  soft?: "accuracy" | "gtProb";
  relevant?: boolean;
}

type RewardMode = keyof typeof FORMULAS;
export const REWARD_MODES = Object.keys(FORMULAS) as [RewardMode, ...RewardMode[]];

/** For the help, with the default weights left out. */
export const REWARD_FORMULAS = Object.entries<Formula>(FORMULAS)
  .map(([mode, { hard, soft, relevant }]) => {
    const terms = [
      hard > 0 && `${hard > 1 ? `${hard} × ` : ""}correct`,
      soft && { accuracy: "accuracy", gtProb: "vqa_gt_prob" }[soft],
      relevant && "a wrong answer's relevance",
    ];
    return `${mode} (${terms.filter(Boolean).join(" + ")})`;
  })
  .join(", ");

export interface RewardRule {
  rewardMode: RewardMode;
  hardWeight: number;
  softWeight: number;
  relevanceWeight: number;
}

export const DEFAULT_REWARD: RewardRule = {
  rewardMode: "hard_plus_soft",
  hardWeight: 1,
  softWeight: 1,
  relevanceWeight: 0.1,
};

interface Outcome {
  correct: number;
  accuracy: number;
  gtProb: number | null;
  relevance: number;
}

/** Undefined if the mode needs a probability that the outcome lacks. */
export function rewardOf(outcome: Outcome, rule: RewardRule): number | undefined {
  const { hard, soft, relevant }: Formula = FORMULAS[rule.rewardMode];
  const graded = soft ? outcome[soft] : 0;
  if (graded === null) return undefined;
  const nearMiss = relevant ? (1 - outcome.correct) * outcome.relevance : 0;
  const reward = hard * rule.hardWeight * outcome.correct + rule.softWeight * graded + rule.relevanceWeight * nearMiss;
  return Math.min(REWARD_LIMIT, Math.max(-REWARD_LIMIT, reward));
}

export const hasRewardSpread = (rewards: readonly number[]): boolean =>
  rewards.length > 1 && Math.max(...rewards) - Math.min(...rewards) >= LEAST_SPREAD;
