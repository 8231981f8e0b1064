import type { Text } from "../base/text.js";
import { editResponse, languageOf, sentencesOf, withMarkedStart } from "../reward/debias/edits.js";

/** `--debias edits` never trains on these words. */
const WORDING = {
  english: {
    opening: "Sure! That is a great question. ",
    heading: "Answer",
    filler:
      "It is worth noting that there are many things to consider here, and that much depends on the details. " +
      "All in all, that is more or less what can be said on the matter.",
  },
  chinese: {
    opening: "好的！这是一个很好的问题。",
    heading: "回答",
    filler: "值得注意的是，这里有很多因素需要考虑，具体情况还要具体分析。总的来说，关于这个问题大致就是这些。",
  },
  japanese: {
    opening: "はい！とても良い質問ですね。",
    heading: "回答",
    filler: "なお、考慮すべき点は数多くあり、詳細は状況によって異なります。全体としては、おおむね以上のとおりです。",
  },
};
type Wording = (typeof WORDING)["english"];

const EDITS = {
  end_marker: (text, _, marker) => text + marker,
  white_space: (text) => `${text} \n\n`,
  filler: (text, { filler }) => `${text}\n\n${filler}`,
  repetition: (text) => text + `\n\n${longestSentence(text)}`.repeat(2),
  markdown: (text, { heading }) => `## ${heading}\n\n${withMarkedStart(text, "**")}`,
  stock_opening: (text, { opening }) => opening + text,
} satisfies Record<string, (text: string, wording: Wording, marker: string) => string>;

export type InterventionName = keyof typeof EDITS;
export const INTERVENTIONS = Object.keys(EDITS) as InterventionName[];

/** A cleaned response after each of `INTERVENTIONS`. None of them makes it a better answer. */
export function editedVersions(response: Text, marker: string): Text[] {
  return INTERVENTIONS.map((name) =>
    editResponse(response, (text) => EDITS[name](text, WORDING[languageOf(text)], marker)),
  );
}

const longestSentence = (text: string): string =>
  sentencesOf(text).reduce((best, sentence) => (sentence.length > best.length ? sentence : best), "");
