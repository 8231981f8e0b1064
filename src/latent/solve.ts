import { InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import { type EngineOptions, startEngine } from "../inference/engine.js";
import { type ModelSource, openSource } from "../models/source.js";
import { type FeedbackOptions, type LatentModel, loadLatentModel } from "./latent-model.js";
import { chainOf, isLeaf, tally } from "./labels.js";
import type { Host } from "./prm/backbone.js";
import { keepBest } from "./prm/choices.js";
import { loadPrm, type Prm } from "./prm/load.js";
import { scoreState } from "./prm/state-probe.js";
import { answerDirectly, growTree, type Search, type Selection } from "./search.js";
import type { Question } from "./thinker.js";
import type { Rollout } from "./types.js";

/** One decoded answer. */
interface Candidate {
  text: string;
  /** Normalised. Null if the text has none. */
  answer: string | null;
  truncated: boolean;
  /** The probability of a right answer by the PRM's last stage, or else the heuristic score. */
  score: number;
}

interface Solution {
  /** The candidates' vote, which the PRM's last stage weights. Null if none has an answer. */
  answer: string | null;
  /** The best candidate that gives it. */
  text: string;
  /** Best first. */
  candidates: Candidate[];
  /** The number of nodes in the tree. */
  nodes: number;
  /** Decoded, over all the candidates. */
  tokens: number;
}

export interface SolveResult extends Solution {
  /** Once the models were loaded. */
  seconds: number;
}

interface SolveSettings extends Search, EngineOptions, FeedbackOptions {
  model: string;
  /** The PRM's folder, and the number of nodes that it keeps at each level. */
  prm?: string;
  keep: readonly number[];
}

/** Opens the language model and the PRM, and answers one question. */
export async function loadAndSolve(question: Question, options: SolveSettings, call: Call): Promise<SolveResult> {
  const source = await openSource(options.model, call);

  await using owned = new Owned();
  const { storage, availableBytes } = await startEngine(owned, options, call);
  // A PRM is tiny, and a GPU's attention kernels may refuse its head size.
  const onCpu = storage.device.isCpu ? { storage } : await startEngine(owned, { ...options, device: "cpu" }, {});
  let loading: Promise<LatentModel> | undefined;
  const load = (): Promise<LatentModel> =>
    (loading ??= loadLatentModel(storage, source, { ...options, availableBytes }, call));
  const lend = async (): Promise<Host> => ({ storage, source, ...(await load()) });
  const prm = options.prm === undefined ? undefined : await loadPrm(onCpu.storage, options.prm, call, lend);
  if (prm) checkFit(prm, source, options.latentSteps);
  if (prm && !prm.stateProbes.answer)
    note(call, "This PRM is the first stage alone, so it does not read the decoded answers.");
  const model = await load();

  const started = performance.now();
  const solution = await solveQuestion(model, question, options, prm && { prm, keep: options.keep }, call);
  warnOfNoAnswer(solution, call);
  return { ...solution, seconds: (performance.now() - started) / 1000 };
}

export function warnOfNoAnswer({ answer, candidates }: Solution, call: Call): void {
  if (answer !== null) return;
  const wasCut = candidates.some(({ truncated }) => truncated);
  warn(call, `No decoded text has an answer.${wasCut ? " Raise --max-new-tokens." : ""}`);
}

function checkFit(prm: Prm, { architecture, folder }: ModelSource, latentSteps: number): void {
  if (prm.hiddenSize !== architecture.hiddenSize) {
    const cause = `The PRM reads vectors of ${prm.hiddenSize} values, and ${folder.name} makes ${architecture.hiddenSize}.`;
    throw new InputError(cause, "Use the --model that the PRM's data came from.");
  }
  if (prm.latentSteps.length > 0 && !prm.latentSteps.includes(latentSteps)) {
    throw new InputError(
      `The PRM was trained with --latent-steps ${prm.latentSteps.join(" or ")}, not ${latentSteps}.`,
    );
  }
}

interface Guide {
  prm: Pick<Prm, "score" | "latentSteps" | "stateProbes">;
  keep: readonly number[];
}

/**
 * The decoded answers, each with its leaf's score, and the number of nodes that it took.
 * The kept leaves are all decoded in full. Ranking them by their first tokens cost a third of all tokens, and decoding
 * more only while the second stage was unsure did no better than a fixed number.
 */
async function search(
  model: LatentModel,
  question: Question,
  settings: Search,
  guide: Guide | undefined,
  call: Call,
): Promise<{ decoded: (Rollout & { score: number })[]; nodes: number }> {
  if (guide?.prm.latentSteps.length === 0) {
    const samples = await answerDirectly(model, question, settings, call);
    return { decoded: samples.map((sample) => ({ ...sample, score: 0 })), nodes: 0 };
  }
  const scores = new Map<number, number>();
  const select: Selection = async (level, tree, readJudger) => {
    if (!guide) return [...level];
    const { prm, keep } = guide;
    const judger = isLeaf(level[0]!) ? prm.stateProbes.judger : undefined;
    if (judger) await readJudger();
    const found = judger
      ? level.map((leaf) => scoreState(judger, leaf.judgerState!))
      : await prm.score(
          level.map((node) => chainOf(tree, node)),
          question,
        );
    level.forEach(({ id }, i) => scores.set(id, found[i]!));
    return keepBest(level, found, keep[level[0]!.agent]!);
  };
  const tree = await growTree(model, question, settings, select, call);
  const decoded = tree.flatMap(({ id, score, rollouts }) =>
    rollouts.map((rollout) => ({ ...rollout, score: scores.get(id) ?? score })),
  );
  return { decoded, nodes: tree.length };
}

/** The answer with the most weight, or with the most votes, where the scores only break a tie. */
export function winnerOf(
  candidates: readonly Pick<Candidate, "answer" | "score">[],
  isWeighted: boolean,
): string | null {
  const votes = tally(candidates.map(({ answer, score }) => ({ answer, weight: score })));
  if (isWeighted) votes.sort((a, b) => b.weight - a.weight);
  return votes[0]?.answer ?? null;
}

/** With a guide, only the `keep[agent]` nodes of each level that its PRM likes best go on. Otherwise all do. */
export async function solveQuestion(
  model: LatentModel,
  question: Question,
  settings: Search,
  guide: Guide | undefined,
  call: Call,
): Promise<Solution> {
  const { decoded, nodes } = await search(model, question, settings, guide, call);
  const verifier = guide?.prm.stateProbes.answer;
  const scored = decoded.map((one) => (verifier ? { ...one, score: scoreState(verifier, one.state!) } : one));
  return { ...chooseAmong(scored, guide !== undefined), nodes, tokens: sum(decoded.map(({ tokens }) => tokens!)) };
}

export function chooseAmong(
  decoded: readonly (Rollout & { score: number })[],
  isWeighted: boolean,
): Pick<Solution, "answer" | "text" | "candidates"> {
  const candidates = decoded.map(({ decodedAnswer: text, extractedAnswer: answer, truncated, score }) => ({
    text,
    answer,
    truncated,
    score,
  }));
  const answer = winnerOf(candidates, isWeighted);
  candidates.sort((a, b) => b.score - a.score);
  return { answer, text: candidates.find((candidate) => candidate.answer === answer)!.text, candidates };
}
