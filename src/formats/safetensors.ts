import { constants } from "node:buffer";
import { type FileHandle, open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError } from "../base/errors.js";
import { readInto, readRange } from "./binary.js";
import { explainReadFailure, isObject, readJsonObject, staysInsideFolder, writeAtomically } from "./files.js";
import { widenBf16, widenF16 } from "./half-floats.js";
import {
  bitsPerElement,
  byteLength,
  encodeHeader,
  type Header,
  readHeader,
  type TensorEntry,
} from "./safetensors-header.js";
import { quoted } from "./torch/errors.js";

export type { TensorEntry };

interface Shard extends Header {
  path: string;
  file: FileHandle;
}

async function openShard(path: string): Promise<Shard> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, "r");
    return { path, file, ...(await readHeader(file, path)) };
  } catch (error) {
    await file?.close();
    throw explainReadFailure(error, path);
  }
}

/** For each tensor of a `*.safetensors.index.json`, the name of its shard, relative to the index's folder. */
export async function readWeightMap(indexPath: string): Promise<Map<string, string>> {
  const at = { file: indexPath };
  const { weight_map: weightMap } = await readJsonObject(indexPath);
  if (!isObject(weightMap) || Object.keys(weightMap).length === 0) {
    throw new InputError('no "weight_map" lists the shards', "Download or save the model again.", at);
  }
  const shardNames = new Map<string, string>();
  for (const [tensor, shard] of Object.entries(weightMap)) {
    if (typeof shard !== "string" || !staysInsideFolder(shard)) {
      const written = typeof shard === "string" ? `, ${quoted(shard)},` : "";
      const cause = `the shard of ${quoted(tensor)}${written} is not a file name inside this folder`;
      throw new InputError(cause, "Put the shards beside the index, and list them by name.", at);
    }
    shardNames.set(tensor, shard);
  }
  return shardNames;
}

/** The tensors of one safetensors file or of a sharded set. Only headers are held in memory. */
export class TensorFiles implements AsyncDisposable {
  readonly entries: ReadonlyMap<string, TensorEntry>;
  /** The metadata of all shards, merged. */
  readonly metadata: Record<string, string>;

  private constructor(
    readonly path: string,
    private readonly shardOf: Map<string, Shard>,
    private readonly shards: Shard[],
  ) {
    this.entries = new Map(
      Array.from(shardOf, ([name, shard]) => {
        const { dtype, shape } = shard.tensors.get(name)!;
        return [name, { dtype, shape }];
      }),
    );
    this.metadata = Object.fromEntries(shards.flatMap((shard) => Object.entries(shard.metadata)));
  }

  /** `path` is a `.safetensors` file or a `.safetensors.index.json`. */
  static async open(path: string): Promise<TensorFiles> {
    if (path.endsWith(".json")) return TensorFiles.openIndex(path);
    const shard = await openShard(path);
    return new TensorFiles(path, new Map(Array.from(shard.tensors.keys(), (name) => [name, shard])), [shard]);
  }

  private static async openIndex(path: string): Promise<TensorFiles> {
    const shards = new Map<string, Shard>();
    const shardOf = new Map<string, Shard>();
    try {
      for (const [tensor, shardName] of await readWeightMap(path)) {
        const shard = shards.get(shardName) ?? (await openShard(join(dirname(path), shardName)));
        shards.set(shardName, shard);
        if (!shard.tensors.has(tensor)) {
          const cause = `tensor "${tensor}" is not in ${shardName}, where the index places it`;
          throw new InputError(cause, "Download or save the model again.", { file: path });
        }
        shardOf.set(tensor, shard);
      }
    } catch (error) {
      await Promise.all(Array.from(shards.values(), (shard) => shard.file.close()));
      throw error;
    }
    return new TensorFiles(path, shardOf, [...shards.values()]);
  }

  private locate(name: string): Shard {
    const shard = this.shardOf.get(name);
    if (shard) return shard;
    const remedy = "Check that the weights and config.json belong to the same model.";
    throw new InputError(`no tensor named "${name}"`, remedy, { file: this.path });
  }

  /** The tensor as stored, in a buffer that belongs to the caller. */
  async bytes(name: string): Promise<Uint8Array> {
    const { file, path, tensors } = this.locate(name);
    const { start, end } = tensors.get(name)!;
    if (end - start > constants.MAX_LENGTH) {
      const cause = `tensor "${name}" has ${end - start} bytes, more than this version of Node holds in one array`;
      throw new InputError(cause, "Use Node 22 or later.", { file: path });
    }
    return readRange(file, path, start, end);
  }

  /** Fills `bytes` with a part of the tensor, from `offset` on. */
  async readPart(name: string, offset: number, bytes: Uint8Array): Promise<void> {
    const { file, path, tensors } = this.locate(name);
    const { start, end } = tensors.get(name)!;
    if (start + offset + bytes.length > end) throw new RangeError(`A part lies outside the tensor "${name}".`);
    await readInto(file, path, start + offset, bytes);
  }

  async floats(name: string): Promise<Float32Array> {
    const { path, tensors } = this.locate(name);
    const { dtype } = tensors.get(name)!;
    if (!["F32", "F16", "BF16"].includes(dtype)) {
      const remedy = "Use weights in F32, F16 or BF16, not a quantised copy.";
      throw new InputError(`tensor "${name}" has the unsupported dtype ${dtype}`, remedy, { file: path });
    }
    const { buffer } = await this.bytes(name);
    if (dtype === "F32") return new Float32Array(buffer);
    return (dtype === "F16" ? widenF16 : widenBf16)(new Uint16Array(buffer));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.shards.map((shard) => shard.file.close()));
  }
}

export interface TensorToWrite extends TensorEntry {
  name: string;
  bytes(): Promise<Uint8Array> | Uint8Array;
}

/** Atomic. Each tensor's `bytes` is called once, after the tensor before it has been written. */
export async function writeSafetensors(
  path: string,
  tensors: TensorToWrite[],
  metadata: Record<string, string>,
): Promise<void> {
  // Widest elements first, so that every tensor is aligned although the format allows no gaps.
  const ordered = tensors.toSorted((a, b) => (bitsPerElement(b.dtype) ?? 0) - (bitsPerElement(a.dtype) ?? 0));
  async function* content(): AsyncGenerator<Uint8Array> {
    yield encodeHeader(ordered, metadata);
    for (const tensor of ordered) {
      const bytes = await tensor.bytes();
      if (bytes.length !== byteLength(tensor)) {
        throw new Error(
          `Tensor "${tensor.name}" has ${bytes.length} bytes, but its shape needs ${byteLength(tensor)}.`,
        );
      }
      yield bytes;
    }
  }
  await writeAtomically(path, content());
}
