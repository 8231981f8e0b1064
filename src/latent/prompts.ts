import type { Message } from "../base/text.js";
import type { AnswerKind } from "../grading/answers.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import type { AGENTS, Feedback } from "./types.js";

export const PROMPT_MODES = ["sequential", "hierarchical", "inline"] as const;
export type PromptMode = (typeof PROMPT_MODES)[number];
type Role = (typeof AGENTS)[number] | "judger" | "baseline";

/** The given mode, or else the one that suits the feedback. */
export const promptModeFor = (feedback: Feedback, given?: PromptMode): PromptMode =>
  given ?? (feedback === "soft" ? "inline" : "sequential");

export const THINK_TAG = "<think>";
const SYSTEM = "You are a helpful assistant.";

const FORMATS: Record<AnswerKind, string> = {
  number: "put the number in \\boxed{}.",
  choice: "put only the right option's letter in \\boxed{}.",
};

/** A small model that is asked for steps writes lists without end, and one that is shown an example copies its numbers. */
const INLINE_INSTRUCTIONS: Record<AnswerKind, string> = {
  number: "Answer in one or two sentences that show the calculation.",
  choice: `Answer in one or two sentences, and ${FORMATS.choice}`,
};

// Terse, since a small model answers a longer request at length and never gets to the number. A PRM knows only the
// vectors that these words lead to, so other words need a new prompt mode.
function instruction(role: Role, mode: PromptMode, kind: AnswerKind): string {
  if (mode === "inline") return INLINE_INSTRUCTIONS[kind];
  const solve = `Keep to the question, show short steps and ${FORMATS[kind]}`;
  if (role === "baseline") return solve;
  if (mode === "hierarchical") {
    const fields = { planner: "maths", critic: "science", refiner: "programming" };
    if (role === "judger") return `Draw on the work of the agents before you. ${solve}`;
    return `You are a ${fields[role]} specialist. ${solve}`;
  }
  return {
    planner: "Outline the steps briefly. Do not give the answer.",
    critic: "A plan precedes in latent form. Restate it and say how to improve it.",
    refiner: "A plan and its critique precede in latent form. Give a better, short, correct plan.",
    judger: `Use the notes above if they help. ${solve}`,
  }[role];
}

/** In the `inline` mode the agents write one reply, so a model that reads their words has no turns to imitate. */
const HEADINGS = {
  planner: "Plan:",
  critic: "...\nCheck:",
  refiner: "...\nBetter plan:",
  judger: "...\n\nSolution:",
};

interface Asked {
  question: string;
  kind: AnswerKind;
}

export function agentChat(role: Role, { question, kind }: Asked, mode: PromptMode): Message[] {
  return [
    { role: "system", content: SYSTEM },
    { role: "user", content: `${instruction(role, mode, kind)}\n${question}` },
  ];
}

/** A whole chat with an open assistant turn, or a heading within one. It follows the cache directly, so nothing is added around it. */
export function encodeAgentPrompt(
  tokenizer: Tokenizer,
  role: Role,
  asked: Asked,
  { promptMode, think }: { promptMode: PromptMode; think: boolean },
): Promise<Int32Array> {
  const heading = promptMode === "inline" && role !== "baseline" ? HEADINGS[role] : "";
  if (heading && role !== "planner") return tokenizer.encode(heading, { addSpecialTokens: false });
  const chat = agentChat(role, asked, promptMode);
  const text = tokenizer.hasTemplate
    ? tokenizer.renderChat(chat, { addGenerationPrompt: true, think })
    : chat.map(({ content }) => `${tokenizer.escape(content)}\n`).join("");
  // Some templates open the thought themselves.
  const opening = think && !text.trimEnd().endsWith(THINK_TAG) ? THINK_TAG : "";
  return tokenizer.encode(text + opening + heading, { addSpecialTokens: false });
}
