// A prompt and its response as the one text that is tokenised.
import { asMessages, type Message, type Text } from "../base/text.js";
import { PLACEHOLDER } from "../models/tokenizer/chat-template.js";
import { asPlainText, withSeparator } from "../models/tokenizer/plain-text.js";
import type { Span, Tokenizer } from "../models/tokenizer/tokenizer.js";

export const FORMATS = ["chat", "plain", "pair"] as const;
export const POOLINGS = ["last-non-pad", "last", "mean", "first", "all"] as const;
export const ENDINGS = ["template", "sampled", "eos"] as const;

export interface RenderingSettings {
  /** `pair` gives an encoder the prompt and the response as two texts. */
  format: (typeof FORMATS)[number];
  /** `first` and `all` are the encoders' own, which read the first token or the mean of all. */
  pooling: (typeof POOLINGS)[number];
  /** Goes between prompt and response in the plain format, unless white space is already there. */
  separator: string;
  /**
   * Where the text stops, and so which token is last. `template` is all that the template writes, as in transformers.
   * `sampled` stops at the end-of-turn token, as verl's rollouts do. `eos` stops at EOS, as OpenRLHF's training does.
   */
  ending: (typeof ENDINGS)[number];
  /** Responses are not cleaned, and control tokens inside a message keep their meaning. */
  keepMarkers: boolean;
}

export const isForEncoder = ({ pooling }: Partial<RenderingSettings>): boolean =>
  pooling === "first" || pooling === "all";

export interface Example {
  prompt: Text;
  response: Text;
  /** The two were cut from one string, so they are put back together as plain text with nothing between. */
  joined?: boolean;
}

/** Places in a rendered text, in code points. They take more renderings, so they are found only when needed. */
export interface Rendering {
  text: string;
  addSpecialTokens: boolean;
  findResponse(): Span;
  /** Where the last user turn starts. */
  findQuestion(): number;
  /** Where the response's final answer starts, after any reasoning and tool turns. */
  findAnswer(): number;
}

export const codePoints = (text: string): number => [...text].length;

/** The start of a reply up to the end of its thought, if it has one. */
export const thoughtOf = (reply: string): string =>
  reply.slice(0, reply.includes("</think>") ? reply.lastIndexOf("</think>") + "</think>".length : 0);

export function renderExample(tokenizer: Tokenizer, settings: RenderingSettings, example: Example): Rendering {
  const render = settings.format === "chat" && !example.joined ? renderChat : renderPlain;
  const rendering = render(tokenizer, settings, example);
  const startOfChange = (change: Partial<Example>): number =>
    differingSpan(rendering.text, render(tokenizer, settings, { ...example, ...change }).text)[0];
  return {
    ...rendering,
    findAnswer() {
      const turns = asMessages(example.response, "assistant");
      const last = turns.at(-1)!;
      return startOfChange({ response: turns.with(-1, { ...last, content: thoughtOf(last.content) + PLACEHOLDER }) });
    },
    findQuestion() {
      const turns = asMessages(example.prompt, "user");
      const last = turns.findLastIndex(({ role }) => role === "user");
      return last < 0 ? 0 : startOfChange({ prompt: turns.with(last, { role: "user", content: PLACEHOLDER }) });
    },
  };
}

type Rendered = Omit<Rendering, "findQuestion" | "findAnswer">;

/** The prompt and the response without a template. */
export function plainTexts(tokenizer: Tokenizer, settings: RenderingSettings, example: Example): [string, string] {
  const asWritten = settings.keepMarkers || example.joined;
  const prompt = asWritten ? asPlainText(example.prompt) : tokenizer.renderPlain(example.prompt);
  return [prompt, asPlainText(asWritten ? example.response : tokenizer.escape(example.response))];
}

function renderPlain(tokenizer: Tokenizer, settings: RenderingSettings, example: Example): Rendered {
  const [prompt, response] = plainTexts(tokenizer, settings, example);
  // A classifier of single texts is given the response alone.
  const isAlone = prompt === "" && isForEncoder(settings);
  const before = withSeparator(prompt, example.joined || isAlone ? "" : settings.separator, response);
  return {
    text: endPlain(tokenizer, settings, before + response),
    addSpecialTokens: true,
    findResponse: () => [codePoints(before), codePoints(before + response)],
  };
}

function renderChat(tokenizer: Tokenizer, settings: RenderingSettings, example: Example): Rendered {
  const render = (response: Message[]): string => {
    const options = { addGenerationPrompt: false, keepMarkers: settings.keepMarkers };
    return endChat(
      tokenizer,
      settings,
      tokenizer.renderChat([...asMessages(example.prompt, "user"), ...response], options),
    );
  };
  const response = asMessages(example.response, "assistant");
  const text = render(response);
  return {
    text,
    addSpecialTokens: false, // The template supplies BOS and the end of the turn.
    // Searching for the response would fail where a template trims it, or where the prompt quotes it.
    findResponse: () =>
      differingSpan(
        text,
        render(response.map(({ role, tool_call_id }) => ({ role, tool_call_id, content: PLACEHOLDER }))),
      ),
  };
}

/** Closes a plain text as training did. An encoder's tokenizer closes it itself. */
export function endPlain({ eosToken = "" }: Tokenizer, settings: RenderingSettings, text: string): string {
  if (isForEncoder(settings)) return text;
  return settings.ending === "eos" ? endAtEos(text, eosToken) : text + eosToken;
}

/** Gives a text that the template has closed the ending of training. */
export function endChat(tokenizer: Tokenizer, { ending }: RenderingSettings, text: string): string {
  if (ending === "template") return text;
  if (ending === "eos") return endAtEos(text, tokenizer.eosToken ?? "");
  const { closing, endOfTurn } = tokenizer.replyFrame();
  return text.endsWith(closing) ? text.slice(0, text.length - closing.length) + endOfTurn : text;
}

/** OpenRLHF strips the final line feeds, and adds a space and EOS unless EOS is there. */
function endAtEos(text: string, eos: string): string {
  let end = text.length;
  while (text[end - 1] === "\n") end--;
  return text.slice(0, end) + (text.endsWith(eos, end) ? "" : ` ${eos}`);
}

/** What is left of `text` without the start and the end that it shares with `other`, in code points. */
function differingSpan(text: string, other: string): Span {
  const [ours, theirs] = [[...text], [...other]];
  let start = 0;
  while (start < ours.length && ours[start] === theirs[start]) start++;
  let end = ours.length;
  while (end > start && ours[end - 1] === theirs[end - 1 + theirs.length - ours.length]) end--;
  return [start, end];
}
