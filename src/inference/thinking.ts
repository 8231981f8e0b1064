// Keeps a model's thinking apart from its answer, and from using up the answer's tokens.
import { InputError, RunError } from "../base/errors.js";
import { type Call, note } from "../base/progress.js";
import { asMessages, type Text } from "../base/text.js";
import { THOUGHT_CLOSES, THOUGHT_OPENS } from "../base/thoughts.js";
import type { Sample } from "./types.js";

/** Code comes first, so that a mark inside it is passed over. */
const MARKS = new RegExp(`\`\`\`[^]*?\`\`\`|(?<open>${THOUGHT_OPENS.source})|(?<close>${THOUGHT_CLOSES.source})`, "gi");
/** gpt-oss ends a message and starts another between its thought and its answer. */
const HARMONY_TURN = /<\|end\|>\s*<\|start\|>assistant(?=<\|channel\|>)/g;
/** Tokens on top of the reply's own limit, tried in turn. The last is what OpenAI advises to leave for reasoning. */
const BUDGETS = [0, 4096, 25_000];

/**
 * Parts the thoughts from the answer. Some templates write the opening mark themselves: `isOpen` says that this one is
 * known to. A mark in code, in quotes or in the middle of a sentence is only talked about, and stays in the text.
 */
export function splitThought(written: string, isOpen = false): { reasoning?: string; answer: string } {
  const thoughts: string[] = [];
  let [answer, rest] = ["", written.replace(HARMONY_TURN, "")];
  for (;;) {
    const mark = isOpen ? THOUGHT_CLOSES.exec(rest) : firstMark(rest);
    if (!mark) break;
    const before = rest.slice(0, mark.index);
    isOpen = mark.groups?.open !== undefined;
    if (isOpen) answer += before;
    else thoughts.push(before.replace(THOUGHT_OPENS, "").trim());
    rest = rest.slice(mark.index + mark[0].length).trimStart();
  }
  // What comes before a thought that never ends is no answer yet.
  if (isOpen) return { reasoning: [...thoughts, rest.trim()].join("\n\n").trim(), answer: "" };
  if (thoughts.length === 0) return { answer: written };
  return { reasoning: thoughts.join("\n\n").trim(), answer: (answer + rest).trimStart() };
}

function firstMark(text: string): RegExpExecArray | undefined {
  for (const mark of text.matchAll(MARKS)) {
    const before = text.slice(Math.max(0, mark.index - 2), mark.index);
    const after = text.charAt(mark.index + mark[0].length);
    const isMentioned = /[`"']$/.test(before)
      ? /[`"']/.test(after)
      : /[\p{L},] $/u.test(before) && (mark.groups!.open !== undefined || /^[ .,]?$/.test(after));
    // The pair in "Write <think>...</think>" is talked about as a whole.
    if (mark.groups!.open && (isMentioned || /[`"']$/.test(before))) return undefined;
    if (!isMentioned && (mark.groups!.open ?? mark.groups!.close)) return mark;
  }
  return undefined;
}

export function showsThought(response: Text): boolean {
  return asMessages(response, "assistant").some(
    ({ content, reasoning_content: reasoning = splitThought(content).reasoning }) => Boolean(reasoning),
  );
}

/** The model was asked, and withheld its answer or never came to it. */
export class NoAnswer extends RunError {}

/** A sample, and whether thinking took any of its tokens. A server may count a thought that it does not show. */
export interface Attempt {
  sample: Sample;
  hasThought: boolean;
}

const lacksAnswer = ({ sample, hasThought }: Attempt): boolean => hasThought && sample.text.trim() === "";

const wasCutShort = ({ sample, hasThought }: Attempt): boolean => hasThought && sample.finishReason === "length";

/** The tokens that one model gets for thinking. */
export class ThinkingBudget {
  /** Once a model has needed tokens to think, it gets them from the start. */
  private firstLevel = 0;

  /** `model` names it in messages. */
  constructor(private readonly model: string) {}

  /** Asks again with a higher limit while thinking crowds the answer out. No sample that it returns lacks one. */
  async answers(maxNewTokens: number, ask: (limit: number) => Promise<Attempt[]>, call: Call): Promise<Sample[]> {
    let level = this.firstLevel;
    let attempts = await ask(maxNewTokens + BUDGETS[level]!);
    let obstacle = "";
    // An answer that has begun gets one raise only, since it may be the answer that never ends.
    const needsMore = (attempt: Attempt): boolean => wasCutShort(attempt) && (level === 0 || lacksAnswer(attempt));
    while (level + 1 < BUDGETS.length && attempts.some(needsMore)) {
      try {
        attempts = await ask(maxNewTokens + BUDGETS[++level]!);
      } catch (error) {
        // The higher limit may not fit the context or the memory.
        if (!(error instanceof InputError)) throw error;
        obstacle = `, and it cannot have more: ${error.message.split("\n")[0]}`;
        break;
      }
    }
    if (attempts.some(lacksAnswer)) {
      const remedy = "Raise --max-new-tokens, or turn its thinking off.";
      throw new NoAnswer(`${this.model} gave no answer after its thinking${obstacle}\n  ${remedy}`);
    }
    if (level > this.firstLevel && !obstacle && this.firstLevel === 0) {
      note(call, `Since ${this.model} thinks first, it gets tokens for that on top of --max-new-tokens.`);
      this.firstLevel = 1;
    }
    return attempts.map(({ sample }) => sample);
  }
}
