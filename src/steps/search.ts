// A beam search whose moves are whole steps, and whose scores are a PRM's.
import { sum } from "../base/numbers.js";
import { Owned } from "../base/owned.js";
import type { Call } from "../base/progress.js";
import { extractAnswer } from "../grading/answers.js";
import { type EngineOptions, startEngine } from "../inference/engine.js";
import { unifySpellings } from "../latent/labels.js";
import { keepBest } from "../latent/prm/choices.js";
import { chooseAmong, type SolveResult, warnOfNoAnswer } from "../latent/solve.js";
import type { Question } from "../latent/thinker.js";
import type { Rollout } from "../latent/types.js";
import type { RewardModelSource } from "../reward/load.js";
import { type Aggregate, loadStepPrm, solutionScore, type StepScorer, type StepScoring } from "./prm.js";
import { splitSteps } from "./split.js";
import { localWriter, NO_PREFIX, type Prefix, prefixText, type Session, type Writing } from "./writers.js";

interface Searching extends Pick<Writing, "stepUnit"> {
  beams: number;
  /** The next steps that are sampled for each beam. */
  expansions: number;
  aggregate: Aggregate;
}

/**
 * Each round adds a step to each beam, `expansions` times over, and keeps the `beams` best distinct texts. A text that
 * has ended takes a place among those too, and is a candidate whether it is kept or not.
 */
export async function searchSteps(
  session: Pick<Session, "write">,
  score: StepScorer,
  { question, kind }: Question,
  { beams: width, expansions, aggregate, stepUnit }: Searching,
  call: Call,
): Promise<Omit<SolveResult, "seconds">> {
  const ended: (Rollout & { score: number })[] = [];
  let [beams, nodes, tokens] = [[NO_PREFIX], 0, 0];
  for (let depth = 1; beams.length > 0; depth++) {
    // A step is known to be over only once the next has begun.
    const goesOn = (text: string): boolean => splitSteps(text, stepUnit).length > depth;
    const samples = (await session.write(beams, depth === 1 ? width * expansions : expansions, goesOn)).flat();
    const steps = samples.map(({ text }) => splitSteps(text, stepUnit).slice(0, depth));
    const written = steps.map((own) => own.map(({ text }) => text));
    const scores = (await score(question, written, call)).map((own) => solutionScore(own, aggregate));

    const distinct = new Map<string, { beam?: Prefix; score: number }>();
    for (const [i, of] of samples.entries()) {
      const beam = goesOn(of.text) ? { of, length: steps[i]!.at(-1)!.end } : undefined;
      distinct.set(beam ? `open ${prefixText(beam)}` : `ended ${of.text}`, { beam, score: scores[i]! });
      if (beam) continue;
      const truncated = of.finishReason === "length";
      const extractedAnswer = extractAnswer(of.text, { kind, truncated });
      ended.push({ decodedAnswer: of.text, extractedAnswer, isCorrect: null, truncated, score: scores[i]! });
    }
    const merits = Array.from(distinct.values(), (node) => node.score);
    beams = keepBest([...distinct.values()], merits, width).flatMap(({ beam }) => beam ?? []);
    nodes += distinct.size;
    tokens += sum(samples.map(({ decoded }) => decoded));
  }
  unifySpellings(ended);
  return { ...chooseAmong(ended, true), nodes, tokens };
}

/** Opens the PRM and the language model, and answers one question. */
export async function solveInSteps(
  question: Question,
  prm: RewardModelSource,
  options: Searching & Writing & StepScoring & EngineOptions & { model: string },
  call: Call,
): Promise<SolveResult> {
  await using owned = new Owned();
  const engine = await startEngine(owned, options, call);
  const score = await loadStepPrm(engine, prm, options, call);
  const session = owned.add((await localWriter(engine, options, call)).open(question, options, call));
  const started = performance.now();
  const solution = await searchSteps(session, score, question, options, call);
  warnOfNoAnswer(solution, call);
  return { ...solution, seconds: (performance.now() - started) / 1000 };
}
