import { Template } from "@huggingface/jinja";
import { errorMessage, InputError } from "../base/errors.js";
import type { Message } from "../base/text.js";
import { renderWithinLimits } from "./jinja-limits.js";
import { redirectStrips, STRIP_FUNCTIONS } from "./jinja-strip.js";

export interface ChatOptions {
  addGenerationPrompt: boolean;
  /** The template's `enable_thinking`. Left out, the template's own default holds. */
  think?: boolean;
}

/** A vision-language model's template takes a message as a list of parts. */
export interface MixedMessage {
  role: Message["role"];
  content: string | readonly ({ type: "text"; text: string } | { type: "image" })[];
}

/** 26 July 2024, the date that Llama 3's templates print when they have no clock. */
const FIXED_DATE = {
  ...{ Y: "2024", y: "24", m: "07", B: "July", b: "Jul", d: "26", "-d": "26", A: "Friday", a: "Fri" },
  ...{ H: "00", M: "00", S: "00" },
};

// A macro rather than a variable, so that a saved template prints the same date in transformers too.
const STOPPED_CLOCK = `{% macro strftime_now(format) %}{{ format${Object.entries(FIXED_DATE)
  .map(([code, value]) => ` | replace("%${code}", "${value}")`)
  .join("")} }}{% endmacro %}\n`;

function inParts({ role, content }: MixedMessage): MixedMessage {
  return { role, content: typeof content === "string" ? [{ type: "text", text: content }] : content };
}

/** A model's Jinja chat template, rendered as transformers does, except that "today" is always the same day. */
export class ChatTemplate {
  readonly source: string;
  private parsed?: Template;

  constructor(
    published: string,
    private readonly file: string,
    private readonly specialTokens: Record<string, string>,
    private readonly wantsParts = false,
  ) {
    const needsClock = published.includes("strftime_now") && !published.includes("macro strftime_now");
    this.source = (needsClock ? STOPPED_CLOCK : "") + published.replace(/\r\n?/g, "\n");
  }

  render(messages: readonly MixedMessage[], { addGenerationPrompt, think }: ChatOptions): string {
    // Parsed on first use, so that a template we cannot read does not block plain encoding.
    this.parsed ??= this.parse();
    try {
      return renderWithinLimits(this.parsed, {
        ...STRIP_FUNCTIONS,
        ...this.specialTokens,
        messages: this.wantsParts ? messages.map(inParts) : messages,
        tools: null,
        documents: null,
        add_generation_prompt: addGenerationPrompt,
        ...(think !== undefined && { enable_thinking: think }),
      });
    } catch (error) {
      const roles = messages.map(({ role }) => role).join(", ");
      throw new InputError(
        `the model's chat template refused a conversation with the roles [${roles}]: ${errorMessage(error)}`,
        `Change the conversation to a form that the template in ${this.file} accepts.`,
      );
    }
  }

  private parse(): Template {
    try {
      const template = new Template(this.source);
      redirectStrips(template.parsed);
      return template;
    } catch (error) {
      const remedy = "Put a corrected template in chat_template.jinja, in the model's folder.";
      throw new InputError(`cannot parse the chat template (${errorMessage(error)})`, remedy, { file: this.file });
    }
  }
}
