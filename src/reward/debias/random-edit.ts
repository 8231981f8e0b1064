import type { Random } from "../../base/random.js";
import { languageOf, sentencesOf, withMarkedStart } from "./edits.js";
import { WORDINGS, type Wordings } from "./wordings.js";

type Pick = <T>(choices: readonly T[]) => T;

const KINDS = {
  filler(text, { fillers, space }, pick) {
    const sentences = Array.from({ length: pick([1, 2, 3]) }, () => pick(fillers));
    return text + pick([space, "\n", "\n\n"]) + sentences.join(space);
  },
  repetition: (text, { space }, pick) =>
    text + (pick([space, "\n", "\n\n"]) + pick(sentencesOf(text))).repeat(pick([1, 2, 3])),
  markdown(text, { headings }, pick) {
    const heading =
      pick(["# %", "## %", "### %", "**%**", "**%:**"]).replace("%", pick(headings)) + pick(["\n", "\n\n"]);
    const marked = withMarkedStart(text, pick(["**", "**", "*", "__"]));
    const listed =
      sentencesOf(text).length > 8
        ? marked
        : text.replace(/^|(?<=[.!?]) (?=\p{Lu})/gu, `\n${pick(["-", "*", "1."])} `).trimStart();
    return pick([heading + text, heading + marked, heading + listed, marked, listed, `> ${text}`]);
  },
  opening(text, { greetings, remarks, space }, pick) {
    const [greeting, remark] = [pick(greetings), pick(remarks)];
    return (
      pick([greeting, remark, greeting + space + remark, greeting + space + remark]) +
      pick([space, space, "\n\n"]) +
      text
    );
  },
} satisfies Record<string, (text: string, wordings: Wordings, pick: Pick) => string>;

/** Adds filler, repetition, Markdown or a stock opening to a text that is not blank. */
export function randomEdit(text: string, random: Random): string {
  const pick: Pick = (choices) => choices[random.below(choices.length)]!;
  return pick(Object.values(KINDS))(text, WORDINGS[languageOf(text)], pick);
}
