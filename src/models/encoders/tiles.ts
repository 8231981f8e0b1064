import { range, roundUp } from "../../base/numbers.js";
import { crop, resize, type Size } from "../../formats/image-resize.js";
import type { Image } from "../../formats/image.js";
import type { Config } from "../config.js";
import { CENTRED, type PixelRule, readPixelRule } from "./pixels.js";

/** Where a tile's vectors go. */
export const IMAGE_TOKEN = "<image>";
const BORDER = "<fake_token_around_image>";
const WHOLE = `${BORDER}<global-img>${IMAGE_TOKEN}${BORDER}`;
/** transformers' limit, whatever the config says. */
const MAX_EDGE = 4096;

/** How SmolVLM's processor cuts an image up. */
export interface TileRule extends PixelRule {
  longestEdge: number;
  tileEdge: number;
  split: boolean;
}

export function readTileRule(config: Config, tileEdge: number, split?: boolean): TileRule {
  const tile = config.section("max_image_size");
  if (tile.count("longest_edge", 364) !== tileEdge)
    throw tile.fault("longest_edge", `is not the ${tileEdge} pixels that the model takes`);
  return {
    ...readPixelRule(config, { filter: "lanczos", ...CENTRED }),
    longestEdge: config.section("size").count("longest_edge", 4 * 364, MAX_EDGE),
    tileEdge,
    split: split ?? config.flag("do_image_splitting", true),
  };
}

/** Sets the longer edge, and rounds the other up to a multiple of `step`. The arithmetic is transformers', to the bit. */
function fitted({ width, height }: Size, longer: number, step: number): Size {
  const aspect = width / height;
  const rounded = (edge: number): number => Math.max(1, roundUp(Math.trunc(edge), step));
  return width >= height
    ? { width: longer, height: rounded(longer / aspect) }
    : { width: rounded(longer * aspect), height: longer };
}

/** The tiles row by row and then the whole image, with the prompt's text for them: one image token for each. */
export function tileImage(original: Image, rule: TileRule): { tiles: Image[]; text: string } {
  const { filter, tileEdge } = rule;
  const tile = { width: tileEdge, height: tileEdge };
  // The first step often enlarges an image that the last one shrinks. It blurs a little, and the model is used to that.
  const scaled = resize(original, fitted(original, rule.longestEdge, 2), filter);
  const grid = fitted(scaled, roundUp(rule.longestEdge, tileEdge), tileEdge);
  const [rows, columns] = [Math.ceil(grid.height / tileEdge), Math.ceil(grid.width / tileEdge)];
  if (!rule.split || rows * columns === 1) return { tiles: [resize(scaled, tile, filter)], text: WHOLE };

  const image = resize(scaled, { width: columns * tileEdge, height: rows * tileEdge }, filter);
  const parts = range(rows).flatMap((row) =>
    range(columns).map((column) => crop(image, { ...tile, left: column * tileEdge, top: row * tileEdge })),
  );
  const lines = range(rows, 1).map((row) =>
    range(columns, 1)
      .map((column) => `${BORDER}<row_${row}_col_${column}>${IMAGE_TOKEN}`)
      .join(""),
  );
  return { tiles: [...parts, resize(image, tile, filter)], text: `${lines.join("\n")}\n\n${WHOLE}` };
}
