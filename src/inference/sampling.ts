import { RunError } from "../base/errors.js";
import type { Random } from "../base/random.js";

export interface SamplingRule {
  /** 0 is greedy. */
  temperature: number;
  topP: number;
  /** 0 keeps every token. */
  topK: number;
}

// A token's gap is (top logit - its own) / temperature, and its weight e^-gap. Tokens fall into bands of gap.
const BANDS_PER_UNIT = 64;
/** Past these a weight is under e^-40, and a whole vocabulary of such is lost in rounding. */
const BANDS = 40 * BANDS_PER_UNIT;
const BAND_WEIGHTS = Float64Array.from({ length: BANDS }, (_, band) => Math.exp(-band / BANDS_PER_UNIT));

/** `depth` is the gap in bands. Within a band five terms of the series are right to 1e-11, and faster than Math.exp. */
function weightAt(depth: number): number {
  if (!(depth < BANDS)) return 0;
  const band = depth | 0;
  const x = (band - depth) * (1 / BANDS_PER_UNIT);
  return BAND_WEIGHTS[band]! * (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24)))));
}

/** As in transformers: temperature, then top-k, then top-p on what is left. Ties go to the lower id. */
export function sampleToken(logits: Float32Array, { temperature, topP, topK }: SamplingRule, random: Random): number {
  const best = likeliest(logits);
  if (temperature === 0) return best;
  const ranking = new Ranking(logits, best, Math.min(BANDS_PER_UNIT / temperature, Number.MAX_VALUE));
  if (topP === 1 && (topK === 0 || topK >= logits.length)) return ranking.inOrderOfId(random.uniform() * ranking.total);

  const allowed = topK > 0 ? ranking.until((_, count) => count >= topK) : { mass: ranking.total, count: Infinity };
  const kept = ranking.until((mass, count) => mass >= topP * allowed.mass || count >= allowed.count);
  const drawn = random.uniform() * kept.mass;
  return ranking.until((mass, count) => mass > drawn || count >= kept.count).id;
}

/** Under the model's own distribution, whatever the sampling rule. */
export function tokenLogProbability(logits: Float32Array, id: number): number {
  const top = logits[likeliest(logits)]!;
  let total = 0;
  for (let i = 0; i < logits.length; i++) total += weightAt((top - logits[i]!) * BANDS_PER_UNIT);
  return logits[id]! - top - Math.log(total);
}

function likeliest(logits: Float32Array): number {
  let best = 0;
  for (let id = 0, top = -Infinity; id < logits.length; id++) {
    if (logits[id]! <= top) continue;
    top = logits[(best = id)]!;
    if (Number.isNaN(top)) break;
  }
  if (Number.isFinite(logits[best])) return best;
  throw logitsNotFinite();
}

export const logitsNotFinite = (): RunError =>
  new RunError(
    "The model's logits are not finite. Its weights are damaged, or training has diverged.\n" +
      "  If neither is so, its activations may be too large for the KV cache's f16: use --precision f32.",
  );

/** The tokens from the likeliest down. Only a band in which a walk ends is ever sorted. */
class Ranking {
  readonly total: number;
  private readonly masses = new Float64Array(BANDS);
  private readonly counts = new Int32Array(BANDS);

  constructor(
    private readonly logits: Float32Array,
    private readonly best: number,
    private readonly bandsPerLogit: number,
  ) {
    const [{ masses, counts }, top] = [this, logits[best]!];
    for (let id = 0; id < logits.length; id++) {
      const depth = (top - logits[id]!) * bandsPerLogit;
      if (!(depth < BANDS)) continue;
      masses[depth | 0]! += weightAt(depth);
      counts[depth | 0]!++;
    }
    this.total = masses.reduce((a, b) => a + b);
  }

  /** The first token at which `enough` holds for the tokens so far, with their weight and their number. */
  until(enough: (mass: number, count: number) => boolean): { id: number; mass: number; count: number } {
    let [id, mass, count] = [this.best, 0, 0];
    for (let band = 0; band < BANDS; band++) {
      if (this.counts[band] === 0) continue;
      if (enough(mass + this.masses[band]!, count + this.counts[band]!)) {
        for (id of this.members(band)) if (enough((mass += this.weight(id)), ++count)) break;
        break;
      }
      mass += this.masses[band]!;
      count += this.counts[band]!;
    }
    return { id, mass, count };
  }

  inOrderOfId(mass: number): number {
    for (let id = 0, left = mass; id < this.logits.length; id++) if ((left -= this.weight(id)) < 0) return id;
    return this.best;
  }

  private weight(id: number): number {
    return weightAt((this.logits[this.best]! - this.logits[id]!) * this.bandsPerLogit);
  }

  private members(band: number): number[] {
    const { logits, bandsPerLogit } = this;
    const [ids, top]: [number[], number] = [[], logits[this.best]!];
    for (let id = 0; id < logits.length; id++)
      if (Math.floor((top - logits[id]!) * bandsPerLogit) === band) ids.push(id);
    return ids.sort((a, b) => logits[b]! - logits[a]! || a - b);
  }
}
