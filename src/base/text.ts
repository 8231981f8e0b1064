/** A JSON schema of a function that the assistant may call, as transformers and OpenAI take it. */
export type Tool = Record<string, unknown>;

export interface ToolCall {
  id?: string;
  type: "function";
  /** `arguments` is an object, as chat templates expect, or the model's own text if that is not a JSON object. */
  function: { name: string; arguments: unknown };
}

/** One turn, under the keys that transformers' chat templates read. A key that would be empty is left out. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  reasoning_content?: string;
  tool_calls?: ToolCall[];
  /** The call that a tool turn answers. */
  tool_call_id?: string;
  /** The tool or the speaker. */
  name?: string;
  /** The tools on offer. They travel in an empty system message that opens the prompt: see `withTools`. */
  tools?: Tool[];
}

/** A prompt or a response: plain text, or the turns of a conversation. */
export type Text = string | Message[];

/**
 * A message as its SDK types it: OpenAI's chat messages and Responses items, Anthropic's, and the Vercel AI SDK's
 * `ModelMessage` and `UIMessage`. Its other keys are checked when it is read.
 */
export type MessageInput = ({ role: string } | { type: string } | { id: string }) & {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- An interface fits no other index signature.
  [key: string]: any;
};

/** A prompt or a response as a caller may give it. */
export type TextInput = string | MessageInput | readonly MessageInput[];

/** A string is one message in the given role. */
export function asMessages(text: Text, role: Message["role"]): Message[] {
  return typeof text === "string" ? [{ role, content: text }] : text;
}

/** Puts the tools inside the prompt, so that whatever stores, groups or shortens a prompt keeps them. */
export function withTools(prompt: Text, tools: readonly object[] | undefined): Text;
export function withTools(prompt: TextInput, tools: readonly object[] | undefined): TextInput;
export function withTools(prompt: TextInput, tools: readonly object[] | undefined): TextInput {
  if (!tools?.length) return prompt;
  const turns = [asMessages(prompt as Text, "user")].flat();
  return [{ role: "system", content: "", tools: [...tools] }, ...splitTools(turns).messages];
}

/** The conversation as templates and servers take it, with the tools beside the messages. */
export function splitTools<Turn extends { content: unknown; tools?: Tool[] }>(
  turns: readonly Turn[],
): { messages: Omit<Turn, "tools">[]; tools?: Tool[] } {
  const offered = turns.flatMap(({ tools }) => tools ?? []);
  const messages = turns.flatMap(({ tools, ...message }) => (tools && message.content === "" ? [] : [message]));
  return { messages, ...(offered.length > 0 && { tools: offered }) };
}
