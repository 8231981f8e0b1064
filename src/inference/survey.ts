// The passes over a whole vocabulary that sampling needs. `native/logits.c` makes them ten times as fast.
import { RunError } from "../base/errors.js";
import type { TunedKernel } from "../tensor/kernel.js";

// A token's gap is (top logit - its own) / temperature, and its weight e^-gap. Tokens fall into bands of gap.
const BANDS_PER_UNIT = 64;
/** Past these a weight is under e^-40, and a whole vocabulary of such is lost in rounding. */
export const BANDS = 40 * BANDS_PER_UNIT;
/** The ids whose weights are summed together. */
export const PAGE = 256;
const BAND_WEIGHTS = Float64Array.from({ length: BANDS }, (_, band) => Math.exp(-band / BANDS_PER_UNIT));
/** In f32 a scale beyond these would become 0 or infinite, and some gap NaN. */
const [LEAST_SCALE, LARGEST_SCALE] = [1e-37, 1e38];

const logitsNotFinite = (): RunError =>
  new RunError(
    "The model's logits are not finite. Its weights are damaged, or training has diverged.\n" +
      "  If neither is so, its activations may be too large for the KV cache's f16: use --precision f32.",
  );

export function topLogit(logits: Float32Array, kernel?: TunedKernel): number {
  let top = kernel ? kernel.native.largest(logits, logits.length) : -Infinity;
  if (!kernel)
    for (let id = 0; id < logits.length && !Number.isNaN(top); id++) if (!(logits[id]! <= top)) top = logits[id]!;
  if (Number.isFinite(top)) return top;
  throw logitsNotFinite();
}

/** The weights of a vocabulary at one temperature, summed by page, and if `withBands` by band. */
export class Survey {
  readonly top: number;
  readonly total: number;
  readonly pages: Float64Array;
  /** Each token's band, or `BANDS` if it is past them all. */
  private readonly bands: Uint16Array;
  /** For each band, its weight and then its number of tokens. */
  private readonly tallies: Float64Array;
  private readonly scale: number;

  constructor(
    readonly logits: Float32Array,
    temperature: number,
    withBands: boolean,
    private readonly kernel?: TunedKernel,
  ) {
    this.top = topLogit(logits, kernel);
    this.scale = Math.min(Math.max(1 / temperature, LEAST_SCALE), LARGEST_SCALE);
    this.pages = new Float64Array(Math.ceil(logits.length / PAGE));
    this.bands = new Uint16Array(withBands ? logits.length : 0);
    this.tallies = new Float64Array(withBands ? 2 * (BANDS + 1) : 0);
    const { top, scale, pages, bands, tallies } = this;
    if (kernel) kernel.native.survey(logits, logits.length, top, scale, pages, withBands ? bands : null, tallies);
    else this.sum(withBands);
    this.total = pages.reduce((a, b) => a + b);
  }

  weight(id: number): number {
    return weightAt((this.top - this.logits[id]!) * this.scale * BANDS_PER_UNIT);
  }

  massOf(band: number): number {
    return this.tallies[2 * band]!;
  }

  countOf(band: number): number {
    return this.tallies[2 * band + 1]!;
  }

  /** The ids of a band's tokens, in order. */
  members(band: number): Int32Array {
    const { bands, kernel } = this;
    const ids = new Int32Array(this.countOf(band));
    if (kernel) kernel.native.members(bands, bands.length, band, ids);
    else for (let i = 0, id = -1; i < ids.length; i++) ids[i] = id = bands.indexOf(band, id + 1);
    return ids;
  }

  private sum(withBands: boolean): void {
    const { logits, top, pages, bands, tallies } = this;
    const bandsPerLogit = this.scale * BANDS_PER_UNIT;
    for (let id = 0; id < logits.length; id++) {
      const depth = (top - logits[id]!) * bandsPerLogit;
      const weight = weightAt(depth);
      pages[(id / PAGE) | 0]! += weight;
      if (!withBands) continue;
      const band = (bands[id] = depth < BANDS ? depth | 0 : BANDS);
      tallies[2 * band]! += weight;
      tallies[2 * band + 1]!++;
    }
  }
}

/** `depth` is the gap in bands. Within a band five terms of the series are right to 1e-11, and faster than Math.exp. */
function weightAt(depth: number): number {
  if (!(depth < BANDS)) return 0;
  const band = depth | 0;
  const x = (band - depth) * (1 / BANDS_PER_UNIT);
  return BAND_WEIGHTS[band]! * (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24)))));
}
