// Picks the examples for new questions with a trained selector.
import { resolve } from "node:path";
import { InputError } from "../base/errors.js";
import type { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import { type EngineOptions, smallModelEngine, startEngine } from "../inference/engine.js";
import { openItemEncoder } from "./embeddings/open.js";
import { FALLBACK_NOTE } from "./evaluation/validation.js";
import { readSelectorConfig } from "./model/config.js";
import { Selector } from "./model/selector.js";
import { chooseExamples, fallsBack } from "./picks.js";
import { buildPrompt, inOrder, systemMessage } from "./prompt.js";
import { Corpus } from "./retrieval/corpus.js";
import { recallInputs, type SelectorInputs, warnOfOtherItems } from "./task/recorded-inputs.js";
import { loadTask } from "./task/task.js";
import type { Id, Item, ShotPrompt } from "./types.js";

interface NewQuery extends Picture {
  question: string;
  imageId?: Id;
  questionId?: Id;
  shots?: number;
}

export interface SelectResult {
  /** `retrieval` if no stage of the selector beat it on validation. The scores are then cosines. */
  method: "selector" | "retrieval";
  /** In prompt order. `index` is an item's place in the training file. */
  examples: {
    index: number;
    questionId: Id;
    question: string;
    answer: string;
    image?: string;
    caption?: string;
    score: number;
  }[];
  /** What `collect shots` and `eval selector` would send to the answering model. */
  prompt: ShotPrompt;
}

/** Opens the selector's items and encoder into `owned`. `given` are the options without defaults. */
export async function openSelector(
  owned: Owned,
  options: EngineOptions & { selector: string; poolSize?: number },
  given: Partial<SelectorInputs>,
  call: Call,
): Promise<(query: NewQuery, call: Call) => Promise<SelectResult>> {
  const config = await readSelectorConfig(options.selector);
  const inputs = { ...options, ...(await recallInputs(options.selector, config, given)) };
  const { train, labels } = await loadTask(inputs, call);
  warnOfOtherItems(config, train, call);

  const { storage } = await startEngine(owned, smallModelEngine(options), call);
  await using cached = await openItemEncoder(inputs, { items: train, cacheFolder: inputs.cacheFolder }, call);
  const selector = await Selector.load(storage, options.selector, cached);
  const withAnswers = config.network === "reranker" && !fallsBack(config);
  const corpus = await Corpus.open(storage, { train, encoder: cached, withAnswers }, call);
  if (fallsBack(config)) note(call, FALLBACK_NOTE);
  // New questions stay out of the cache, where each would add a file.
  const encoder = owned.add(await openItemEncoder(inputs, { items: train }, {}));
  const known = captionsAndImages(train);

  return async ({ shots = config.shots, questionId, imageId = null, ...content }, call) => {
    const picture = pictureOf(content, imageId, known, call);
    const query: Item = {
      index: -1,
      questionId: questionId ?? "new",
      imageId,
      answers: [],
      shownAnswer: "",
      question: content.question,
      ...picture,
    };
    const embedding = (await encoder.embed([{ ...query, questionId }], call))[0]!;
    const wanted = { shots, poolSize: options.poolSize };
    const chosen = await chooseExamples(selector, corpus, [{ item: query, embedding }], wanted, call);
    const picks = inOrder(chosen.order, chosen.picks[0]!);
    const items = picks.map(({ index }) => train[index]!);
    const examples = items.map(({ index, questionId, question, shownAnswer, image, caption }, place) => {
      return { index, questionId, question, answer: shownAnswer, image, caption, score: picks[place]!.score };
    });
    const method = fallsBack(config) ? "retrieval" : "selector";
    return { method, examples, prompt: buildPrompt(systemMessage(labels), items, query) };
  };
}

type Picture = Pick<Item, "image" | "caption">;

/** Which of the two the training items have, and each image's by its id. */
function captionsAndImages(train: readonly Item[]): { kind?: keyof Picture; byId: Map<string, Picture> } {
  const kind = (["caption", "image"] as const).find((key) => train.some((item) => item[key] !== undefined));
  const pictured = train.filter(({ imageId }) => imageId !== null);
  return { kind, byId: new Map(pictured.map(({ imageId, image, caption }) => [String(imageId), { image, caption }])) };
}

/** A query must come as the training items did, or its embedding means something else. */
function pictureOf(
  given: Picture,
  imageId: Id | null,
  known: ReturnType<typeof captionsAndImages>,
  call: Call,
): Picture {
  const { kind, byId } = known;
  const other = (["image", "caption"] as const).find((key) => given[key] !== undefined);
  if (other && (!kind || given[kind] === undefined)) {
    const cause = `This selector's items have ${kind ? `${kind}s` : "no images or captions"}, so --${other} is of no use.`;
    throw new InputError(cause, kind ? `Give --${kind}.` : "Leave it out.");
  }
  if (other) return { caption: given.caption, image: given.image && resolve(given.image) };
  const found = imageId === null ? undefined : byId.get(String(imageId));
  if (kind && !found) warn(call, `This selector's items have ${kind}s, and the question has none. Give --${kind}.`);
  return found ?? {};
}
