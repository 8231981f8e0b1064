import { InputError } from "../base/errors.js";
import { Random } from "../base/random.js";
import type { TrainItem } from "./items.js";
import type { Item } from "./types.js";

/**
 * Sets a share of the images aside, with all their questions. Without images, it is a share of the distinct texts.
 * Each group draws its own lot, so the split does not depend on the order of the file.
 */
export function holdOut(items: readonly Item[], share: number, seed: number): { train: TrainItem[]; val: Item[] } {
  const groups = items.map(({ imageId, question }) =>
    imageId === null ? `text ${question.trim().toLowerCase()}` : `image ${imageId}`,
  );
  const lots = [...new Set(groups)].map((group) => ({ group, lot: new Random(seed, "hold-out", group).uniform() }));
  const count = Math.round(share * lots.length);
  if (count === 0 || count === lots.length) {
    const cause = `--hold-out ${share} of ${lots.length} images or texts leaves one part empty.`;
    throw new InputError(cause, "Choose another share, or add items.");
  }
  lots.sort((a, b) => a.lot - b.lot || (a.group < b.group ? -1 : 1));
  const held = new Set(lots.slice(0, count).map(({ group }) => group));
  const isHeld = (_: Item, index: number): boolean => held.has(groups[index]!);
  return {
    train: items.map((item, i) => (isHeld(item, i) ? { ...item, answers: [], shownAnswer: "", heldOut: true } : item)),
    val: items.filter(isHeld),
  };
}
