import { ggml, type Pointer } from "./ggml.js";

const TENSORS_PER_CONTEXT = 256;

/** Holds tensor headers, not their data. A full ggml context aborts the process, so this opens more as it goes. */
export class Contexts {
  private readonly all: Pointer[] = [];
  private current: Pointer = 0n;
  private room = 0;

  /** A context with room for one more tensor. */
  next(): Pointer {
    if (this.room === 0) {
      this.current = this.open(TENSORS_PER_CONTEXT * ggml().tensor_overhead());
      this.room = TENSORS_PER_CONTEXT;
    }
    this.room--;
    return this.current;
  }

  newGraph(nodes: number): Pointer {
    return ggml().new_graph_custom(this.open(ggml().graph_overhead_custom(nodes, false)), nodes, false);
  }

  free(): void {
    for (const context of this.all.splice(0)) ggml().free(context);
    this.room = 0;
  }

  private open(bytes: number): Pointer {
    this.all.push(ggml().init({ mem_size: bytes, mem_buffer: null, no_alloc: true }));
    return this.all.at(-1)!;
  }
}
