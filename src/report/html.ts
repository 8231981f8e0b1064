/** Markup that is safe to put in a page. Only `html` makes it. */
class Markup {
  constructor(readonly source: string) {}
}
export type Html = Markup;

/** `false`, null and undefined give nothing, so that `${condition && html`…`}` works. */
export type Content = Html | string | number | false | null | undefined | readonly Content[];

/** A template whose values stay text, in elements and in quoted attributes, unless `html` made them. */
export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  // The indentation of the source would be a third of a page.
  return new Markup(parts.map((part, index) => part.replace(/\n\s*/g, "\n") + render(values[index])).join(""));
}

function render(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (content === false || content === null || content === undefined) return "";
  if (typeof content === "object") return content.map(render).join("");
  return String(content)
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
    .replace(/[^\P{Cc}\n\r\t]/gu, "\uFFFD");
}
