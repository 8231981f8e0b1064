import { describePlace, type Place } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { describeValue } from "../formats/row.js";
import { normaliseGold } from "./answers.js";

/** Counts gold answers that are neither a number nor a letter. They often mean that the wrong column is being read. */
export class TextGolds {
  private count = 0;
  private first?: string;

  check(gold: string, at: Place): void {
    if (/^(?:-?\d+(?:[./]\d+)?|[a-z])$/.test(normaliseGold(gold))) return;
    this.count++;
    this.first ??= `${describePlace(at)}: the gold answer is ${describeValue(gold)}, not a number or a letter`;
  }

  warn(call: Call): void {
    if (this.first === undefined) return;
    const others = this.count > 1 ? ` (${this.count} rows are like this)` : "";
    warn(call, `${this.first}${others}. The built-in grader accepts only the same text in \\boxed{}.`);
  }
}
