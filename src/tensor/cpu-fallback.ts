import { roundUp } from "../base/numbers.js";
import type { Device } from "./device.js";
import { Contexts } from "./ggml-contexts.js";
import { copyHeader, sourcesOf } from "./ggml-header.js";
import { ggml, type Pointer } from "./ggml.js";
import { TYPES } from "./tensor.js";

/**
 * Runs one node of a GPU's graph on copies of its operands, and copies back what it wrote: its result, or for an op
 * that works in place, the operands in `changed`. A view travels with its gaps, so strides hold and the gaps survive.
 */
export async function runOnCpu(cpu: Device, node: Pointer, changed: readonly Pointer[]): Promise<void> {
  const operands = new Set(sourcesOf(node).filter((source) => source !== 0n));
  const written = changed.length > 0 ? changed : [node];

  const offsets = new Map<Pointer, number>();
  let bytes = 0;
  for (const tensor of new Set([...operands, ...written])) {
    offsets.set(tensor, bytes);
    bytes += roundUp(ggml().nbytes(tensor), cpu.alignment);
  }
  offsets.set(node, offsets.get(written[0]!)!);
  const buffer = cpu.scratch([bytes])[0]!;
  const address = (tensor: Pointer): Pointer => ggml().backend_buffer_get_base(buffer) + BigInt(offsets.get(tensor)!);

  const contexts = new Contexts();
  const twinOf = (tensor: Pointer): Pointer => {
    const twin = ggml().new_tensor_4d(contexts.next(), TYPES.f32.id, 1, 1, 1, 1);
    copyHeader(tensor, twin);
    ggml().backend_tensor_alloc(buffer, twin, address(tensor));
    return twin;
  };
  try {
    for (const operand of operands) ggml().backend_tensor_get(operand, address(operand), 0, ggml().nbytes(operand));
    const [twin, graph] = [twinOf(node), contexts.newGraph(1)];
    sourcesOf(twin).set(sourcesOf(node).map((source) => source && twinOf(source)));
    ggml().graph_add_node(graph, twin);
    await cpu.compute(graph);
    for (const tensor of written) ggml().backend_tensor_set(tensor, address(tensor), 0, ggml().nbytes(tensor));
  } finally {
    contexts.free();
  }
}
