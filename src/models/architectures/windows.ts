// Layers that attend within a sliding window.
import { range } from "../../base/numbers.js";
import type { Steps } from "../../base/steps.js";
import { attention, type AttentionBlock, prepareBlock } from "../../tensor/attention/attention.js";
import type { Graph } from "../../tensor/graph.js";
import type { Config } from "../config.js";
import type { Architecture, Attend } from "./architecture.js";

export const [GLOBAL, LOCAL] = ["full_attention", "sliding_attention"] as const;
export type LayerType = typeof GLOBAL | typeof LOCAL;

/** `slides` is the family's rule for a config that has no `layer_types`. */
export function readLayerTypes(config: Config, layers: number, slides: (layer: number) => boolean): LayerType[] {
  const types = config.values.layer_types ?? range(layers).map((layer) => (slides(layer) ? LOCAL : GLOBAL));
  if (!Array.isArray(types) || types.length !== layers || types.some((type) => type !== GLOBAL && type !== LOCAL))
    throw config.fault("layer_types", "is not valid", `It must give ${GLOBAL} or ${LOCAL} for each layer.`);
  return types as LayerType[];
}

/** Each layer's window, in a pass whose longest branch has `depth` tokens. One that holds them all is no window. */
export const windowsAt = ({ windows }: Architecture, depth: number): number[] =>
  windows.map((window) => (window < depth - 1 ? window : Infinity));

/** Attention for every layer of one graph. `plan` cuts the queries into blocks, once for each size of window. */
export function* planLayers(
  g: Graph,
  architecture: Architecture,
  depth: number,
  plan: (window: number) => Iterable<AttentionBlock>,
): Steps<Attend> {
  const { heads, kvHeads, headSize, scoreCap } = architecture;
  const windows = windowsAt(architecture, depth);
  const plans = new Map(windows.map((window): [number, AttentionBlock[]] => [window, []]));
  for (const [window, blocks] of plans) {
    for (const block of plan(window)) {
      prepareBlock(g, block, headSize, heads / kvHeads, scoreCap);
      blocks.push(block);
      yield;
    }
  }
  return (layer, q, k, v) => attention(g, plans.get(windows[layer]!)!, q, k, v, scoreCap);
}
