export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
}

/** A prompt or a response: plain text, or the turns of a conversation. */
export type Text = string | Message[];
