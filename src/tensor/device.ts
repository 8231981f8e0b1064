import { availableParallelism, freemem, totalmem } from "node:os";
import { InputError, RunError } from "../base/errors.js";
import { roundUp, sum } from "../base/numbers.js";
import { Turns } from "../base/turns.js";
import { type DeviceKind, type Listed, pickDevice } from "./device-list.js";
import { Contexts } from "./ggml-contexts.js";
import { ggml, setThreads, type Pointer } from "./ggml.js";
import { chooseKernel, type KernelChoice } from "./kernel.js";
import { check, type Tensor } from "./tensor.js";

const CACHE_LINE = 64;
/** A smaller buffer may be mostly empty, and a huge page would fill it. */
const HUGE_FROM_BYTES = 2 ** 22;

export interface DeviceOptions {
  /** cpu, cuda[:N], vulkan[:N] or metal. */
  device?: string;
  threads?: number;
  kernel?: KernelChoice;
  /** Hears of each op that a GPU leaves to the CPU, once. */
  onNote?: (message: string) => void;
}

/** Pages that nothing touches cost the CPU no memory, whereas a new buffer must fault all of its own in again. */
const SPARE_SCRATCH_BYTES = 2 ** 29;

/** A back end with the scratch memory that its graphs share. */
export class Device implements AsyncDisposable {
  /** One graph runs at a time, and nothing is freed under it. */
  readonly turns = new Turns();
  /** Goes up whenever memory that a graph may have used is freed. */
  releases = 0;
  /** The scratch memory of the largest graph so far. */
  scratchBytes = 0;
  readonly name: string;
  readonly kind: DeviceKind;
  readonly description: string;
  readonly maxBufferBytes: number;
  /** Of the start of a tensor, in bytes. */
  readonly alignment: number;
  /** The kinds of op that the CPU has run for this device. */
  readonly leftToCpu = new Set<string>();
  private readonly bufferType: Pointer;
  private backend: Pointer;
  private readonly scratchBuffers: { pointer: Pointer; room: number }[] = [];
  private cpu?: Device;
  private closed = false;

  private constructor(
    private readonly listed: Listed,
    readonly threads: number,
    readonly kernel: KernelChoice,
    private readonly onNote?: (message: string) => void,
  ) {
    [this.name, this.kind, this.description] = [listed.name, listed.kind, listed.description];
    this.backend = this.startBackend();
    this.bufferType = ggml().backend_get_default_buffer_type(this.backend);
    this.alignment = ggml().backend_buft_get_alignment(this.bufferType);
    this.maxBufferBytes = Number(ggml().backend_buft_get_max_size(this.bufferType));
  }

  static async open(options: DeviceOptions = {}): Promise<Device> {
    const listed = pickDevice(options.device ?? "cpu");
    const kernel =
      listed.kind === "cpu" ? (options.kernel ?? (await chooseKernel())) : { reason: "the device is a GPU" };
    return new Device(listed, options.threads ?? defaultThreads(), kernel, options.onNote);
  }

  get isCpu(): boolean {
    return this.kind === "cpu";
  }

  /** Bytes that a new job can count on. */
  freeMemory(): number {
    if (!this.isCpu) {
      const [free, total] = [new BigUint64Array(1), new BigUint64Array(1)];
      ggml().backend_dev_memory(this.listed.handle, free, total);
      return Number(free[0]);
    }
    // macOS counts its file cache as used, so its free memory says little.
    const free = process.platform === "darwin" ? totalmem() * 0.75 : freemem();
    return Math.min(free, (process.constrainedMemory() || Infinity) - process.memoryUsage.rss());
  }

  /** A GPU may want room beyond a tensor's own bytes. */
  allocationBytes(tensor: Tensor): number {
    const bytes = this.isCpu
      ? tensor.bytes
      : Number(ggml().backend_buft_get_alloc_size(this.bufferType, tensor.pointer));
    return roundUp(bytes, Math.max(CACHE_LINE, this.alignment));
  }

