import type { Config } from "../config.js";

export interface RopeSettings {
  theta: number;
  /** What each frequency is divided by. */
  divisors?: Float32Array;
}

/** transformers 5 writes `rope_parameters`; earlier versions wrote `rope_theta` and `rope_scaling`. */
export function readRope(config: Config, headSize: number): RopeSettings {
  config.only("partial_rotary_factor", 1);
  const rope = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  return readRopeSection(rope, config.positive("rope_theta", 10_000), headSize);
}

export function readRopeSection(rope: Config, defaultTheta: number, headSize: number): RopeSettings {
  const theta = rope.positive("rope_theta", defaultTheta);
  const typeKey = rope.has("rope_type") ? "rope_type" : "type";
  rope.only(typeKey, "default", "linear", "llama3");
  rope.only("partial_rotary_factor", 1);
  const type = rope.values[typeKey];
  if (type === "linear") return { theta, divisors: new Float32Array(headSize / 2).fill(rope.positive("factor")) };
  return { theta, divisors: type === "llama3" ? llama3Divisors(rope, theta, headSize) : undefined };
}

/** Slow waves are stretched by `factor`, fast ones are left alone, and those between are blended. */
function llama3Divisors(rope: Config, theta: number, headSize: number): Float32Array {
  const factor = rope.positive("factor");
  const [low, high] = [rope.positive("low_freq_factor"), rope.positive("high_freq_factor")];
  if (high <= low) throw rope.fault("high_freq_factor", "is not above low_freq_factor");
  const context = rope.count("original_max_position_embeddings");
  return Float32Array.from({ length: headSize / 2 }, (_, pair) => {
    const turnsInContext = (context * theta ** ((-2 * pair) / headSize)) / (2 * Math.PI);
    const blend = Math.min(1, Math.max(0, (turnsInContext - low) / (high - low)));
    return 1 / ((1 - blend) / factor + blend);
  });
}
