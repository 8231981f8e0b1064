import { InputError } from "../base/errors.js";
import { sum } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { Turns } from "../base/turns.js";
import { imageHash, readImage } from "../formats/image.js";
import type { Precision } from "../tensor/linear.js";
import type { Storage } from "../tensor/storage.js";
import type { MixedMessage } from "./tokenizer/chat-template.js";
import { MODEL_WEIGHTS, openWeights } from "./checkpoint.js";
import { idefics3Vision } from "./encoders/image-towers.js";
import { normalised, readImageConfig } from "./encoders/pixels.js";
import { IMAGE_TOKEN, readTileRule, tileImage, type TileRule } from "./encoders/tiles.js";
import { loadTower, towerBytes } from "./encoders/tower.js";
import type { ModelSource } from "./source.js";
import type { Tokenizer } from "./tokenizer/tokenizer.js";

interface VisionPrompt {
  /** Left out of the chat if it is empty. */
  system: string;
  parts: readonly ({ type: "text"; text: string } | { type: "image"; path: string })[];
  /** In place of one user message with `parts`. */
  turns?: readonly { role: "user" | "assistant"; parts: VisionPrompt["parts"] }[];
}

interface TileInput {
  vectors: Float32Array;
  key: string;
}

interface EncodedImage {
  text: string;
  tiles: TileInput[];
}

/** For SmolVLM-256M: 3,600 whole images, or 200 split ones. */
const CACHE_BYTES = 2 ** 29;

const bytesOf = ({ tiles }: EncodedImage): number => sum(tiles.map(({ vectors }) => vectors.byteLength));

/** The vision half of SmolVLM: it turns a chat with images into inputs for the text half. */
export class VisionReader {
  private readonly turns = new Turns();
  /** By content hash, the least recently used first. */
  private readonly cache = new Map<string, EncodedImage>();
  private cachedBytes = 0;

  private constructor(
    private readonly tokenizer: Tokenizer,
    private readonly imageId: number,
    private readonly rule: TileRule,
    private readonly encodeTile: (pixels: Float32Array) => Promise<Float32Array>,
    /** The most that its weights and its cache take. */
    readonly bytes: number,
  ) {}

  /** Undefined for a text model. Without `splitImages`, the model's own processor config decides. */
  static async load(
    storage: Storage,
    source: ModelSource,
    tokenizer: Tokenizer,
    { precision, splitImages }: { precision: Precision; splitImages?: boolean },
    call: Call = {},
  ): Promise<VisionReader | undefined> {
    const { base, config, architecture } = source;
    if (architecture.visionPrefix === undefined) return undefined;
    const tower = idefics3Vision(config, architecture.hiddenSize);
    const rule = readTileRule(await readImageConfig(base, call), tower.size, splitImages);
    const imageId = tokenizer.idOf(IMAGE_TOKEN);
    if (imageId === undefined) {
      const remedy = "Use the tokenizer files that belong to this model.";
      throw new InputError(`the tokenizer has no ${IMAGE_TOKEN} token`, remedy, { file: base.path });
    }
    await using files = await openWeights(base, MODEL_WEIGHTS, call);
    const encodeTile = await loadTower(storage, files, tower, precision, call);
    return new VisionReader(tokenizer, imageId, rule, encodeTile, towerBytes(tower, precision) + CACHE_BYTES);
  }

  /** The chat with its generation prompt. Equal tiles have equal keys, so that a tree holds them once. */
  async encode(
    { system, parts, turns = [{ role: "user", parts }] }: VisionPrompt,
    call: Call = {},
  ): Promise<({ ids: Int32Array } | TileInput)[]> {
    const images: EncodedImage[] = [];
    for (const part of turns.flatMap((turn) => turn.parts))
      if (part.type === "image") images.push(await this.encodeImage(part.path, call));
    const messages: MixedMessage[] = [
      ...(system ? [{ role: "system" as const, content: system }] : []),
      ...turns.map(({ role, parts: own }) => ({
        role,
        content: own.map((part) => (part.type === "text" ? part : { type: part.type })),
      })),
    ];
    const pieces = this.tokenizer.renderChat(messages, { addGenerationPrompt: true }).split(IMAGE_TOKEN);
    if (pieces.length !== images.length + 1) {
      const cause = `The chat template wrote ${pieces.length - 1} ${IMAGE_TOKEN} tokens for ${images.length} images.`;
      throw new InputError(cause, "Restore the model's own template.");
    }
    const text = pieces.map((piece, index) => piece + (images[index]?.text ?? "")).join("");
    let rest = await this.tokenizer.encode(text, { addSpecialTokens: false });
    const inputs: ({ ids: Int32Array } | TileInput)[] = [];
    for (const tile of images.flatMap(({ tiles }) => tiles)) {
      const at = rest.indexOf(this.imageId);
      inputs.push({ ids: rest.subarray(0, at) }, tile);
      rest = rest.subarray(at + 1);
    }
    return [...inputs, { ids: rest }];
  }

  /** Takes turns, so that prompts that arrive together still encode a shared image once. */
  private encodeImage(path: string, call: Call): Promise<EncodedImage> {
    return this.turns.take(async () => {
      const hash = await imageHash(path);
      const image = this.cache.get(hash) ?? (await this.runTower(path, hash, call));
      if (!this.cache.delete(hash)) this.cachedBytes += bytesOf(image);
      this.cache.set(hash, image);
      for (const [oldest, evicted] of this.cache) {
        if (this.cachedBytes <= CACHE_BYTES) break;
        this.cache.delete(oldest);
        this.cachedBytes -= bytesOf(evicted);
      }
      return image;
    });
  }

  private async runTower(path: string, hash: string, call: Call): Promise<EncodedImage> {
    const { tiles, text } = tileImage(await readImage(path), this.rule);
    const encoded: TileInput[] = [];
    for (const [index, tile] of tiles.entries()) {
      call.signal?.throwIfAborted();
      encoded.push({ vectors: await this.encodeTile(normalised(tile, this.rule)), key: `${hash}/${index}` });
    }
    return { text, tiles: encoded };
  }
}
