// Many chat templates ignore tools, calls or reasoning, some a whole role, and some want the roles to alternate. What a
// template cannot show is written into the text of a turn that it can, so that no part of a conversation is lost.
import type { Message, Tool, ToolCall } from "../../base/text.js";
import { spellMessage, spellToolResult, spellTools } from "./plain-text.js";

export interface Chat {
  messages: Message[];
  tools?: Tool[];
}

/** Some templates delete all that precedes the end of a thought. A noncharacter hides that tag from them. */
const [THOUGHT_END, GUARDED_END] = ["</think>", "</\uFDD1think>"];
const guarded = (text: string): string => text.replaceAll(THOUGHT_END, GUARDED_END);
export const unguarded = (text: string): string => text.replaceAll(GUARDED_END, THOUGHT_END);

/** A template may take one opening thought apart. In any other text it would delete words that were said. */
function hidesText(content: string): boolean {
  const [thought = "", , more] = content.split(THOUGHT_END, 3);
  return more !== undefined || (thought !== content && thought.trimStart().lastIndexOf("<think>") > 0);
}

const [A, B] = ["probe_one", "probe_two"];
const user: Message = { role: "user", content: "Hi" };
const reply = (fields: Partial<Message>): Message => ({ role: "assistant", content: "", ...fields });
// Mistral's templates want ids of nine characters.
const ID = "call00001";
const call = (name: string, value = "x"): ToolCall => ({
  id: ID,
  type: "function",
  function: { name, arguments: { value } },
});
const result: Message = { role: "tool", content: `${A} ${B}`, tool_call_id: ID, name: "f" };
const parameters = { type: "object", properties: { value: { type: "string", description: "V" } }, required: [] };

/** A template has a feature if it prints both marks of that feature's chat. */
const PROBES = {
  system: { messages: [{ role: "system", content: `${A} ${B}` }, user] },
  // Mistral's later templates print it only in a user's turn that is the last of all.
  systemBeforeReply: { messages: [{ role: "system", content: `${A} ${B}` }, user, reply({})] },
  repeatedRole: { messages: [{ ...user, content: A }, user, reply({ content: B }), reply({})] },
  openingReply: { messages: [reply({ content: A }), { ...user, content: B }] },
  tools: {
    messages: [user],
    tools: [A, B].map((name) => ({ type: "function", function: { name, description: "D", parameters } })),
  },
  reasoning: { messages: [user, reply({ reasoning_content: A, content: B })] },
  call: { messages: [user, reply({ tool_calls: [call(A, B)] })] },
  severalCalls: { messages: [user, reply({ tool_calls: [call(A), call(B)] })] },
  callWithContent: { messages: [user, reply({ content: A, tool_calls: [call(B)] })] },
  toolResult: { messages: [user, reply({ tool_calls: [call("f")] }), result] },
  anyCallId: {
    messages: [user, reply({ tool_calls: [{ ...call("f"), id: "c" }] }), { ...result, tool_call_id: "c" }],
  },
} satisfies Record<string, Chat>;

export type Feature = keyof typeof PROBES;

export function showsFeature(render: (chat: Chat) => string, feature: Feature): boolean {
  try {
    const text = render(PROBES[feature]);
    return text.includes(A) && text.includes(B);
  } catch {
    return false;
  }
}

/** The same conversation, using only the features that `has` grants. It asks only about those that are in use. */
export function fillGaps({ messages, tools }: Chat, has: (feature: Feature) => boolean): Chat {
  const hasOtherIds = messages.some(({ tool_calls = [] }) => tool_calls.some(({ id }) => id?.length !== ID.length));
  const refusesIds = hasOtherIds && has("toolResult") && !has("anyCallId");
  const shows = (feature: Feature): boolean =>
    has(feature) && !(refusesIds && ["call", "toolResult"].includes(feature));
  const turns: Message[] = [];
  const spellsTools = tools !== undefined && !shows("tools");
  const given = spellsTools ? withSystemText(messages, spellTools(tools)) : messages;
  const showsSystem = (): boolean => shows("system") && (given.at(-1)?.role === "user" || shows("systemBeforeReply"));
  let isOpen = false;
  for (const message of given) {
    const { role, content } = message;
    const turn: Message = role === "system" && !showsSystem() ? { role: "user", content } : shownTurn(message, shows);
    const becameUser = turn.role !== role;
    const last = turns.at(-1);
    // Templates that lack a role also tend to refuse two user turns in a row.
    const isForced = turn.role === "user" && (isOpen || becameUser);
    if (last?.role === turn.role && (isForced || (isPlain(last) && isPlain(turn) && !shows("repeatedRole")))) {
      turns[turns.length - 1] = { role: turn.role, content: `${last.content}\n\n${turn.content}` };
    } else {
      const opens = role === "assistant" && turns.every((earlier) => earlier.role === "system");
      if (opens && !shows("openingReply")) turns.push({ role: "user", content: "" });
      turns.push(turn);
    }
    isOpen = becameUser;
  }
  return { messages: turns, tools: spellsTools ? undefined : tools };
}

const isPlain = ({ role, tool_calls, reasoning_content }: Message): boolean =>
  role !== "tool" && !tool_calls && !reasoning_content;

function withSystemText(messages: Message[], text: string): Message[] {
  const [first] = messages;
  if (first?.role !== "system") return [{ role: "system", content: text }, ...messages];
  return messages.with(0, { ...first, content: `${first.content}\n${text}` });
}

function shownTurn(message: Message, shows: (feature: Feature) => boolean): Message {
  const { role, content } = message;
  if (role === "tool" && !shows("toolResult")) return { role: "user", content: spellToolResult(content) };

  let turn = role === "assistant" && hidesText(content) ? { ...message, content: guarded(content) } : message;
  if (turn.reasoning_content && !shows("reasoning")) {
    const { reasoning_content, ...rest } = turn;
    const spelled = spellMessage({ role, content, reasoning_content });
    turn = { ...rest, content: guarded(spelled) };
  }
  const { tool_calls: calls, ...rest } = turn;
  if (!calls) return turn;
  const areShown =
    shows("call") && (calls.length === 1 || shows("severalCalls")) && (!turn.content || shows("callWithContent"));
  return areShown ? turn : { ...rest, content: spellMessage({ role, content: turn.content, tool_calls: calls }) };
}
