import { InputError, RunError } from "../base/errors.js";
import { mean } from "../base/numbers.js";
import { type Call, type Progress, warn } from "../base/progress.js";
import type { Text } from "../base/text.js";
import { textKey } from "../data/text.js";
import { describeValue } from "../formats/rows/row.js";
import type { Scorer } from "../inference/types.js";
import { gradeAnswer } from "../grading/answers.js";
import { warnOfUnparsed } from "../reward/scorers/open.js";
import { applyToEach } from "../reward/scorers/own.js";

/** A prompt to practise on. */
export interface Prompt {
  prompt: Text;
  /** The right answer, where the task has one. */
  gold?: string;
}

export interface Reply extends Prompt {
  response: string;
  /** The same response as a message, where it came from data with calls or reasoning. */
  turn?: Text;
  /** The token limit cut it off. */
  truncated: boolean;
}

/** A caller's own reward for one reply. Higher is better. */
export type RewardFunction = (reply: Reply) => number | Promise<number>;

/** Any source of rewards, in the order of the replies. */
export type RewardSource = (replies: readonly Reply[], call: Call) => Promise<number[]>;

export const gradeReply = ({ gold, response, truncated }: Reply): ReturnType<typeof gradeAnswer> =>
  gradeAnswer({ gold: gold!, response, truncated });

export const answerRewards: RewardSource = (replies) =>
  Promise.resolve(replies.map((reply) => Number(gradeReply(reply).correct)));

export function scorerRewards(scorer: Scorer): RewardSource {
  const said = new Set<string>();
  return async (replies, call) => {
    // The scorer's count would replace that of the steps, and its warnings would come again at each step.
    const onProgress = (event: Progress): void => {
      if (!("message" in event) || said.has(event.message)) return;
      said.add(event.message);
      call.onProgress?.(event);
    };
    const scores = await scorer.score(
      replies.map(({ prompt, response, turn }) => ({ prompt, response: turn ?? response })),
      { signal: call.signal, onProgress },
    );
    if (scores.some(({ truncated }) => truncated))
      warn({ onProgress }, "Some replies are over the reward model's length limit, and are scored without their end.");
    if (scores.length !== replies.length)
      throw new InputError(`The scorer gave ${scores.length} scores for ${replies.length} replies.`);
    warnOfUnparsed(call, scores);
    return withNeutralGaps(
      replies,
      scores.map(({ score, unparsed }) => (unparsed === undefined ? checked(score) : undefined)),
    );
  };
}

/**
 * A reply without a verdict gets the mean reward of its prompt's other replies, so that its advantage is 0. Where the
 * prompt has none, it gets the mean of all, which leaves that mean as it is.
 */
function withNeutralGaps(replies: readonly Reply[], rewards: readonly (number | undefined)[]): number[] {
  if (!rewards.includes(undefined)) return rewards as number[];
  const keys = replies.map(({ prompt }) => textKey(prompt, "user"));
  const all = rewards.filter((reward) => reward !== undefined);
  if (all.length === 0) throw new RunError("The judge gave no verdict, so there is no reward.");
  return rewards.map((reward, index) => {
    if (reward !== undefined) return reward;
    const own = rewards.flatMap((other, i) => (keys[i] === keys[index] ? (other ?? []) : []));
    return mean(own.length > 0 ? own : all);
  });
}

export function functionRewards(reward: RewardFunction): RewardSource {
  return async (replies, call) => (await applyToEach(reward, "reward", replies, call)).map(checked);
}

function checked(reward: unknown): number {
  if (typeof reward === "number" && Number.isFinite(reward)) return reward;
  throw new InputError(`A reward is ${describeValue(reward)}.`, "Return a finite number for every reply.");
}
