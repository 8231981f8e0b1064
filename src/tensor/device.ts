import { availableParallelism, freemem, totalmem } from "node:os";
import { InputError, RunError } from "../base/errors.js";
import { range } from "../base/numbers.js";
import { Turns } from "../base/turns.js";
import { GGML_PACKAGE_VERSION, packageName } from "./ggml-package.js";
import { ggml, setThreads, type Pointer } from "./ggml.js";
import { chooseKernel, type KernelChoice } from "./kernel.js";
import { check } from "./tensor.js";

export interface DeviceOptions {
  /** auto, cpu, cuda[:N], vulkan[:N] or metal. */
  device?: string;
  threads?: number;
  /** Metal lacks the ops of a backward pass, so `auto` passes it over for training. */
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
  readonly bufferType: Pointer;
  private readonly backend: Pointer;
  private allocator?: Pointer;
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
  }

  static async open(options: DeviceOptions = {}): Promise<Device> {
    const { name, handle } = pickDevice(options.device ?? "auto", options.training ?? false);
    const kernel = name === "cpu" ? (options.kernel ?? (await chooseKernel())) : { reason: "the device is a GPU" };
    return new Device(name, handle, options.threads ?? availableParallelism(), kernel);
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
    return this.allocator ? ggml().gallocr_get_buffer_size(this.allocator, 0) : 0;
  }

  /** Gives every tensor of `graph` its place in the scratch memory. */
  allocate(graph: Pointer, nodes: readonly Pointer[]): void {
    check(!this.closed, "use of a closed device");
    const unsupported = this.isCpu ? undefined : nodes.find((node) => !ggml().backend_supports_op(this.backend, node));
    if (unsupported) {
      throw new InputError(`The device ${this.name} cannot run ${ggml().op_desc(unsupported)}.`, "Use --device cpu.");
    }
    this.allocator ??= ggml().gallocr_new(this.bufferType);
    // Without a fresh reserve, ggml would reuse the last plan for any graph with as many nodes.
    if (ggml().gallocr_reserve(this.allocator, graph) && ggml().gallocr_alloc_graph(this.allocator, graph)) return;
    this.releaseScratch();
    throw new RunError(`${this.name} ran out of memory for a graph. Lower --max-tree-tokens or --max-length.`);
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
    if (this.allocator) ggml().gallocr_free(this.allocator);
    this.allocator = undefined;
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
    wanted === "auto" ? !(training && name === "metal") : name === wanted || name === `${wanted}:0`,
  );
  if (found) return found;
  const kind = wanted.split(":")[0]!;
  const install = /^(cuda|vulkan)$/.test(kind)
    ? ` It needs a driver and: npm install ${packageName(kind)}@${GGML_PACKAGE_VERSION}`
    : "";
  const names = devices.map(({ name }) => name).join(", ");
  throw new InputError(`The device "${wanted}" is not available.`, `This machine has: ${names}.${install}`);
}
