import { type Call, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { lastContent } from "../../data/words.js";
import type { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import type { EncodedGroup } from "../encoded-groups.js";
import { encodeExample, type EncodingSettings } from "../encoding.js";
import type { Edit } from "../loss.js";
import { lengthBaselineOf } from "../metrics.js";
import type { TrainingData } from "../trainer.js";
import { editResponse } from "./edits.js";
import { fitLengthTerm } from "./length-term.js";
import { randomEdit } from "./random-edit.js";

export const SHORTCUTS = ["length", "edits"] as const;
export type Shortcut = (typeof SHORTCUTS)[number];

/** A prompt gets one edit for each response, up to this many. */
const MOST_EDITS = 4;

interface Debiasing {
  debias: readonly Shortcut[];
  seed: number;
  tokenizer: Tokenizer;
  encoding: EncodingSettings;
}

/** The data as the loss sees it. Validation gets the same loss, or it would prefer weights that take the shortcut. */
export async function debiased(data: TrainingData, settings: Debiasing, call: Call): Promise<TrainingData> {
  let { train, validation = [] } = data;
  if (settings.debias.includes("length")) {
    if (lengthBaselineOf(train)?.lengthBaseline === 1) {
      warn(
        call,
        "Length decides every training label, so little tells it from quality. Add rows in which length misleads.",
      );
    }
    const withTerm = fitLengthTerm(train);
    [train, validation] = [train.map(withTerm), validation.map(withTerm)];
  }
  if (settings.debias.includes("edits"))
    [train, validation] = [await withEdits(train, settings, call), await withEdits(validation, settings, call)];
  return { ...data, train, validation };
}

async function withEdits(
  groups: readonly EncodedGroup[],
  { seed, tokenizer, encoding }: Debiasing,
  call: Call,
): Promise<EncodedGroup[]> {
  const random = new Random(seed, "edits");
  const edited: EncodedGroup[] = [];
  for (const group of groups) {
    call.signal?.throwIfAborted();
    const { prompt, joined } = group;
    const [responses, examples, edits] = [[...group.responses], [...group.examples], [] as Edit[]];
    const editable = [...responses.keys()].filter((index) => lastContent(responses[index]!).trim() !== "");
    for (const original of random.shuffled(editable).slice(0, MOST_EDITS)) {
      const response = editResponse(responses[original]!, (text) => randomEdit(text, random));
      const example = await encodeExample(tokenizer, encoding, { prompt, joined, response });
      // A cut may have taken what made the response good.
      if (example.truncated) continue;
      edits.push({ original, edited: examples.length });
      responses.push(response);
      examples.push(example);
    }
    edited.push({ ...group, responses, examples, edits });
    call.onProgress?.({ kind: "advance", task: "Editing", done: edited.length, total: groups.length, unit: "prompts" });
  }
  return edited;
}
