// A trainer renders a conversation itself, and its text seldom starts and ends as the reward model's training did.
import { PLACEHOLDER } from "../models/tokenizer/chat-template.js";
import type { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { cleanResponse } from "../data/clean.js";
import {
  codePoints,
  endChat,
  endPlain,
  type Rendering,
  type RenderingSettings,
  thoughtOf,
} from "../reward/rendering.js";
import { keepEnds } from "./shorten.js";

export interface RenderedText {
  text: string;
  /**
   * OpenRLHF decodes the prompt with the sampled ids, so its text stops at the end-of-turn token or in mid-reply. The
   * clients of vLLM send a whole text, and may count on the server for its BOS.
   */
  client: "openrlhf" | "vllm" | "vllm-without-bos";
}

/** `reply` is the last turn as it was written, if the template's marks show where that is. */
export type RenderedTextReader = (
  input: RenderedText,
  characters: number,
) => Rendering & { wasShortened: boolean; reply?: string };

/** A text in the parts that decide what is cut. Without the template's marks, all of it is context. */
type Parts = [context: string, reply: string, closing: string];

export async function renderedTextReader(
  tokenizer: Tokenizer,
  settings: RenderingSettings,
): Promise<RenderedTextReader> {
  const bos = tokenizer.bosId === undefined ? "" : tokenizer.tokenOf(tokenizer.bosId)!;
  const [first] = await tokenizer.encode("Hi", { addSpecialTokens: true });
  const tokenizerAddsBos = first === tokenizer.bosId;
  const chat = settings.format === "chat" ? chatReader(tokenizer, settings) : undefined;
  const clean = (text: string): string =>
    settings.keepMarkers ? withoutSuffix(text, tokenizer.eosToken ?? "") : cleaned(tokenizer, text);

  return ({ text, client }, characters) => {
    const turns = chat?.split(text, client === "openrlhf");
    const closesPlain = !chat && client === "openrlhf" && text !== "";
    const [context, reply, closing] = turns ?? [
      closesPlain ? endPlain(tokenizer, settings, clean(text)) : text,
      "",
      "",
    ];
    // verl takes BOS off, and counts on the tokenizer to put it back. Some do not (SmolLM2's BOS is its `<|im_start|>`),
    // and some add one that the template lacks. So a conversation starts as the template does.
    const wantsBos = (client === "vllm-without-bos" || closesPlain) && !text.startsWith(bos);
    const before = (wantsBos && turns && chat!.opening.startsWith(bos) ? bos : "") + keepEnds(context, characters);
    const kept = before + reply.slice(0, characters);
    return {
      text: kept + closing,
      addSpecialTokens: wantsBos && !turns && tokenizerAddsBos,
      wasShortened: context.length > characters || reply.length > characters,
      reply: turns && (reply.startsWith(chat!.lead) ? reply.slice(chat!.lead.length) : reply),
      findResponse: () => [codePoints(before), codePoints(kept)],
      findAnswer: () => codePoints(before + thoughtOf(kept.slice(before.length))),
      findQuestion: () => (turns ? codePoints(before.slice(0, chat!.questionIn(before))) : 0),
    };
  };
}

interface ChatReader {
  /** How a rendered conversation starts. */
  opening: string;
  /** What the template puts before a reply, such as an empty thought. */
  lead: string;
  /** Undefined unless the text has an assistant's turn in the model's template. */
  split(text: string, isSampled: boolean): Parts | undefined;
  questionIn(context: string): number;
}

function chatReader(tokenizer: Tokenizer, settings: RenderingSettings): ChatReader {
  const { opening, lead, closing, endOfTurn } = tokenizer.replyFrame();
  const render = (...contents: string[]): string[] => {
    const turns = contents.map((content, turn) => ({ role: turn % 2 ? "assistant" : "user", content }) as const);
    return tokenizer.renderChat(turns, { addGenerationPrompt: false, keepMarkers: true }).split(PLACEHOLDER);
  };
  const trained = endChat(tokenizer, settings, closing);
  const [start = ""] = render(PLACEHOLDER);
  const [, userOpening = ""] = render("Hi", PLACEHOLDER, PLACEHOLDER);
  // Ours too may be asked with OpenRLHF's ending, by `audit` or `train policy`.
  const sampledEndings = [endChat(tokenizer, { ...settings, ending: "eos" }, closing), endOfTurn];
  return {
    opening: start,
    lead,
    questionIn(context) {
      const at = context.lastIndexOf(userOpening, context.length - opening.length - 1);
      return at >= 0 ? at + userOpening.length : context.startsWith(start) ? start.length : 0;
    },
    split(text, isSampled) {
      const at = opening === "" ? -1 : text.lastIndexOf(opening);
      if (at < 0) return undefined;
      const [context, rest] = [text.slice(0, at + opening.length), text.slice(at + opening.length)];
      // A turn that the template has closed stands as it is, unless a sampled one would look the same.
      if (rest.endsWith(closing) && !(isSampled && closing === endOfTurn))
        return [context, withoutSuffix(rest, closing), trained];

      const sampled = withoutSuffix(rest, sampledEndings.find((ending) => rest.endsWith(ending)) ?? "");
      const own = sampled.startsWith(lead) ? sampled.slice(lead.length) : sampled;
      // The template may trim the reply or put a thought before it, as it does for `score`.
      const turn = render(PLACEHOLDER, settings.keepMarkers ? own : cleaned(tokenizer, own))
        .slice(1)
        .join(PLACEHOLDER);
      return [context, withoutSuffix(turn.slice(opening.length), closing), trained];
    },
  };
}

const cleaned = ({ eosToken }: Tokenizer, text: string): string => cleanResponse(text, eosToken).response as string;

const withoutSuffix = (text: string, suffix: string): string =>
  text.endsWith(suffix) ? text.slice(0, text.length - suffix.length) : text;
