// The ways in which a response marks its answer, in text that has been through `withoutMarkup`.

/** Finds one kind of answer, in normalised form. */
export interface AnswerReader {
  /** In a text that holds nothing else, such as a box. */
  alone(text: string): string | undefined;
  /** At the start of a line. */
  opening(line: string): string | undefined;
  /** In the rest of a sentence that announces the answer. */
  within(sentence: string): string | undefined;
}

export interface Marker {
  at: number;
  answer: string;
}

const BOX_TOKENS = /(?:boxed|fbox|framebox) ?\{|\\[\\{}]|[{}]/g;
const FILLER = /\\(?:[lc]?dots|square|[hv]?phantom\{\w*\})|[^\p{L}\p{N}]/gu;
const PLACEHOLDER = /^(?:(?:insert|put)?(?:your|the|my)?(?:final)?(?:answer|number|result|value|letter)(?:here)?)?$/i;
const LABEL = /^(?:[\p{L} ]{2,40}:|(?:the )?(?:final )?answer is:?) ?/iu;
const NUMBERED_HEADING = /^\d{1,2}(?:\.\d{1,2})?[.):] \S/;
const PHRASES = /\bfinal answer\b(?! is not\b)|\banswer is\b(?! not\b)|\banswer"? ?:|<answer>|^A:/gim;
const SENTENCE_END = /(?<!\b(?:Mrs?|Ms|Dr|Rs|approx))[.!?](?= |$)|\n/;

/** Boxes that close, hold no other box, and are not the prompt's placeholder. */
export function findBoxes(text: string, reader: AnswerReader): Marker[] {
  const boxes: Marker[] = [];
  let open: { at: number; start: number; depth: number } | undefined;
  for (const { 0: token, index: at } of text.matchAll(BOX_TOKENS)) {
    if (token.length > 2) open = { at, start: at + token.length, depth: 1 };
    else if (open && token === "{") open.depth++;
    else if (open && token === "}" && --open.depth === 0) {
      const content = text.slice(open.start, at);
      if (!PLACEHOLDER.test(content.replace(FILLER, ""))) boxes.push({ at: open.at, answer: readBox(content, reader) });
      open = undefined;
    }
  }
  return boxes;
}

/** What is not one value is compared as text, never by one of its numbers. */
export function readBox(content: string, reader: AnswerReader): string {
  const whole = content.replaceAll("\n", " ").trim();
  const [left, right, ...more] = whole.split("=", 3);
  const result = right && more.length === 0 && !/[<>!]$/.test(left!) ? right.trim() : whole;
  return (
    reader.alone(whole.replace(LABEL, "")) ??
    reader.alone(result) ??
    // A space between digits stays, or the list "1 2" would equal 12.
    result.replace(/(?<!\d) | (?!\d)/g, "").replace(/(?<=.)\.$/, "")
  );
}

/** GSM8K's `#### 18`, but not the Markdown heading `#### 2. Add up`. */
export function findHashes(text: string, reader: AnswerReader): Marker[] {
  return withSequels(text, /####(?!#):? ?/g).flatMap(({ at, sequel }) => {
    const line = sequel.split("\n", 1)[0]!;
    const isHeading = NUMBERED_HEADING.test(line) && /^$|[\n#]/.test(text.charAt(at - 1));
    const answer = isHeading ? undefined : reader.opening(line);
    return answer === undefined ? [] : [{ at, answer }];
  });
}

/** "The answer is 18" and its kin. */
export function findPhrases(text: string, reader: AnswerReader): Marker[] {
  return withSequels(text, PHRASES).flatMap(({ at, mark, sequel }) => {
    const [line = "", nextLine = ""] = sequel.split("\n", 2);
    const sentence = firstSentence(line);
    const isOptionList = mark === "a:" || (mark === "A:" && nextLine.startsWith("B:"));
    // "To find the final answer, take 3 from 15" is a plan.
    const isPlan =
      /\bto \w+ (?:the|our) $/i.test(text.slice(Math.max(0, at - 20), at)) && /^(?:,| we\b)[^=]*$/.test(sentence);
    if (isOptionList || isPlan) return [];

    const answer = /^(?: is)? ?:? ?$/.test(line) ? readBelow(mark, nextLine, reader) : reader.within(sentence);
    return answer === undefined ? [] : [{ at, answer }];
  });
}

/** The line below "Final answer" states it, while the line below a bare "Answer:" may only begin the working. */
function readBelow(mark: string, line: string, reader: AnswerReader): string | undefined {
  if (NUMBERED_HEADING.test(line) || /^step \d/i.test(line)) return undefined;
  if (/final|is|</i.test(mark)) return reader.within(firstSentence(line));
  return reader.opening(line) === undefined ? undefined : reader.alone(line);
}

function firstSentence(text: string): string {
  return text.split(SENTENCE_END, 1)[0]!;
}

/** Each match with the text up to the next, so that nothing is read twice. */
function withSequels(text: string, pattern: RegExp): { at: number; mark: string; sequel: string }[] {
  return [...text.matchAll(pattern)].map(({ 0: mark, index: at }, place, all) => ({
    at,
    mark,
    sequel: text.slice(at + mark.length, all[place + 1]?.index),
  }));
}
