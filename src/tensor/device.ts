import { availableParallelism, freemem, totalmem } from "node:os";
import { InputError, RunError } from "../base/errors.js";
import { range, roundUp, sum } from "../base/numbers.js";
import { Turns } from "../base/turns.js";
import { GGML_PACKAGE_VERSION, packageName } from "./ggml-package.js";
import { ggml, setThreads, type Pointer } from "./ggml.js";
import { chooseKernel, type KernelChoice } from "./kernel.js";
import { check, type Tensor } from "./tensor.js";

const CACHE_LINE = 64;

export interface DeviceOptions {
  /** auto, cpu, cuda[:N], vulkan[:N] or metal. */
  device?: string;
  threads?: number;
  /** Metal lacks the ops of a backward pass and no other GPU is proven in training, so there `auto` means the CPU. */
  training?: boolean;
  kernel?: KernelChoice;
}

interface Listed {
  name: string;
  handle: Pointer;
}

/** A back end with the scratch memory that its graphs share. */
export class Device implements AsyncDisposable {
  /** One graph runs at a time, and nothing is freed under it. */
  readonly turns = new Turns();
  readonly maxBufferBytes: number;
  private readonly bufferType: Pointer;
  private readonly alignment: number;
  private readonly backend: Pointer;
  private readonly scratchBuffers: { pointer: Pointer; bytes: number }[] = [];
  private closed = false;

  private constructor(
    readonly name: string,
    private readonly handle: Pointer,
    readonly threads: number,
    readonly kernel: KernelChoice,
  ) {
    this.backend = ggml().backend_dev_init(handle, null);
    if (!this.backend) throw new RunError(`The device ${name} did not start.`);
    setThreads(handle, this.backend, threads);
    this.bufferType = ggml().backend_get_default_buffer_type(this.backend);
    this.alignment = Math.max(CACHE_LINE, ggml().backend_buft_get_alignment(this.bufferType));
    this.maxBufferBytes = Number(ggml().backend_buft_get_max_size(this.bufferType));
  }

  static async open(options: DeviceOptions = {}): Promise<Device> {
    const { name, handle } = pickDevice(options.device ?? "auto", options.training ?? false);
    const kernel = name === "cpu" ? (options.kernel ?? (await chooseKernel())) : { reason: "the device is a GPU" };
    return new Device(name, handle, options.threads ?? defaultThreads(), kernel);
  }

  get isCpu(): boolean {
    return this.name === "cpu";
  }

  get description(): string {
    return ggml().backend_dev_description(this.handle).trim();
  }

  /** Bytes that a new job can count on. */
  freeMemory(): number {
    if (!this.isCpu) {
      const [free, total] = [new BigUint64Array(1), new BigUint64Array(1)];
      ggml().backend_dev_memory(this.handle, free, total);
      return Number(free[0]);
    }
    // macOS counts its file cache as used, so its free memory says little.
    const free = process.platform === "darwin" ? totalmem() * 0.75 : freemem();
    return Math.min(free, (process.constrainedMemory() || Infinity) - process.memoryUsage.rss());
  }

  /** The scratch memory of the largest graph so far. */
  get scratchBytes(): number {
    return sum(this.scratchBuffers.map(({ bytes }) => bytes));
  }

  /** A GPU may want room beyond a tensor's own bytes. */
  allocationBytes(tensor: Tensor): number {
    const bytes = this.isCpu
      ? tensor.bytes
      : Number(ggml().backend_buft_get_alloc_size(this.bufferType, tensor.pointer));
    return roundUp(bytes, this.alignment);
  }

  /** The caller frees it. */
  newBuffer(bytes: number): Pointer {
    check(!this.closed, "use of a closed device");
    const buffer = ggml().backend_buft_alloc_buffer(this.bufferType, bytes);
    if (buffer) return buffer;
    throw new RunError(`${this.name} ran out of memory: it refused ${Math.ceil(bytes / 2 ** 20)} MiB more.`);
  }

  /** Buffers of at least these sizes, for the graph whose turn it is. They are kept for the next one. */
  scratch(sizes: readonly number[]): Pointer[] {
    if (sizes.some((bytes, i) => bytes > (this.scratchBuffers[i]?.bytes ?? 0))) {
      this.releaseScratch();
      for (const bytes of sizes) this.scratchBuffers.push({ pointer: this.newBuffer(bytes), bytes });
    }
    return this.scratchBuffers.map(({ pointer }) => pointer);
  }

  /** A back end aborts on a node that it cannot run. */
  checkSupport(nodes: readonly Pointer[]): void {
    check(!this.closed, "use of a closed device");
    const unsupported = this.isCpu ? undefined : nodes.find((node) => !ggml().backend_supports_op(this.backend, node));
    if (!unsupported) return;
    throw new InputError(`The device ${this.name} cannot run ${ggml().op_desc(unsupported)}.`, "Use --device cpu.");
  }

  /** Runs off the event loop. */
  compute(graph: Pointer): Promise<void> {
    return new Promise((resolve, reject) => {
      ggml().backend_graph_compute.async(this.backend, graph, (error, status) => {
        if (error || status !== 0) reject(error ?? new RunError(`${this.name} failed with status ${status}.`));
        else resolve();
      });
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.turns.take(() => {
      if (this.closed) return;
      this.closed = true;
      this.releaseScratch();
      ggml().backend_free(this.backend);
    });
  }

  private releaseScratch(): void {
    for (const { pointer } of this.scratchBuffers.splice(0)) ggml().backend_buffer_free(pointer);
  }
}

/** GPUs come first, in ggml's order. */
function listDevices(): Listed[] {
  return range(ggml().backend_dev_count())
    .flatMap((index) => {
      const handle = ggml().backend_dev_get(index);
      const match = /^(cpu|cuda|vulkan|metal|mtl)(\d*)$/.exec(ggml().backend_dev_name(handle).toLowerCase());
      if (!match) return [];
      const kind = match[1] === "mtl" ? "metal" : match[1]!;
      return [{ handle, name: kind === "cuda" || kind === "vulkan" ? `${kind}:${match[2] || 0}` : kind }];
    })
    .sort((a, b) => Number(a.name === "cpu") - Number(b.name === "cpu"));
}

function pickDevice(wanted: string, training: boolean): Listed {
  const devices = listDevices();
  const found = devices.find(({ name }) =>
    wanted === "auto" ? !training || name === "cpu" : name === wanted || name === `${wanted}:0`,
  );
  if (found) return found;
  const kind = wanted.split(":")[0]!;
  const install = /^(cuda|vulkan)$/.test(kind)
    ? ` It needs a driver and: npm install ${packageName(kind)}@${GGML_PACKAGE_VERSION}`
    : "";
  const names = devices.map(({ name }) => name).join(", ");
  throw new InputError(`The device "${wanted}" is not available.`, `This machine has: ${names}.${install}`);
}

function defaultThreads(): number {
  const named = process.env.REWARDTREE_THREADS;
  if (!named) return availableParallelism();
  if (/^[1-9]\d*$/.test(named) && Number(named) <= 512) return Number(named);
  throw new InputError(`REWARDTREE_THREADS cannot be "${named}".`, "Give a whole number from 1 to 512.");
}
