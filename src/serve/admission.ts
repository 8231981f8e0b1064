import type { Readable } from "node:stream";
import { inSlices } from "../base/steps.js";
import { CLIENT_LEFT, HttpError } from "./errors.js";
import { parseBody } from "./json-body.js";

export interface Limits {
  maxBodyBytes: number;
  /** In one request. */
  maxInputs: number;
  /** Inputs that are being tokenised, waiting or being scored. */
  maxQueue: number;
}

/** A request is kept until it is answered, so the queue is bounded in bytes too: by this many of the largest bodies. */
const QUEUED_BODIES = 64;
/** A body that is refused is still read, up to this many times the limit. */
const DISCARDED_BODIES = 16;

const busy = (): HttpError => new HttpError(429, "The queue is full. Try again shortly, or raise --max-queue.");

/** Counts what the unanswered requests hold, and refuses what would not fit. */
export class Admission {
  inputs = 0;
  bytes = 0;
  private readonly held = new WeakMap<object, { inputs: number; bytes: number }>();

  constructor(private readonly limits: Limits) {}

  admitInputs(request: object, inputs: number): void {
    if (!this.hold(request, inputs, 0)) throw busy();
  }

  release(request: object): void {
    const share = this.held.get(request);
    if (!share) return;
    this.inputs -= share.inputs;
    this.bytes -= share.bytes;
    this.held.delete(request);
  }

  /** A refusal waits for the end of the body, since a client that is still sending would see only a broken pipe. */
  async readJson(request: object, stream: Readable): Promise<unknown> {
    const { maxBodyBytes } = this.limits;
    const chunks: Buffer[] = [];
    let [size, isKept] = [0, true];
    try {
      for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        size += chunk.length;
        isKept &&= size <= maxBodyBytes && this.hold(request, 0, chunk.length);
        if (isKept) chunks.push(chunk);
        else {
          chunks.length = 0;
          this.release(request);
        }
        if (size > DISCARDED_BODIES * maxBodyBytes) break;
      }
    } catch {
      throw new HttpError(CLIENT_LEFT, "The body broke off.");
    }
    if (size > maxBodyBytes)
      throw new HttpError(413, `The body is over ${maxBodyBytes} bytes. Send less at once, or raise --max-body-bytes.`);
    if (!isKept) throw busy();
    return inSlices(parseBody(chunks, maxBodyBytes));
  }

  private hold(request: object, inputs: number, bytes: number): boolean {
    const { maxQueue, maxBodyBytes } = this.limits;
    if (this.inputs + inputs > maxQueue || this.bytes + bytes > QUEUED_BODIES * maxBodyBytes) return false;
    const share = this.held.get(request) ?? { inputs: 0, bytes: 0 };
    this.held.set(request, { inputs: share.inputs + inputs, bytes: share.bytes + bytes });
    this.inputs += inputs;
    this.bytes += bytes;
    return true;
  }
}
