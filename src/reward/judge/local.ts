// A judge that runs here. Its verdicts' probabilities are read from one token tree, with no generation, unless it thinks.
import { digest } from "../../base/digest.js";
import { InputError, ScoreNotFinite } from "../../base/errors.js";
import { splitRows } from "../../base/matrix.js";
import { largest, mean, percent, range, sum } from "../../base/numbers.js";
import { type Call, warn } from "../../base/progress.js";
import { THOUGHT_MARKS } from "../../base/thoughts.js";
import type { Engine } from "../../inference/engine.js";
import { forwardTreeInSteps, Layout } from "../../inference/forward.js";
import { LanguageModel } from "../../inference/language-model.js";
import { opensThought } from "../../inference/local-answers.js";
import { localGenerator } from "../../inference/open-model.js";
import { NoAnswer } from "../../inference/thinking.js";
import { mergeSequences, partition, sharedLength } from "../../inference/tree.js";
import { Checkpoint } from "../../models/checkpoint.js";
import { openSource } from "../../models/source.js";
import type { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import { logSumExp } from "../../stats/logistic.js";
import { evaluate } from "../../tensor/run.js";
import { reserveTree, type ScorerSettings } from "../open.js";
import { type JudgeModel, judgeSampling, readReply, reportJudged } from "./model.js";
import { type Answer, LEAST_SHOWN, type Question } from "./question.js";
import { expectedValue, LEAST_VERDICT_SHARE, type Scale } from "./verdicts.js";

type Settings = ScorerSettings & { think: boolean };

interface Encoded {
  text: string;
  ids: Int32Array;
  truncated: boolean;
}

interface Written {
  answer: Answer;
  thought: boolean;
}

interface Reading {
  /** The probability that the reply starts with each verdict. */
  weights: number[];
  /** Its likeliest first token could open a thought. */
  mayThink: boolean;
}

export async function openLocalJudge(
  start: () => Promise<Engine>,
  name: string,
  settings: Settings,
  opening: Call,
): Promise<JudgeModel> {
  const { precision, think, maxTreeTokens } = settings;
  const source = await openSource(name, opening);
  await using checkpoint = await Checkpoint.open(source, opening);
  if (checkpoint.findExtra("score.weight"))
    throw new InputError(
      "this is a reward model, and a judge is a language model",
      "Name it with --model or --reward-model.",
      { file: name },
    );
  const engine = await start();
  const { availableBytes } = engine;
  const language = await LanguageModel.load(engine.storage, source, { precision, availableBytes }, opening);
  engine.availableBytes = language.spareBytes;
  const maxLength = reserveTree(engine, source.architecture, settings, "the judge");
  const { tokenizer } = language;
  const identity = digest([await checkpoint.fingerprint(), tokenizer.fingerprint(), precision, settings.maxLength]);
  const generator = localGenerator(engine, language, { name, identity });
  const usage = { inputTokens: 0, outputTokens: 0, requests: 0 };
  let hasWarned = false;

  const write = async ({ text, truncated }: Encoded, scale: Scale, call: Call): Promise<Written> => {
    const sampling = judgeSampling(think);
    // The generator's streamed text would go to standard output.
    const samples = await generator.generateGroups!(text, [sampling], { ...sampling, signal: call.signal }).catch(
      (error: unknown) => {
        if (error instanceof NoAnswer)
          return [{ text: "", reasoning: "", tokenIds: [], finishReason: "stop" as const }];
        throw error;
      },
    );
    usage.outputTokens += samples[0]!.tokenIds.length;
    return { answer: { ...readReply(scale, samples[0]!), truncated }, thought: samples[0]!.reasoning !== undefined };
  };

  return {
    ...{ name, identity, usage },
    async ask(questions, scale, call) {
      const spellings = await spellingsOf(tokenizer, scale);
      const alwaysThinks = think || (await opensThought(language, await language.encodePrompt("", think)));
      // A thought gets up to half of the context.
      const reply = alwaysThinks
        ? Math.min(judgeSampling(true).maxNewTokens, maxLength >> 1)
        : largest(spellings.map(({ ids }) => ids.length)) - 1;
      const encoded: Encoded[] = [];
      for (const question of questions) {
        call.signal?.throwIfAborted();
        encoded.push(await encode(language, question, maxLength - reply, think));
      }
      usage.inputTokens += sum(encoded.map(({ ids }) => ids.length));

      const answers = new Array<Answer>(questions.length);
      const shares: number[] = [];
      let done = 0;
      reportJudged(call, done, questions.length);
      for (const { members } of partition(
        encoded.map(({ ids }) => ids),
        maxTreeTokens,
      )) {
        call.signal?.throwIfAborted();
        const prompts = members.map((index) => encoded[index]!.ids);
        const readings = alwaysThinks ? [] : await readVerdicts(language, prompts, spellings, scale);
        for (const [i, index] of members.entries()) {
          const reading = readings[i];
          const written = reading?.mayThink === false ? undefined : await write(encoded[index]!, scale, call);
          // A "<" may open some other tag. With neither a thought nor a written verdict, the probabilities stand.
          if (reading && (!written || (!written.thought && written.answer.unparsed !== undefined))) {
            shares.push(sum(reading.weights));
            answers[index] = { value: expectedValue(scale, reading.weights), truncated: encoded[index]!.truncated };
          } else answers[index] = written!.answer;
          reportJudged(call, ++done, questions.length);
        }
      }
      if (!hasWarned && shares.length > 0 && mean(shares) < LEAST_VERDICT_SHARE) {
        hasWarned = true;
        warn(
          call,
          `${name} gives the verdicts only ${percent(mean(shares))} of its probability, so its scores may mean little. Try --judge-think, or another judge.`,
        );
      }
      return answers;
    },
  };
}

/** Only the judged text is cut, so the rubric and the request always stay whole. */
async function encode(language: LanguageModel, question: Question, room: number, think: boolean): Promise<Encoded> {
  const within = async (limit: number): Promise<Encoded> => {
    // Without a template, a prompt's control tokens would keep their meaning.
    const text = language.tokenizer.escape(question.text(limit));
    return { text, ids: await language.encodePrompt(text, think), truncated: limit < question.size };
  };
  let encoded = await within(question.size);
  if (encoded.ids.length <= room) return encoded;
  const frame = (await within(0)).ids.length;
  for (let limit = question.size; encoded.ids.length > room; encoded = await within(limit)) {
    limit = Math.floor((0.98 * limit * (room - frame)) / (encoded.ids.length - frame));
    if (frame < room && limit >= Math.min(LEAST_SHOWN, question.size / 2)) continue;
    const cause = `The rubric and the instructions take ${frame} of the judge's ${room} tokens, which leaves too few for the text.`;
    throw new InputError(cause, "Shorten the rubric, raise --max-length, or use a judge with a longer context.");
  }
  return encoded;
}

interface Spelling {
  /** Its place on the scale. */
  verdict: number;
  ids: Int32Array;
}

/** Each verdict as it is written, and those of its variants in case and leading space that are one token. Longest first. */
async function spellingsOf(tokenizer: Tokenizer, { verdicts }: Scale): Promise<Spelling[]> {
  const spellings = new Map<string, Spelling>();
  for (const [verdict, { label }] of verdicts.entries()) {
    const lower = label.toLowerCase();
    const cases =
      label.length > 1 ? [label, lower, label.toUpperCase(), label[0]!.toUpperCase() + lower.slice(1)] : [label];
    for (const [index, text] of cases.flatMap((word) => [word, ` ${word}`]).entries()) {
      const encoded = await tokenizer.encode(text, { addSpecialTokens: false });
      // SentencePiece puts a space before a text, which a reply after a line feed does not have.
      const bare = tokenizer.idOf(text);
      const own = [
        ...(index === 0 || encoded.length === 1 ? [encoded] : []),
        ...(bare === undefined ? [] : [Int32Array.of(bare)]),
      ];
      for (const ids of own) if (!spellings.has(ids.join())) spellings.set(ids.join(), { verdict, ids });
    }
  }
  return [...spellings.values()].sort((a, b) => b.ids.length - a.ids.length);
}

async function readVerdicts(
  language: LanguageModel,
  prompts: readonly Int32Array[],
  spellings: readonly Spelling[],
  scale: Scale,
): Promise<Reading[]> {
  const { model, adapter, tokenizer } = language;
  // A verdict of several tokens is a branch under the prompt, and the logits are read after each of its stems.
  const stems = new Map(
    spellings.flatMap(({ ids }) => range(ids.length).map((n) => [ids.subarray(0, n).join(), ids.subarray(0, n)])),
  );
  const places = [...stems.keys()];
  const { nodes, ends } = mergeSequences(
    prompts.flatMap((ids) => [...stems.values()].map((stem) => [{ ids }, { ids: stem }])),
  );
  const layout = new Layout(nodes, model.architecture);
  const [values] = await evaluate(model.device, function* (g) {
    const keepRows = ends.map((end) => layout.lastRow(end));
    return [model.logits(g, yield* forwardTreeInSteps(g, model, layout, { keepRows, fine: () => true, adapter }))];
  });
  const rows = splitRows(values!, values!.length / ends.length);

  return Promise.all(
    prompts.map(async (_, index) => {
      const after = rows.slice(index * places.length, (index + 1) * places.length);
      const totals = after.map(logSumExp);
      const likeliest = after[0]!.findIndex((logit) => logit - totals[0]! > Math.log(0.5));
      const first = likeliest < 0 ? "" : (await tokenizer.decode([likeliest], { skipSpecialTokens: false })).trim();
      const mayThink = first !== "" && THOUGHT_MARKS.some(([open]) => open.startsWith(first));

      const chanceOf = ({ ids }: Spelling): number => {
        const steps = Array.from(ids, (id, n) => ({ id, at: places.indexOf(ids.subarray(0, n).join()) }));
        return Math.exp(sum(steps.map(({ id, at }) => after[at]![id]! - totals[at]!)));
      };
      const weights = scale.verdicts.map(() => 0);
      const chances: number[] = [];
      for (const own of spellings) {
        // A reply that goes on from "1" to "10" does not count for 1.
        const longer = chances.filter((_, i) => sharedLength(own.ids, spellings[i]!.ids) === own.ids.length);
        chances.push(Math.max(0, chanceOf(own) - sum(longer)));
        weights[own.verdict]! += chances.at(-1)!;
      }
      if (sum(weights) > 0) return { weights, mayThink };
      throw new ScoreNotFinite("The judge's probabilities are not finite. Its weights may be damaged.");
    }),
  );
}
