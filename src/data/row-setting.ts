// The columns that set the scene for a prompt: its system prompt, history, context and tools.
import { InputError } from "../base/errors.js";
import { asMessages, type Message, splitTools, type Text, withTools } from "../base/text.js";
import { exactJson } from "../formats/exact-json.js";
import { readField } from "../formats/rows/fields.js";
import { isObject } from "../formats/files.js";
import { isEmptyValue, type Row } from "../formats/rows/row.js";
import { joinTurns } from "./implicit-prompt.js";
import { MEDIA_FIELDS } from "./messages.js";
import { isMessage, listIn, textValue } from "./row-cells.js";
import { parseText, parseTools, simplest } from "./text.js";

const SYSTEM = ["system", "system_prompt"];
const HISTORY = ["history", "chat_history"];
const MEDIA = [...MEDIA_FIELDS, "rejected_images"];
export const SETTING_FIELDS = [...SYSTEM, ...HISTORY, "context", "tools", "functions", ...MEDIA];

/** Reads the first of `names` that holds something. */
function column<Value>(row: Row, names: string[], parse: (name: string) => Value): Value | undefined {
  const name = names.find((field) => !isEmptyValue(row.fields[field]));
  try {
    return name === undefined ? undefined : parse(name);
  } catch (error) {
    if (error instanceof InputError)
      error.message += ` If the column is no part of the prompt, add --column ${name}= to leave it out.`;
    throw error;
  }
}

/** The prompt with what these columns add. Given none, the context or the history is the prompt if there is one. */
export function withSetting(row: Row, prompt: Text | undefined): Text | undefined {
  column(row, MEDIA, (name) => {
    const cause = `this row has "${name}", and only text is read, so the text would be judged alone`;
    throw new InputError(cause, "Remove such rows.", row.at);
  });
  const system = column(row, SYSTEM, (name) => systemOf(row, name));
  const history = column(row, HISTORY, (name) => historyOf(row, name));
  const context = column(row, ["context"], (name) => contextOf(row, name));
  // Beside anything but messages, "functions" is as likely to hold source code.
  const toolNames = row.fields.messages === undefined ? ["tools"] : ["tools", "functions"];
  const tools = column(row, toolNames, (name) => parseTools(readField(row, name), name, row.at));
  if (!system && !history && !context && !tools) return prompt;

  const own = splitTools(asMessages(prompt ?? [], "user"));
  const earlier = [history ?? [], typeof context === "object" ? context : []];
  let turns: Message[] = [...earlier, own.messages].reduce(joinTurns);
  if (typeof context === "string") turns = withContext(turns, context);
  if (turns.length === 0 && prompt === undefined) return undefined;
  if (system) turns = withSystem(turns, system);
  const offered = new Map([...(own.tools ?? []), ...(tools ?? [])].map((tool) => [JSON.stringify(tool), tool]));
  return simplest(withTools(turns, [...offered.values()]), "user");
}

function systemOf(row: Row, name: string): string {
  const value = textValue(row, name);
  const given = [value].flat().some(isMessage) ? value : { role: "system", content: value };
  return asMessages(parseText(given, name, row.at), "system")
    .map(({ content }) => content)
    .join("\n\n");
}

/** Messages, [question, answer] pairs as in LLaMA-Factory, or turns that alternate. Any other text is one user turn. */
function historyOf(row: Row, name: string): Message[] {
  const value = textValue(row, name);
  const turns = listIn(value, row)
    ?.flat()
    .map((turn, index) =>
      isObject(turn) ? turn : { role: index % 2 === 0 ? "user" : "assistant", content: turn ?? null },
    );
  return asMessages(parseText(turns ?? value, name, row.at), "user");
}

/** Earlier turns, as in HelpSteer3, or else passages. */
function contextOf(row: Row, name: string): Text {
  const value = textValue(row, name);
  const listed = row.untyped ? listIn(value, row) : undefined;
  const items = listed?.every((item) => typeof item !== "number") ? listed : [value].flat();
  if (
    items.every((item) => isMessage(item) && ["content", "value", "tool_calls"].some((key) => key in (item as object)))
  )
    return parseText(items, name, row.at);
  return items.map((item) => (typeof item === "string" ? item : exactJson(item))).join("\n\n");
}

/** The passage goes before the last question, unless the prompt already quotes it. */
function withContext(turns: Message[], context: string): Message[] {
  if (turns.some(({ content }) => quotes(content, context))) return turns;
  const last = turns.findLastIndex(({ role }) => role === "user");
  if (last < 0) return [...turns, { role: "user", content: context }];
  return turns.with(last, { ...turns[last]!, content: `${context}\n\n${turns[last]!.content}` });
}

/** Many templates take one system turn only, so two system prompts share it. */
function withSystem(turns: Message[], system: string): Message[] {
  const [first] = turns;
  if (first && quotes(first.content, system)) return turns;
  if (first?.role !== "system") return [{ role: "system", content: system }, ...turns];
  return turns.with(0, { ...first, content: [system, first.content].filter(Boolean).join("\n\n") });
}

/** A word or two may be in a text by chance. */
const SHORTEST_QUOTATION = 30;

function quotes(text: string, passage: string): boolean {
  const wanted = passage.trim();
  return wanted.length < SHORTEST_QUOTATION ? text.trim() === wanted : text.includes(wanted);
}
