import { InputError, type Place } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import { asMessages, type Message, type Text } from "../base/text.js";
import { isObject } from "../formats/files.js";
import { describeValue } from "../formats/rows/row.js";
import { spellMessage } from "../models/tokenizer/plain-text.js";
import { parseMessages, TEXT_FORMS } from "./messages.js";
import { isSdkMessage } from "./sdk-turns.js";

export { parseTools } from "./tool-calls.js";

/** Checks a prompt or a response, and turns other tools' spellings of a conversation into ours. */
export function parseText(value: unknown, field: string, at?: Place): Text {
  if (typeof value === "string") return value;
  const messages: unknown = isObject(value) ? [value] : value;
  if (!Array.isArray(messages) || messages.length === 0) {
    throw new InputError(`"${field}" must be text, not ${describeValue(value)}`, TEXT_FORMS, at);
  }
  return parseMessages(messages, field, at);
}

/** As `parseText`; messages must end with the assistant's. */
export function parseResponse(value: unknown, field: string, at?: Place): Text {
  const text = parseText(value, field, at);
  if (typeof text === "string") return text;
  // The AI SDK runs the last calls too, and hands their results back with the model's own turns.
  if (isSdkMessage([value].flat().at(-1))) while (text.length > 1 && text.at(-1)!.role === "tool") text.pop();
  const { role } = text.at(-1)!;
  if (role === "assistant") return text;
  const cause = `"${field}" must end with an assistant message, but ends with a ${role} message`;
  throw new InputError(cause, "Remove the turns after the answer that is being judged.", at);
}

/** A string stands for one message of its role that holds only content, so that message is stored as the string. */
export function simplest(text: Text, role: "user" | "assistant"): Text {
  if (typeof text === "string" || text.length !== 1) return text;
  return text[0]!.role === role && Object.keys(text[0]!).length === 2 ? text[0]!.content : text;
}

/** Equal exactly when two prompts (role `user`) or two responses (role `assistant`) are the same conversation. */
export function textKey(text: Text, role: "user" | "assistant"): string {
  return JSON.stringify(asMessages(text, role).map(messageKey));
}

export const sameMessage = (a: Message, b: Message | undefined): boolean =>
  a.content === b?.content && textKey([a], "user") === textKey([b], "user");

/** The ids of calls are left out, since a server draws them at random. */
function messageKey({ role, content, reasoning_content, tool_calls, name, tools }: Message): unknown[] {
  const rest = [reasoning_content, tool_calls?.map((call) => call.function), name, tools];
  return rest.some(Boolean) ? [role, content, ...rest] : [role, content];
}

/** All that its messages say, with their reasoning and calls. */
export const responseText = (response: Text): string =>
  typeof response === "string" ? response : response.map(spellMessage).join("\n");

/** In code points, over all messages, with their reasoning and calls. */
export function responseLength(response: Text): number {
  if (typeof response !== "string") return sum(response.map((message) => responseLength(spellMessage(message))));
  return response.length - (response.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}
