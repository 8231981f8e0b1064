import { PANEL } from "../kernel.js";

// As in `native/q8.h`.
const REMAINDER = -1;
const EMPTY = -2;

/**
 * The slots of an 8-bit product's input. A fine row gets a second, for what rounding leaves of it, so it counts with
 * about 16 bits.
 */
export function planSlots(rows: number, fineRows: Iterable<number>): Int32Array {
  const [slots, fine] = [new Array<number>(), new Set(fineRows)];
  for (let row = 0; row < rows; row++) {
    if (fine.has(row) && slots.length % PANEL === PANEL - 1) slots.push(EMPTY);
    slots.push(row);
    if (fine.has(row)) slots.push(REMAINDER);
  }
  return Int32Array.from(slots);
}
