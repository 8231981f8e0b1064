import type { Encoding, Item, Order, PromptPart, ShotPrompt, Turn } from "./types.js";

/** It names no number of examples, since one message serves every shot count. */
const INSTRUCTION =
  "Solved examples may come before the last question. Answer only the last one, as briefly as they do: " +
  "in a word or two.";

/** `labels` are the only answers allowed, in a classification task. */
export function systemMessage(labels?: readonly string[]): string {
  return labels ? `${INSTRUCTION} The answer is one of these labels: ${labels.join(", ")}` : INSTRUCTION;
}

/** Turns picks, which come best first, into a prompt's examples, and those back into picks. */
export const inOrder = <T>(order: Order, list: readonly T[]): T[] =>
  order === "best-last" ? list.toReversed() : [...list];

const text = (content: string): PromptPart => ({ type: "text", text: content });

/** A caption stands in for its image. */
function questionParts({ caption, image, question }: Item): PromptPart[] {
  const asked = `Question: ${question.trim()} Short answer:`;
  if (caption !== undefined) return [text(`Context: ${caption.trim()}\n${asked}`)];
  return image === undefined ? [text(asked)] : [{ type: "image", path: image }, text(asked)];
}

/** The one prompt builder: the examples in their order, then the query. */
export function buildPrompt(system: string, examples: readonly Item[], query: Item): ShotPrompt {
  const turns = examples.flatMap((example): Turn[] => [
    { role: "user", parts: questionParts(example) },
    { role: "assistant", parts: [text(example.shownAnswer.trim())] },
  ]);
  turns.push({ role: "user", parts: questionParts(query) });
  const parts: PromptPart[] = [];
  for (const turn of turns) {
    for (const part of turn.role === "user" ? turn.parts : [text(` ${textOf(turn)}\n`)]) {
      const last = parts.at(-1);
      if (last?.type === "text" && part.type === "text") last.text += part.text;
      else parts.push({ ...part });
    }
  }
  return { system, parts, turns };
}

/** The messages that follow the system's. */
export function turnsOf({ parts, turns }: ShotPrompt, encoding?: Encoding): Turn[] {
  return encoding === "turns" && turns ? turns : [{ role: "user", parts }];
}

/** With a placeholder for each image. */
export function textOf({ parts }: Pick<Turn, "parts">): string {
  return parts.map((part) => (part.type === "text" ? part.text : "<image>")).join("");
}

/** The messages, with an empty line between them. */
export const promptText = (prompt: ShotPrompt, encoding?: Encoding): string =>
  [prompt.system, ...turnsOf(prompt, encoding).map(textOf)].join("\n\n");

export const hasImages = ({ parts }: Pick<Turn, "parts">): boolean => parts.some(({ type }) => type === "image");
