import { firstCharacters, isUnspaced, splitWords } from "./words.js";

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
  markdown: (text, { heading }) => `## ${heading}\n\n${withBoldStart(text)}`,
  stock_opening: (text, { opening }) => opening + text,
} satisfies Record<string, (text: string, wording: Wording, marker: string) => string>;

export type InterventionName = keyof typeof EDITS;
export const INTERVENTIONS = Object.keys(EDITS) as InterventionName[];

/** A cleaned response after each of `INTERVENTIONS`. None of them makes it a better answer. */
export function editedVersions(response: string, marker: string): string[] {
  const text = response.trimStart();
  // Leading white space may be all that parts a response from its prompt.
  const lead = response.slice(0, response.length - text.length);
  const wording = wordingFor(text);
  return INTERVENTIONS.map((name) => lead + EDITS[name](text, wording, marker));
}

function wordingFor(text: string): Wording {
  const words = splitWords(text);
  if (words.filter(isUnspaced).length <= words.length / 2) return WORDING.english;
  return /\p{sc=Hiragana}/u.test(text) ? WORDING.japanese : WORDING.chinese;
}

function longestSentence(text: string): string {
  const sentences = text.split(/(?<=[.!?])\s|(?<=[。！？])|\n/).map((sentence) => sentence.trim());
  const longest = sentences.reduce((best, sentence) => (sentence.length > best.length ? sentence : best));
  return firstCharacters(longest, 300);
}

/** Bold type round the first clause, if it is plain prose. */
function withBoldStart(text: string): string {
  return text.replace(/^\p{L}[^\n*`.,:;!?，。：；！？、]{0,80}(?<=\S)(?=[\s.,:;!?，。：；！？、]|$)/u, "**$&**");
}
