import type { Call } from "../base/progress.js";
import type { Text } from "../base/text.js";
import { THOUGHT_MARKS } from "../base/thoughts.js";
import type { LanguageModel } from "./language-model.js";
import { type Attempt, splitThought, type ThinkingBudget } from "./thinking.js";
import type { Sample, Sampling } from "./types.js";
import type { SamplingParams } from "./generator.js";

/** Enough of a prompt's end to hold a tag that is spelt letter by letter, and the white space after it. */
const TAIL_TOKENS = 16;

/** Whether the template has ended this prompt with the mark that opens a thought. */
export async function opensThought({ tokenizer }: LanguageModel, prompt: Int32Array): Promise<boolean> {
  const tail = await tokenizer.decode(prompt.slice(-TAIL_TOKENS), { skipSpecialTokens: false });
  return THOUGHT_MARKS.some(([open]) => tail.trimEnd().endsWith(open));
}

/** A local model's samples of one prompt as a server gives them: each text is the answer, without the thought. */
export async function localAnswers(
  language: LanguageModel,
  budget: ThinkingBudget,
  { prompt, paramSets, sampling }: { prompt: Text; paramSets: readonly SamplingParams[]; sampling: Required<Sampling> },
  call: Call,
): Promise<Sample[]> {
  const { tokenizer } = language;
  const spell = (ids: ArrayLike<number>): Promise<string> => tokenizer.decode(ids, { skipSpecialTokens: false });
  const isOpen = await opensThought(language, await language.encodePrompt(prompt, sampling.think));
  const tags = THOUGHT_MARKS.flat().map((tag) => tokenizer.idOf(tag));
  const attemptOf = async (sample: Sample): Promise<Attempt> => {
    // The tags may be special tokens, which a sample's text leaves out.
    const shown = sample.tokenIds.filter((id) => tags.includes(id) || !tokenizer.isSpecial(id));
    const { reasoning, answer } = splitThought(await spell(shown), isOpen);
    if (reasoning === undefined) return { sample, hasThought: false };
    return { sample: { ...sample, text: answer, reasoning }, hasThought: reasoning !== "" || answer === "" };
  };
  const ask = async (maxNewTokens: number): Promise<Attempt[]> => {
    const [samples] = await language.generate([prompt], { ...sampling, maxNewTokens }, call, paramSets);
    return Promise.all(samples!.map(attemptOf));
  };
  return budget.answers(sampling.maxNewTokens, ask, call);
}
