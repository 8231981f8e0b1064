// From the turns that OpenAI, Anthropic, ShareGPT and ms-swift write to the messages that chat templates read.
import { InputError, type Place } from "../base/errors.js";
import { snakeCase } from "../base/names.js";
import type { Message } from "../base/text.js";
import { exactJson } from "../formats/exact-json.js";
import { isObject } from "../formats/files.js";
import { describeValue, isEmptyValue } from "../formats/rows/row.js";
import { commonTurns } from "./sdk-turns.js";
import { identifier, parseCalls, parseTools } from "./tool-calls.js";

/** The content of a "call" turn is a tool call, which the assistant makes. */
const SPEAKERS: Record<Message["role"] | "call", string[]> = {
  system: ["system", "developer"],
  user: ["user", "human", "prompter"],
  assistant: ["assistant", "gpt", "model", "ai", "bot", "chatbot"],
  tool: ["tool", "observation", "function", "ipython", "tool_response", "tool_result", "function_response"],
  call: ["function_call", "tool_call"],
};
export const ROLES = new Map(
  Object.entries(SPEAKERS).flatMap(([role, names]) => names.map((name) => [name, role as keyof typeof SPEAKERS])),
);

export const MEDIA_FIELDS = ["images", "image", "image_url", "image_path", "videos", "video", "audios", "audio"];
export const TEXT_FORMS = 'Give a string, or a list of messages such as [{"role": "user", "content": "Hi"}].';
const PART_FORMS = 'Give a string, or a list of parts such as {"type": "text", "text": "Hi"}.';
const CALL_FORMS = 'Write each as {"type": "function", "function": {"name": "search", "arguments": {"q": "tides"}}}.';
const TEXT_ONLY = "Only text is read, and it would be judged without this. Remove such rows, or describe it in words.";

const CONTENT_KEYS = ["content", "value", "text", "refusal"];
const REASONING_KEYS = ["reasoning_content", "reasoning", "thinking"];
const SILENT_KEYS = ["role", "from", "name", "tool_call_id"];

type Fault = (cause: string, remedy: string) => InputError;
type Fields = Record<string, unknown>;

const firstFilled = (fields: Fields, keys: string[]): unknown =>
  keys.map((key) => fields[key]).find((value) => value !== undefined && value !== null && value !== "");

/** What it returns parses to itself. */
export function parseMessages(turns: readonly unknown[], field: string, at?: Place): Message[] {
  const messages: Message[] = [];
  for (const [index, given] of commonTurns(turns)) {
    const fault: Fault = (cause, remedy) => new InputError(`in "${field}", message ${index + 1} ${cause}`, remedy, at);
    if (!isObject(given)) throw fault(`is ${describeValue(given)}, not a message`, TEXT_FORMS);
    const turn = withCommonKeys(given);
    const speaker = turn.role ?? turn.from;
    const role = typeof speaker === "string" ? ROLES.get(speaker.trim().toLowerCase()) : undefined;
    if (!role) throw fault(`has ${describeValue(speaker)} as its role`, `Use one of: ${[...ROLES.keys()].join(", ")}.`);

    const tools = parseTools(turn.tools, `${field}[${index}].tools`, at);
    const own = parseTurn(role === "call" ? asCall(turn) : turn, role === "call" ? "assistant" : role, fault);
    const [last, before] = [own.at(-1)!, messages.at(-1)];
    if (tools.length > 0) last.tools = tools;
    // ms-swift writes an assistant's words and each of its calls as turns of their own.
    if (role === "call" && before?.role === "assistant" && last.tool_calls && !last.content && !last.reasoning_content)
      (before.tool_calls ??= []).push(...last.tool_calls);
    else for (const message of own) messages.push(message);
  }
  return messages;
}

/** JavaScript's clients write keys in camelCase. OLMo 3 has its own for calls and tools, and OpenRouter for reasoning. */
function withCommonKeys(given: Fields): Fields {
  const turn: Fields = Object.fromEntries(Object.entries(given).map(([key, value]) => [snakeCase(key), value]));
  const { function_calls: calls, functions, reasoning_details: details } = turn;
  if (!isEmptyValue(functions) && isEmptyValue(turn.tools)) turn.tools = functions;
  if (Array.isArray(details) && !firstFilled(turn, REASONING_KEYS))
    turn.reasoning = details
      .filter(isObject)
      .map(({ text, summary }) => text ?? summary)
      .filter(Boolean)
      .join("\n");
  if (isEmptyValue(calls) || !isEmptyValue(turn.tool_calls)) return turn;
  if (typeof calls !== "string" || parseCalls(calls)) return { ...turn, tool_calls: calls };
  // Calls in Python's syntax stay text, in the tags of OLMo's template.
  return { ...turn, content: [turn.content ?? [], `<function_calls>${calls}</function_calls>`].flat() };
}

/** A call that a model got wrong stays as its text. */
function asCall(turn: Fields): Fields {
  const content = firstFilled(turn, CONTENT_KEYS);
  if (!isEmptyValue(turn.tool_calls) || !parseCalls(content)?.length) return turn;
  return { ...turn, content: null, value: null, text: null, tool_calls: content };
}

