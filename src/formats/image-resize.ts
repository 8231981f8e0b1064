// Models were trained on images that Pillow resized, and libvips rounds and filters differently. This is Pillow's
// method in its fixed-point arithmetic, so the bytes are the same.
import { range, sum } from "../base/numbers.js";
import type { Image } from "./image.js";

export interface Size {
  width: number;
  height: number;
}

export interface Region extends Size {
  left: number;
  top: number;
}

const sinc = (x: number): number => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));

/** `weight` takes a distance below `reach`. */
const FILTERS = {
  bilinear: { reach: 1, weight: (x: number) => 1 - x },
  bicubic: {
    reach: 2,
    weight: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4)),
  },
  lanczos: { reach: 3, weight: (x: number) => sinc(x) * sinc(x / 3) },
};
export type Filter = keyof typeof FILTERS;

const FRACTION_BITS = 22;
const HALF = 1 << (FRACTION_BITS - 1);

/** One output is a weighted sum of the inputs from `first` on. */
interface Taps {
  first: number;
  weights: Int32Array;
}

function tapsOf(output: number, inputs: number, outputs: number, filter: Filter): Taps {
  if (inputs === outputs) return { first: output, weights: Int32Array.of(1 << FRACTION_BITS) };
  const { reach, weight } = FILTERS[filter];
  const scale = inputs / outputs;
  // Scaling down widens the filter, so that every input counts.
  const stretch = Math.max(scale, 1);
  const centre = (output + 0.5) * scale;
  const first = Math.max(0, Math.trunc(centre - reach * stretch + 0.5));
  const end = Math.min(inputs, Math.trunc(centre + reach * stretch + 0.5));
  const raw = range(end - first, first)
    .map((input) => Math.abs((input - centre + 0.5) * (1 / stretch)))
    .map((distance) => (distance < reach ? weight(distance) : 0));
  const total = sum(raw);
  const fixed = (share: number): number => Math.trunc(share * 2 ** FRACTION_BITS + (share < 0 ? -0.5 : 0.5));
  return { first, weights: Int32Array.from(raw, (value) => fixed(value / total)) };
}

/** Resamples each row and writes it as a column, so that two calls do both axes. */
function resampleAndFlip({ width, height, pixels }: Image, taps: readonly Taps[]): Image {
  const result = new Uint8ClampedArray(3 * taps.length * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < taps.length; x++) {
      const { first, weights } = taps[x]!;
      let [red, green, blue] = [HALF, HALF, HALF];
      for (let k = 0, from = 3 * (y * width + first); k < weights.length; k++, from += 3) {
        red += pixels[from]! * weights[k]!;
        green += pixels[from + 1]! * weights[k]!;
        blue += pixels[from + 2]! * weights[k]!;
      }
      const to = 3 * (x * height + y);
      result[to] = red >> FRACTION_BITS;
      result[to + 1] = green >> FRACTION_BITS;
      result[to + 2] = blue >> FRACTION_BITS;
    }
  }
  return { width: height, height: taps.length, pixels: new Uint8Array(result.buffer) };
}

/** With `keep`, only that region of the resized image is computed. */
export function resize(image: Image, size: Size, filter: Filter, keep: Region = { ...size, left: 0, top: 0 }): Image {
  const across = range(keep.width, keep.left).map((x) => tapsOf(x, image.width, size.width, filter));
  const down = range(keep.height, keep.top).map((y) => tapsOf(y, image.height, size.height, filter));
  return resampleAndFlip(resampleAndFlip(image, across), down);
}

export function crop(image: Image, { left, top, width, height }: Region): Image {
  const pixels = new Uint8Array(3 * width * height);
  for (const y of range(height)) {
    const from = 3 * ((top + y) * image.width + left);
    pixels.set(image.pixels.subarray(from, from + 3 * width), 3 * y * width);
  }
  return { width, height, pixels };
}
