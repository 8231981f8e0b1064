// In a product's log, most replies get no thumb. Among pairs, a row without feedback is a fault.
import { describePlace } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { counted } from "../base/words.js";
import { firstField } from "../formats/rows/fields.js";
import type { Row } from "../formats/rows/row.js";
import { isJudged, parseJudgement } from "./row-kinds.js";
import { CONVERSATION_FIELDS, RESPONSE_FIELDS } from "./row-text.js";
import type { Judgement } from "./types.js";

/** A response with nothing said about it. */
export const isBareResponse = (row: Row): boolean =>
  firstField(row, [...RESPONSE_FIELDS, ...CONVERSATION_FIELDS]) !== undefined && !isJudged(row);

export class UnratedRows {
  private first?: Row;
  private count = 0;
  private hasRatedRows = false;

  /** Undefined for a row to skip. */
  judgementOf(row: Row): Judgement | undefined {
    if (isBareResponse(row)) {
      this.first ??= row;
      this.count++;
      return undefined;
    }
    const judgement = parseJudgement(row);
    this.hasRatedRows ||= judgement.kind === "rated" || judgement.kind === "scored";
    return judgement;
  }

  /** Call after the last row. */
  check(call: Call): void {
    if (!this.first) return;
    // This refuses the row, and lists the shapes that it could have.
    if (!this.hasRatedRows) parseJudgement(this.first);
    warn(call, `Skipped ${counted(this.count, "row")} without feedback. The first is ${describePlace(this.first.at)}.`);
  }
}
