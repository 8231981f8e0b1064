// The Vercel AI SDK's messages and the items of OpenAI's Responses API, rewritten as the turns that `parseMessages` reads.
import { exactJson } from "../formats/exact-json.js";
import { isObject } from "../formats/files.js";

type Fields = Record<string, unknown>;

const isTyped = (part: unknown): part is Fields & { type: string } => isObject(part) && typeof part.type === "string";
const callPart = (id: unknown, name: unknown, input: unknown): Fields => ({ type: "tool_use", id, name, input });
const resultTurn = (id: unknown, content: unknown): Fields => ({ role: "tool", tool_call_id: id, content });

/** Each turn comes with the index of the one that it was made from. */
export function commonTurns(turns: readonly unknown[]): [index: number, turn: unknown][] {
  const common: [number, unknown][] = [];
  /** A reasoning item belongs to the message or the call that follows it. */
  let reasoning = "";
  for (const [index, turn] of turns.entries()) {
    if (isItem(turn) && isUnread(turn, turns)) continue;
    if (isItem(turn) && turn.type === "reasoning") {
      const texts = [turn.content, turn.summary].find((parts) => Array.isArray(parts) && parts.length > 0) ?? [];
      reasoning = [reasoning, ...(texts as (Fields | null)[]).map((part) => part?.text as string)]
        .filter(Boolean)
        .join("\n");
      continue;
    }
    for (const own of isItem(turn) ? turnsOfItem(turn) : isSdkMessage(turn) ? turnsOfSdkMessage(turn) : [turn]) {
      const isAssistants = isObject(own) && (own.role === "assistant" || own.role === "function_call");
      if (reasoning && !isAssistants) common.push([index - 1, { role: "assistant", reasoning }]);
      common.push([index, reasoning && isAssistants ? { ...own, reasoning } : own]);
      reasoning = "";
    }
  }
  // Turns with no words, such as encrypted reasoning, are an empty reply.
  if (reasoning || (common.length === 0 && turns.length > 0))
    common.push([turns.length - 1, { role: "assistant", reasoning }]);
  return common;
}

const ITEM = /^(?:reasoning|mcp_list_tools|mcp_approval_re(?:quest|sponse))$|(?<!^image_generation)_call(_output)?$/;

function isItem(turn: unknown): turn is Fields & { type: string } {
  return isTyped(turn) && !(turn.role ?? turn.from) && ITEM.test(turn.type);
}

/** A request for approval stands for its call until that is made. */
function isUnread({ type, id }: Fields, turns: readonly unknown[]): boolean {
  if (type !== "mcp_approval_request") return type === "mcp_list_tools" || type === "mcp_approval_response";
  return turns.some((other) => isTyped(other) && other.type === "mcp_call" && other.approval_request_id === id);
}

/** A tool that OpenAI runs is named by its item's type, and may have its result in that item. */
function turnsOfItem(item: Fields & { type: string }): Fields[] {
  const id = item.call_id ?? item.id;
  if (item.type.endsWith("_output")) return [resultTurn(id, item.output)];
  const { action, operation, queries, code } = item;
  const input = item.arguments ?? item.input ?? action ?? operation ?? { queries, code };
  const name = item.name ?? item.type.replace(/_call$/, "");
  const result = item.output ?? item.outputs ?? item.results ?? item.error;
  const call = { role: "function_call", tool_calls: [callPart(id, name, input)] };
  return result === undefined || result === null ? [call] : [call, resultTurn(id, result)];
}

const TOOL_PART = /^tool-|^dynamic-tool$/;
/** These are for the interface or the provider, and the model reads none of them. */
const UNREAD_PART = /^(?:step-start|source(?:-url|-document)?|data-.*|custom|redacted-reasoning)$/;
const APPROVAL_PART = /^tool-approval-re(?:quest|sponse)$/;

/** A UIMessage has `parts`, and a ModelMessage a list as its `content`. */
function partsOf({ parts, content }: Fields): (Fields & { type: string })[] {
  return (
    ([parts, content].find((list) => Array.isArray(list) && list.length > 0 && list.every(isTyped)) as never) ?? []
  );
}

export function isSdkMessage(turn: unknown): turn is Fields {
  if (!isObject(turn)) return false;
  // A reply that was stopped at once has no parts.
  if (Array.isArray(turn.parts) && turn.parts.length === 0 && turn.content === undefined) return true;
  const parts = partsOf(turn);
  return parts === turn.parts || parts.some(({ type }) => TOOL_PART.test(type) || UNREAD_PART.test(type));
}

/** One message may hold several steps. The results of a step's calls follow it as tool turns. */
function turnsOfSdkMessage(message: Fields): Fields[] {
  // The fourth version repeats its parts under these keys.
  const { parts: _parts, toolInvocations: _calls, reasoning: _reasoning, ...rest } = message;
  const turns: Fields[] = [];
  const [content, results]: [Fields[], Fields[]] = [[], []];
  const endStep = (): void => {
    if (content.length > 0)
      turns.push({ ...(turns.length === 0 ? rest : { role: rest.role }), content: content.splice(0) });
    turns.push(...results.splice(0));
  };
  for (const part of partsOf(message)) {
    const { type } = part;
    if (type === "step-start") endStep();
    // A UI part is named after its tool, so only its `state` tells it from the parts of a ModelMessage.
    const invocation = isObject(part.toolInvocation) ? part.toolInvocation : part.state ? part : undefined;
    if (invocation && TOOL_PART.test(type)) {
      const { toolCallId: id, toolName, state, input, args, rawInput } = invocation;
      if (state === "input-streaming" || state === "partial-call") continue;
      content.push(callPart(id, toolName ?? type.slice("tool-".length), input ?? args ?? rawInput ?? {}));
      const result = resultOfInvocation(invocation);
      if (result !== undefined) results.push(resultTurn(id, result));
    } else if (type === "tool-call")
      content.push(callPart(part.toolCallId, part.toolName, part.input ?? part.args ?? {}));
    else if (type === "tool-result") results.push(resultTurn(part.toolCallId, resultOfPart(part)));
    else if (type === "steering-message") {
      endStep();
      turns.push({ role: "user", content: part.parts });
    } else if (!UNREAD_PART.test(type) && !APPROVAL_PART.test(type)) {
      if (results.length > 0) endStep();
      content.push(part);
    }
  }
  endStep();
  return turns.length > 0 || rest.role === "tool" ? turns : [{ ...rest, content: "" }];
}

/** What the SDK tells the model of a call that the user refused. */
const DENIED = "Tool call execution denied.";

const asText = (value: unknown): string => (typeof value === "string" ? value : exactJson(value ?? null));

function resultOfInvocation({ state, output, result, errorText, approval }: Fields): unknown {
  const { approved, reason } = isObject(approval) ? approval : ({} as Fields);
  if (state === "output-denied" || approved === false) return reason ?? DENIED;
  if (state === "output-error") return errorText;
  return state === "output-available" || state === "result" ? asText(output ?? result) : undefined;
}

function resultOfPart({ output, result }: Fields): unknown {
  if (!isTyped(output)) return asText(output ?? result);
  if (output.type === "execution-denied") return output.reason ?? DENIED;
  if (output.type !== "content") return asText("value" in output ? output.value : output);
  return Array.isArray(output.value)
    ? output.value.filter((part) => !isTyped(part) || part.type !== "custom")
    : output.value;
}
