// A language model as a scorer.
import { basename } from "node:path";
import { digest } from "../../base/digest.js";
import { InputError, withRemedy } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import type { Text } from "../../base/text.js";
import { cleanResponse } from "../../data/clean.js";
import { isObject } from "../../formats/files.js";
import { readOpening } from "../../formats/text-file.js";
import type { Engine } from "../../inference/engine.js";
import type { EndpointOptions } from "../../inference/open-model.js";
import type { Scorer } from "../../inference/types.js";
import type { ScorerSettings } from "../open.js";
import { checkedRows, type Compare } from "../scorer.js";
import { openLocalJudge } from "./local.js";
import type { JudgeModel } from "./model.js";
import { DEFAULT_RUBRIC, questionOf } from "./question.js";
import { openServedJudge } from "./served.js";
import { A_OR_B, looksReversed, parseScale, shareOf, YES_OR_NO } from "./verdicts.js";

/** It has a model or an endpoint, or both. */
export interface JudgeName {
  model?: string;
  endpoint?: string;
  /** A file. */
  rubric?: string;
  verdicts?: string;
  pairwise?: boolean;
  think?: boolean;
  /** The folder of stored answers. */
  cache?: string;
}

interface Judge extends Scorer, Pick<JudgeModel, "name" | "identity" | "usage"> {
  compare?: Compare;
}

export async function openJudge(
  engine: () => Promise<Engine>,
  { model, endpoint, rubric: file, verdicts, pairwise = false, think = false, cache }: JudgeName,
  settings: ScorerSettings & EndpointOptions & { judgeProbabilities?: boolean },
  call: Call,
): Promise<Judge> {
  const scale = verdicts === undefined ? YES_OR_NO : parseScale(verdicts);
  if (looksReversed(scale)) {
    const [worst, best] = [scale.verdicts[0]!.label, scale.verdicts.at(-1)!.label];
    warn(
      call,
      `--verdicts goes from worst to best, so ${worst} scores 0 and ${best} scores 1. Reverse it if ${worst} is the good one.`,
    );
  }
  const brief = { rubric: file === undefined ? DEFAULT_RUBRIC : await readRubric(file, call), scale, think };
  const judge =
    endpoint === undefined
      ? await openLocalJudge(engine, model!, { ...settings, think }, call)
      : await openServedJudge({ ...settings, model, endpoint, cache, think }, call);
  const { keepMarkers = false } = settings;
  const cleaned = (response: Text): Text => (keepMarkers ? response : cleanResponse(response).response);

  const compare: Compare = async (pairs, call = {}) => {
    if (!Array.isArray(pairs) || !pairs.every(isObject))
      throw new InputError("compare takes a list of pairs, each with a prompt and the responses a and b.");
    const [a, b] = ["a", "b"].map((side) => checkedRows(pairs.map((pair) => ({ ...pair, response: pair[side] }))));
    const questions = a!.flatMap(({ prompt, response }, index) => {
      const both = [response, b![index]!.response].map(cleaned);
      return [both, both.toReversed()].map((shown) => questionOf(brief, prompt, shown));
    });
    const answers = await judge.ask(questions, A_OR_B, call);
    return pairs.map((_, index) => {
      const [first, second] = [answers[2 * index]!, answers[2 * index + 1]!];
      const [aFirst, bFirst] = [first.value, 1 - second.value];
      const unparsed = first.unparsed ?? second.unparsed;
      return {
        // In this form, equal answers in the two orders give exactly 0.5.
        preference: 0.5 + (first.value - second.value) / 2,
        ...{ aFirst, bFirst, truncated: first.truncated || second.truncated },
        ...(unparsed !== undefined && { unparsed }),
      };
    });
  };

  const wording = questionOf(brief, "", pairwise ? ["", ""] : [""]).text();
  return {
    name: file === undefined ? judge.name : `${judge.name} with ${basename(file)}`,
    identity: digest([judge.identity, wording, scale, keepMarkers]),
    usage: judge.usage,
    async score(rows, call = {}) {
      const questions = checkedRows(rows).map(({ prompt, response }) => questionOf(brief, prompt, [cleaned(response)]));
      return (await judge.ask(questions, scale, call)).map(({ value, ...rest }) => ({
        score: value,
        ...rest,
        ...(settings.judgeProbabilities && rest.unparsed === undefined && { probability: shareOf(scale, value) }),
      }));
    },
    ...(pairwise && { compare }),
  };
}

async function readRubric(file: string, call: Call): Promise<string> {
  const text = await readOpening(file, Infinity, call).catch((error: unknown) => {
    throw withRemedy(error, "Save the rubric as plain text or Markdown, and give --rubric that file's path.");
  });
  const rubric = text.trim();
  if (!rubric) throw new InputError("the rubric is empty", "Write in it what a good response is.", { file });
  const [placeholder] = /\{\{? ?(prompt|question|input|response|answer|output) ?\}\}?/.exec(rubric) ?? [];
  if (placeholder)
    warn(call, `${file} holds ${placeholder}, which is not filled in. The judge gets the texts after the rubric.`);
  return rubric;
}
