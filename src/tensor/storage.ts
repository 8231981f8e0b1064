import type { Device } from "./device.js";
import { eachChunk, type StoredValues } from "./frozen/chunks.js";
import { Contexts } from "./ggml-contexts.js";
import { ggml, type Pointer } from "./ggml.js";
import { check, Tensor, toShape, TYPES, type TensorType } from "./tensor.js";

// Small tensors share a buffer, because GPU drivers limit the number of allocations.
const SHARED_BUFFER_BYTES = 2 ** 22;
// On the CPU a model's matrices share larger ones, which can be made of huge pages. What is left over is never touched.
const LARGEST_SHARED_BYTES = 2 ** 27;

/** Device memory that outlives a graph: weights, optimiser state, cached keys and values. */
export class Storage implements AsyncDisposable {
  freed = false;
  private readonly contexts = new Contexts();
  private readonly buffers: Pointer[] = [];
  private readonly writes: Promise<void>[] = [];
  private shared?: { buffer: Pointer; used: number; bytes: number };
  private heldBytes = 0;

  constructor(readonly device: Device) {}

  zeros(type: TensorType, sizes: readonly number[]): Tensor {
    const { tensor } = this.reserve(type, sizes);
    ggml().backend_tensor_memset(tensor.pointer, 0, 0, tensor.bytes);
    return tensor;
  }

  /** It may hold anything. */
  unwritten(type: TensorType, sizes: readonly number[]): Tensor {
    return this.reserve(type, sizes).tensor;
  }

  hold(type: TensorType, sizes: readonly number[], data: ArrayBufferView): Tensor {
    const { tensor } = this.reserve(type, sizes);
    check(data.byteLength === tensor.bytes, `data of ${data.byteLength} bytes`, tensor);
    tensor.write(data);
    return tensor;
  }

  /** As it is stored, without a second copy on the way. */
  async holdStored(sizes: readonly [number, number], stored: StoredValues): Promise<Tensor> {
    const { tensor } = this.reserve(stored.type, sizes);
    await eachChunk(stored, [tensor.rows, tensor.width], (bytes, firstRow) => tensor.write(bytes, firstRow));
    return tensor;
  }

  /** Runs of bytes in the CPU's memory, all of which native code writes where they lie. */
  async fill(sizes: readonly number[], write: (addresses: Pointer[]) => Promise<void>): Promise<Tensor[]> {
    check(this.device.isCpu, "write to a GPU's memory");
    const reserved = sizes.map((bytes) => this.reserve("i8", [bytes]));
    const writing = write(reserved.map(({ address }) => address));
    this.writes.push(writing);
    await writing;
    return reserved.map(({ tensor }) => tensor);
  }

  /** Waits for the graphs and writes that are under way, since they may use this memory. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.device.turns.take(async () => {
      this.freed = true;
      this.device.releases++;
      await Promise.allSettled(this.writes.splice(0));
      for (const buffer of this.buffers.splice(0)) ggml().backend_buffer_free(buffer);
      this.contexts.free();
    });
  }

  private reserve(type: TensorType, sizes: readonly number[]): { tensor: Tensor; address: Pointer } {
    check(!this.freed, "use of freed memory");
    const shape = toShape(sizes);
    check(shape[0] % TYPES[type].block === 0, `${type} rows of ${shape[0]} values`);
    const tensor = new Tensor(this, ggml().new_tensor_4d(this.contexts.next(), TYPES[type].id, ...shape), type, shape);
    const bytes = this.device.allocationBytes(tensor);
    const place = this.placeFor(bytes);
    const address = ggml().backend_buffer_get_base(place.buffer) + BigInt(place.used);
    place.used += bytes;
    ggml().backend_tensor_alloc(place.buffer, tensor.pointer, address);
    return { tensor, address };
  }

  private placeFor(bytes: number): { buffer: Pointer; used: number } {
    this.heldBytes += bytes;
    const grown = Math.min(LARGEST_SHARED_BYTES, 8 * this.heldBytes);
    const size =
      this.device.isCpu && this.buffers.length > 1 ? Math.max(SHARED_BUFFER_BYTES, grown) : SHARED_BUFFER_BYTES;
    if (bytes > size / 16) return { buffer: this.allocate(bytes), used: 0 };
    if (!this.shared || this.shared.used + bytes > this.shared.bytes)
      this.shared = { buffer: this.allocate(size), used: 0, bytes: size };
    return this.shared;
  }

  private allocate(bytes: number): Pointer {
    const buffer = this.device.newBuffer(bytes);
    this.buffers.push(buffer);
    return buffer;
  }
}
