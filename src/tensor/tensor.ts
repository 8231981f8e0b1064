import { ggml, type Pointer } from "./ggml.js";

export const TYPES = {
  f32: { id: 0, block: 1, bytes: 4 },
  f16: { id: 1, block: 1, bytes: 2 },
  q8: { id: 8, block: 32, bytes: 34 },
  i8: { id: 24, block: 1, bytes: 1 },
  i32: { id: 26, block: 1, bytes: 4 },
  bf16: { id: 30, block: 1, bytes: 2 },
} as const;

export type TensorType = keyof typeof TYPES;

/** Sizes with the contiguous axis first: PyTorch's shape, reversed. Activations are [width, tokens]. */
export type Shape = readonly [number, number, number, number];

const isSize = (size: number): boolean => Number.isSafeInteger(size) && size > 0;

// A graph has thousands of nodes, so here and below a message is written only when it is needed.
export function toShape(sizes: readonly number[]): Shape {
  if (sizes.length > 4 || !sizes.every(isSize)) check(false, `shape [${sizes.join()}]`);
  return [sizes[0] ?? 1, sizes[1] ?? 1, sizes[2] ?? 1, sizes[3] ?? 1];
}

export function packedStrides(type: TensorType, shape: Shape): Shape {
  const { block, bytes } = TYPES[type];
  if (shape[0] % block !== 0) check(false, `${type} rows of ${shape[0]} values`);
  const row = (shape[0] / block) * bytes;
  return [bytes, row, row * shape[1], row * shape[1] * shape[2]];
}

/** A failed ggml assertion kills the process, so whatever ggml would assert is checked here first. */
export function check(holds: boolean, what: string, ...tensors: Tensor[]): asserts holds {
  if (holds) return;
  throw new RangeError(`Invalid ${what}${tensors.length ? `: ${tensors.join(", ")}` : ""}`);
}

/** Whatever a tensor's memory belongs to: a storage or a graph. */
export interface Owner {
  readonly freed: boolean;
}

export class Tensor {
  /** Where a training graph adds this parameter's gradient. Absent while it is frozen. */
  gradient?: Tensor;
  /** For row indices: one more than the largest. */
  indexBound?: number;
  readonly strides: Shape;
  readonly contiguous: boolean;
  readonly rows: number;
  readonly bytes: number;

  constructor(
    private readonly owner: Owner,
    private readonly address: Pointer,
    readonly type: TensorType,
    readonly shape: Shape,
    strides?: Shape,
  ) {
    const packed = packedStrides(type, shape);
    this.strides = strides ?? packed;
    this.contiguous = !strides || strides.every((stride, axis) => stride === packed[axis] || shape[axis] === 1);
    this.rows = shape[1] * shape[2] * shape[3];
    this.bytes = this.rows * packed[1];
  }

  get pointer(): Pointer {
    check(!this.owner.freed, "use of freed memory");
    return this.address;
  }

  get width(): number {
    return this.shape[0];
  }

  get size(): number {
    return this.width * this.rows;
  }

  toString(): string {
    return `${this.type}[${this.shape.join(", ")}]`;
  }

  /** Overwrites the tensor from `firstRow` on with whole rows that are already in its type. */
  write(data: ArrayBufferView, firstRow = 0): void {
    const offset = firstRow * this.strides[1];
    const fits = data.byteLength % this.strides[1] === 0 && offset >= 0 && offset + data.byteLength <= this.bytes;
    check(this.contiguous && fits, `write of ${data.byteLength} bytes`, this);
    ggml().backend_tensor_set(this.pointer, data, offset, data.byteLength);
  }

  readBytes(data: Uint8Array = new Uint8Array(this.bytes)): Uint8Array {
    check(this.contiguous && data.length === this.bytes, "read", this);
    ggml().backend_tensor_get(this.pointer, data, 0, data.length);
    return data;
  }

  /** The values go to the start of `room`, if it is given. */
  read(room: Float32Array = new Float32Array(this.size)): Float32Array {
    check(this.type === "f32", "read", this);
    const values = room.subarray(0, this.size);
    this.readBytes(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
    return values;
  }
}

/** Rounds rows of `width` values to `type`. */
export function convert(values: Float32Array, type: "f32" | "f16" | "bf16" | "q8", width: number): ArrayBufferView {
  if (type === "f32") return values;
  const shape = toShape([width, values.length / width]);
  const converted = new Uint8Array(packedStrides(type, shape)[2]);
  ggml().quantize_chunk(TYPES[type].id, values, converted, 0, shape[1], width, null);
  return converted;
}