  /** The caller frees it. */
  newBuffer(bytes: number): Pointer {
    check(!this.closed, "use of a closed device");
    const buffer = ggml().backend_buft_alloc_buffer(this.bufferType, bytes);
    if (!buffer)
      throw new RunError(`${this.name} ran out of memory: it refused ${Math.ceil(bytes / 2 ** 20)} MiB more.`);
    if (bytes > HUGE_FROM_BYTES)
      this.kernel.tuned?.native.use_huge_pages(ggml().backend_buffer_get_base(buffer), bytes);
    return buffer;
  }

  /** Buffers of at least these sizes, for the graph whose turn it is. They are kept for the next one. */
  scratch(sizes: readonly number[]): Pointer[] {
    check(!this.closed, "use of a closed device");
    this.scratchBytes = Math.max(this.scratchBytes, sum(sizes));
    if (sizes.some((bytes, i) => bytes > (this.scratchBuffers[i]?.room ?? 0))) {
      this.releaseScratch();
      for (const bytes of sizes) {
        const room = bytes + (this.isCpu ? Math.min(bytes, SPARE_SCRATCH_BYTES) : 0);
        this.scratchBuffers.push({ pointer: this.newBuffer(room), room });
      }
    }
    return this.scratchBuffers.map(({ pointer }) => pointer);
  }

  /** A back end aborts on a node that it cannot run. */
  supports(node: Pointer): boolean {
    return ggml().backend_supports_op(this.backend, node);
  }

  /** The device that takes a node which this one cannot run. */
  cpuFor(node: Pointer): Device {
    const op = ggml().op_desc(node);
    if (!this.leftToCpu.has(op)) this.onNote?.(`${this.name} cannot run some ${op} ops, so the CPU runs those.`);
    this.leftToCpu.add(op);
    return (this.cpu ??= new Device(pickDevice("cpu"), this.threads, this.kernel));
  }

  /** Runs off the event loop. */
  async compute(graph: Pointer): Promise<void> {
    // ggml reuses Vulkan descriptor sets from graph to graph, and rewrites only the bindings that a shader has. The rest
    // may name freed buffers. Vulkan allows that, but Mesa's software driver counts a reference to every binding, and so
    // writes to freed memory.
    if (this.listed.isSoftware) this.restartBackend();
    let status = await this.submit(graph);
    if (status === 0 && this.kind === "metal") status = await this.submitNothing();
    if (status === 0) return;
    // Metal refuses every graph after one has failed.
    this.restartBackend();
    const remedy = this.isCpu ? "" : "\n  It may be out of memory. Lower --max-tree-tokens, or use --device cpu.";
    throw new RunError(`${this.name} failed to run a graph, with status ${status}.${remedy}`);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.turns.take(async () => {
      if (this.closed) return;
      this.closed = true;
      this.releaseScratch();
      ggml().backend_free(this.backend);
      await this.cpu?.[Symbol.asyncDispose]();
    });
  }

  private startBackend(): Pointer {
    const backend = ggml().backend_dev_init(this.listed.handle, null);
    if (!backend) throw new RunError(`The device ${this.name} did not start.`);
    setThreads(this.listed.handle, backend, this.threads);
    return backend;
  }

  private submit(graph: Pointer): Promise<number> {
    return new Promise((resolve, reject) =>
      ggml().backend_graph_compute.async(this.backend, graph, (error, status) =>
        error ? reject(error) : resolve(status),
      ),
    );
  }

  /** Metal reports success for a graph that failed on the GPU. It gives the failure as the status of the next one. */
  private async submitNothing(): Promise<number> {
    const contexts = new Contexts();
    try {
      return await this.submit(contexts.newGraph(1));
    } finally {
      contexts.free();
    }
  }

  /** A new back end keeps the buffers and the compiled shaders. */
  private restartBackend(): void {
    const used = this.backend;
    this.backend = this.startBackend();
    ggml().backend_free(used);
  }

  private releaseScratch(): void {
    this.releases++;
    for (const { pointer } of this.scratchBuffers.splice(0)) ggml().backend_buffer_free(pointer);
  }
}

function defaultThreads(): number {
  const named = process.env.REWARDTREE_THREADS;
  if (!named) return availableParallelism();
  if (/^[1-9]\d*$/.test(named) && Number(named) <= 512) return Number(named);
  throw new InputError(`REWARDTREE_THREADS cannot be "${named}".`, "Give a whole number from 1 to 512.");
}
