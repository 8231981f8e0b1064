import { InputError } from "../../base/errors.js";
import { note } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { ColumnUsage } from "../../formats/rows/field-names.js";
import { hasField, numberField } from "../../formats/rows/fields.js";
import { readRows } from "../../formats/rows/read.js";
import { cleanResponse } from "../../data/clean.js";
import { Grouping } from "../../data/grouping.js";
import { sharedOpening } from "../../data/implicit-prompt.js";
import type { SourceOptions } from "../../data/load.js";
import { PromptlessPairs } from "../../data/promptless-pairs.js";
import { FEEDBACK_FIELDS } from "../../data/row-kinds.js";
import { UnratedRows } from "../../data/unrated-rows.js";
import { simplest } from "../../data/text.js";
import { promptHash } from "../../reward/saved-pairs.js";
import { keyOf, pairsOfGroups, promptCount } from "../pairs.js";
import type { AuditPair } from "../types.js";

/** A prompt with its better response, to set a student's new samples against. */
export type Teacher = Pick<AuditPair, "key" | "prompt" | "chosen" | "joined">;

export interface PairFile {
  name: string;
  pairs: AuditPair[];
  /** From teacher rows that have no student responses. */
  teachers: Teacher[];
  hasTeacherRows: boolean;
}

const FIELDS = [...FEEDBACK_FIELDS, "temperature"];

/** Any form of feedback as pairs, just as it was written. */
export async function readPairs(source: string, options: SourceOptions & { seed: number }): Promise<PairFile> {
  const [pairs, teachers]: [AuditPair[], Teacher[]] = [[], []];
  const others = new Grouping({ keepMarkers: true });
  const [usage, promptless, unrated] = [new ColumnUsage(), new PromptlessPairs(), new UnratedRows()];
  let hasTeacherRows = false;
  for await (const row of readRows(source, { ...options, usage, expected: FIELDS })) {
    const judgement = unrated.judgementOf(row);
    if (!judgement) continue;
    if (judgement.prompt === undefined) {
      promptless.add(row, judgement);
      pairs.push({ ...joinedPair(judgement.chosen, judgement.rejected), at: row.at });
      continue;
    }
    if (judgement.kind !== "pair" && judgement.kind !== "teacher") {
      others.add(judgement, row.at);
      continue;
    }
    const [better, worse] =
      judgement.kind === "pair" ? [judgement.chosen, [judgement.rejected]] : [judgement.teacher, judgement.students];
    const prompt = simplest(judgement.prompt, "user");
    const teacher = { key: promptHash(prompt), prompt, chosen: simplest(better, "assistant") };
    hasTeacherRows ||= judgement.kind === "teacher";
    if (worse.length === 0) teachers.push(teacher);
    const temperature = hasField(row, "temperature") ? numberField(row, "temperature") : undefined;
    for (const text of worse)
      pairs.push({ ...teacher, rejected: simplest(text, "assistant"), temperature, at: row.at });
  }
  unrated.check(options);
  promptless.check(usage, options);

  const { groups, counts } = others.finish();
  const matchesRatings = pairs.length + counts.pairs === 0;
  if (counts.pairs > 0 || matchesRatings) for (const { pair } of pairsOfGroups(groups, options.seed)) pairs.push(pair);
  if (pairs.length + teachers.length === 0) {
    const remedy = "Give pairs, teacher rows, responses with unequal scores, or both good and bad ratings.";
    throw new InputError("there is nothing to compare in this file", remedy, { file: source });
  }
  const ratings = matchesRatings
    ? " Good ratings were matched with bad ones at random, so accuracy estimates the AUC."
    : " Its unpaired ratings are left out.";
  const found = [counted(pairs.length, "pair"), counted(promptCount([...pairs, ...teachers]), "prompt")];
  note(options, `${source}: ${found.join(", ")}.${counts.ratings > 0 ? ratings : ""}`);
  return { name: source, pairs, teachers, hasTeacherRows };
}

/** The cut is made where training makes it: in the cleaned texts. */
function joinedPair(chosenText: string, rejectedText: string): AuditPair {
  const cleaned = [chosenText, rejectedText].map((text) => cleanResponse(text).response as string);
  const prompt = sharedOpening(cleaned[0]!, cleaned[1]!);
  const sides = { chosen: chosenText.slice(prompt.length), rejected: rejectedText.slice(prompt.length) };
  return { key: keyOf({ prompt, joined: true, responses: cleaned }), prompt, joined: true, ...sides };
}
