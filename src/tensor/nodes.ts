import { eachInSteps, type Steps } from "../base/steps.js";
import { runOnCpu } from "./cpu-fallback.js";
import type { Device } from "./device.js";
import { Contexts } from "./ggml-contexts.js";
import { ggml, type Operation, type Pointer } from "./ggml.js";
import { type Lifetime, planMemory } from "./memory-plan.js";
import { check, Tensor, toShape, TYPES, type Shape, type TensorType } from "./tensor.js";
import { vulkanWouldAbort } from "./vulkan.js";

type Argument = Tensor | number | bigint | ArrayBufferView | null;

/** The ops that compute nothing: their result is a view of their first argument. */
const VIEWS = new Set<Operation>(["reshape_4d", "view_4d", "permute"]);

/** The ops that work in place, and the arguments that they change. Their result is a view of the first of those. */
const CHANGES: Partial<Record<Operation, [number, ...number[]]>> = {
  set_rows: [0],
  add_inplace: [0],
  fill_inplace: [0],
  opt_step_adamw: [0, 2, 3],
  cpy: [1],
};

/** A node that computes something on a GPU. */
interface Step {
  op: Operation;
  result: Tensor;
  changed: Pointer[];
}

/** The nodes of one ggml graph and the memory that they need. They run in the order in which they were added. */
export class Nodes {
  freed = false;
  private readonly contexts = new Contexts();
  private readonly order: Pointer[] = [];
  private readonly views: Pointer[] = [];
  private readonly owners: (Lifetime & { tensor: Tensor; data?: ArrayBufferView })[] = [];
  /** A view has the lifetime of the tensor that it looks at. Stored tensors have none. */
  private readonly lifetimes = new Map<Tensor, Lifetime | undefined>();
  /** By place in `order`. Empty on the CPU, which runs every op. */
  private readonly steps = new Map<number, Step>();
  private readonly uploads: { tensor: Tensor; data: ArrayBufferView }[] = [];
  private lastRun?: { first: number; end: number; graph: Pointer };
  private argumentCount = 0;

  constructor(readonly device: Device) {}

  get count(): number {
    return this.order.length;
  }

  /** Without `data`, the caller writes it once the graph is allocated. */
  input(type: TensorType, sizes: readonly number[], data?: ArrayBufferView): Tensor {
    const shape = toShape(sizes);
    const tensor = new Tensor(this, ggml().new_tensor_4d(this.contexts.next(), TYPES[type].id, ...shape), type, shape);
    check(!data || data.byteLength === tensor.bytes, "input data", tensor);
    this.own(tensor, -1, data);
    if (data) this.uploads.push({ tensor, data });
    return tensor;
  }

  /** Keeps a tensor's memory from being reused, so that it can be read afterwards. */
  keep(tensor: Tensor): Tensor {
    this.use(tensor, Infinity);
    return tensor;
  }

  /** Plans the memory of all nodes together, so that they can run in several parts, and uploads the inputs. */
  *allocate(): Steps<void> {
    const { device, owners } = this;
    const { places, bufferBytes } = planMemory(owners, device.maxBufferBytes);
    const buffers = device.scratch(bufferBytes);
    const bases = buffers.map((buffer) => ggml().backend_buffer_get_base(buffer));
    yield* eachInSteps(owners, ({ tensor, data }, i) => {
      const { buffer, offset } = places[i]!;
      ggml().backend_tensor_alloc(buffers[buffer]!, tensor.pointer, bases[buffer]! + BigInt(offset));
      if (data) tensor.write(data);
    });
    yield* eachInSteps(this.views, (view) => ggml().backend_view_init(view));
    // Back ends skip a node that has never been expanded into a graph.
    const whole = this.contexts.newGraph(this.count + this.argumentCount + 1);
    yield* eachInSteps(this.order, (node) => ggml().build_forward_expand(whole, node));
  }

  /** For another run: the last has written over them. */
  uploadInputs(): void {
    for (const { tensor, data } of this.uploads) tensor.write(data);
  }

  /** A node that a GPU cannot run goes to the CPU, between the runs of nodes before and after it. */
  async compute(first = 0, end = this.count): Promise<void> {
    const { device } = this;
    if (device.isCpu) return this.computeRun(first, end);
    let start: number | undefined;
    for (const [place, { op, result, changed }] of this.steps) {
      if (place < first || place >= end) continue;
      if (device.supports(result.pointer) && !(device.kind === "vulkan" && vulkanWouldAbort(op, result, device))) {
        start ??= place;
        continue;
      }
      await this.computeRun(start ?? place, place);
      start = undefined;
      await runOnCpu(device.cpuFor(result.pointer), result.pointer, changed);
    }
    await this.computeRun(start ?? end, end);
  }

  free(): void {
    this.freed = true;
    this.contexts.free();
  }

  /** `hidden` lists the tensors that the op reads but that are not among its arguments. */
  protected node(
    op: Operation,
    sizes: readonly number[],
    args: Argument[],
    {
      type = "f32",
      strides,
      hidden = [],
    }: { type?: TensorType; strides?: Shape; hidden?: (Tensor | undefined)[] } = {},
  ): Tensor {
    check(!this.freed, "use of a finished graph");
    const shape = toShape(sizes);
    for (const source of hidden) if (source) this.use(source, this.count);
    const native: Exclude<Argument, Tensor>[] = [this.contexts.next()];
    for (const arg of args) {
      if (arg instanceof Tensor) this.use(arg, this.count);
      native.push(arg instanceof Tensor ? arg.pointer : arg);
    }
    const pointer = (ggml()[op] as (...values: unknown[]) => Pointer)(...native);
    const tensor = new Tensor(this, pointer, type, shape, strides);
    const viewed = VIEWS.has(op) ? 0 : CHANGES[op]?.[0];
    if (viewed === undefined) this.own(tensor, this.count);
    else {
      this.views.push(pointer);
      this.lifetimes.set(tensor, this.lifetimes.get(args[viewed] as Tensor));
    }
    if (!this.device.isCpu && !VIEWS.has(op)) {
      const changed = (CHANGES[op] ?? []).map((index) => native[index + 1] as Pointer);
      this.steps.set(this.count, { op, result: tensor, changed });
    }
    this.order.push(pointer);
    return tensor;
  }

  private async computeRun(first: number, end: number): Promise<void> {
    if (first === end) return;
    if (this.lastRun?.first !== first || this.lastRun.end !== end) {
      // This graph has no use counts, so no back end fuses away a result that a later run reads.
      const graph = this.contexts.newGraph(end - first);
      for (const node of this.order.slice(first, end)) ggml().graph_add_node(graph, node);
      this.lastRun = { first, end, graph };
    }
    await this.device.compute(this.lastRun.graph);
  }

  private own(tensor: Tensor, first: number, data?: ArrayBufferView): void {
    // An input lives at least until the first node, so that no other input is uploaded over it.
    const owner = { tensor, data, bytes: this.device.allocationBytes(tensor), first, last: Math.max(first, 0) };
    this.owners.push(owner);
    this.lifetimes.set(tensor, owner);
  }

  private use(tensor: Tensor, node: number): void {
    this.argumentCount++;
    const lifetime = this.lifetimes.get(tensor);
    if (lifetime) lifetime.last = Math.max(lifetime.last, node);
  }
}
