import koffi from "koffi";
import type { Pointer } from "./ggml.js";

// Places in `struct ggml_tensor`, in words of 8 bytes.
const TYPE = 0;
/** Sizes, strides, the op, its parameters and the flags. */
const LAYOUT = 2;
const SOURCES = 19;
const SOURCES_END = 29;
const DATA = 31;

const words = (tensor: Pointer): BigUint64Array => new BigUint64Array(koffi.view(tensor, 8 * (DATA + 1)));

/** A node's operands, to read or to set. An empty place holds 0. */
export const sourcesOf = (node: Pointer): BigUint64Array => words(node).subarray(SOURCES, SOURCES_END);

/** Where an allocated tensor's first value is. */
export const addressOf = (tensor: Pointer): Pointer => words(tensor)[DATA]!;

/** Copies all that describes a tensor, apart from its operands and its memory. */
export function copyHeader(from: Pointer, to: Pointer): void {
  const [source, target] = [words(from), words(to)];
  target[TYPE] = source[TYPE]!;
  target.set(source.subarray(LAYOUT, SOURCES), LAYOUT);
}
