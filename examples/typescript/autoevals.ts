// A scorer in the form that autoevals has, and that Braintrust's and evalite's lists of scorers take.
import type { Scorer } from "autoevals";
import type { LoadedScorer } from "rewardtree";

export function reward(scorer: LoadedScorer): Scorer<string, { input: string }> {
  return async ({ input, output }) => {
    const [result] = await scorer.score([{ prompt: input, response: output }]);
    return { name: "Reward", score: result?.probability ?? null, metadata: { ...result } };
  };
}