/** One message, unless it carries Anthropic's tool results, which become tool turns before it. */
function parseTurn(turn: Fields, role: Message["role"], fault: Fault): Message[] {
  refuseMedia(turn, fault);
  const given = firstFilled(turn, CONTENT_KEYS);
  const parts = parseParts(role === "tool" && isData(given) ? exactJson(given) : given, fault);
  const thought = firstFilled(turn, REASONING_KEYS);
  // A flag or a setting may go by one of these names.
  const thoughts = typeof thought === "string" || Array.isArray(thought) ? [parseParts(thought, fault).text] : [];
  const reasoning = [...thoughts, ...parts.thoughts].filter(Boolean).join("\n");

  const listed = parseCalls(isEmptyValue(turn.tool_calls) ? turn.function_call : turn.tool_calls);
  const inParts = parseCalls(parts.calls);
  if (!listed || !inParts) throw fault("has a tool call whose name and arguments cannot be read", CALL_FORMS);
  // LangChain writes each call in both places.
  const calls = [...listed, ...inParts.filter(({ id }) => !id || !listed.some((call) => call.id === id))];

  const isSilent = !parts.text && !reasoning && calls.length === 0;
  if (isSilent && parts.results.length === 0 && isEmptyValue(turn.tools)) {
    // An empty turn may have an id or a time, but a call under a key that we do not know must not pass for silence.
    const isBlank = CONTENT_KEYS.some((key) => key in turn);
    const mayHoldWords = (key: string): boolean =>
      !isBlank || (!CONTENT_KEYS.includes(key) && /call|tool|function|action/.test(key) && key !== "tool_use_id");
    const other = Object.keys(turn).find(
      (key) => !SILENT_KEYS.includes(key) && !isEmptyValue(turn[key]) && mayHoldWords(key),
    );
    if (other) throw fault(`has "${other}" but no "content"`, TEXT_FORMS);
  }
  if (isSilent && parts.results.length > 0) return parts.results;
  const [id, name] = [identifier(turn.tool_call_id), identifier(turn.name)];
  const message: Message = {
    role,
    content: parts.text,
    ...(reasoning && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { tool_calls: calls }),
    ...(id && { tool_call_id: id }),
    ...(name && { name }),
  };
  return [...parts.results, message];
}

const TEXT_PART = /^(?:(?:input_|output_|summary_|reasoning_)?text|refusal)$/;
const MEDIA_PART = /image|audio|video|^(?:input_|reasoning-)?file(?:$|-)|^media$|^document$/;

/** A tool may return any JSON value in place of text. */
function isData(content: unknown): boolean {
  const isPart = (part: unknown): boolean =>
    isObject(part) && typeof part.type === "string" && (TEXT_PART.test(part.type) || MEDIA_PART.test(part.type));
  return content !== undefined && typeof content !== "string" && ![content].flat().some(isPart);
}

function refuseMedia(fields: Fields, fault: Fault): void {
  const key = MEDIA_FIELDS.find((name) => !isEmptyValue(fields[name]));
  if (key) throw fault(`has "${key}"`, TEXT_ONLY);
}

interface Parts {
  text: string;
  thoughts: string[];
  calls: unknown[];
  results: Message[];
}

function parseParts(content: unknown, fault: Fault): Parts {
  const parts: Parts = { text: "", thoughts: [], calls: [], results: [] };
  if (content === undefined || typeof content === "string") return { ...parts, text: content ?? "" };
  if (typeof content !== "object") throw fault(`has ${describeValue(content)} as its content`, PART_FORMS);
  for (const given of [content].flat() as unknown[]) {
    const part: Fields = isObject(given) ? given : { text: given };
    const type = typeof part.type === "string" ? part.type : "text";
    if (MEDIA_PART.test(type))
      throw fault(`has a part of type "${type}", and images, audio and files are not read`, TEXT_ONLY);
    refuseMedia(part, fault);
    const keys = [...CONTENT_KEYS, ...REASONING_KEYS];
    const text = firstFilled(part, keys) ?? keys.map((key) => part[key]).find((value) => value === "");

    if (type === "tool_use") parts.calls.push(part);
    else if (type === "tool_result") {
      const result = { ...part, content: part.content, tool_call_id: part.tool_use_id };
      if (Array.isArray(part.content) && part.content.some((inner) => isObject(inner) && inner.type === type))
        throw fault("has a tool result inside a tool result", PART_FORMS);
      parts.results.push(...parseTurn(result, "tool", fault));
    } else if (typeof text === "string" && TEXT_PART.test(type)) parts.text += text;
    else if (typeof text === "string" && REASONING_KEYS.includes(type)) parts.thoughts.push(text);
    // Redacted thinking is encrypted, so it has no words to keep.
    else if (type !== "redacted_thinking") throw fault(`has a part that holds no text (type "${type}")`, PART_FORMS);
  }
  return parts;
}
