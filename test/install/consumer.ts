// A user's program. The install test copies it next to the installed package, where it is type-checked and run.
import { InputError, loadScorer, type Progress, type Ranked, type ScorerOptions } from "rewardtree";

const notes: string[] = [];
const onProgress = (event: Progress): void => {
  if (event.kind === "note") notes.push(event.message);
};

await using scorer = await loadScorer({ model: "runs/demo", onProgress });
const ranked: Ranked<string>[] = await scorer.rank("What is 2 + 2?", ["4", "Ask someone else."]);

// @ts-expect-error If the types had decayed to `any`, this would pass.
const wrong: ScorerOptions = { model: "runs/demo", precision: "q3" };
const refused = await loadScorer(wrong).catch((error: unknown) => error instanceof InputError);

console.log(JSON.stringify({ ranked, notes, refused }));
