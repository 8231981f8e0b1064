import type { Message, Text } from "../base/text.js";

/** A string is one message in the given role. */
export function asMessages(text: Text, role: Message["role"]): Message[] {
  return typeof text === "string" ? [{ role, content: text }] : text;
}

/** How a conversation is written without a chat template. */
export function asPlainText(text: Text): string {
  if (typeof text === "string") return text;
  const only = text.length === 1 ? text[0] : undefined;
  if (only?.role === "user" || only?.role === "assistant") return only.content;
  return text.map(({ role, content }) => `${role}: ${content}`).join("\n");
}

/** The prompt, followed by the separator unless white space already parts it from the response. */
export function withSeparator(prompt: string, separator: string, response = ""): string {
  return /\s/.test(prompt.slice(-1) + response.slice(0, 1)) ? prompt : prompt + separator;
}
