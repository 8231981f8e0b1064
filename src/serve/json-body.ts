import { errorMessage } from "../base/errors.js";
import type { Steps } from "../base/steps.js";
import { HttpError } from "./errors.js";

/** A parsed `{}` takes twenty times its bytes, so a body may hold no more objects than it could hold messages. */
const BYTES_PER_MESSAGE = 28;
const LEAST_CONTAINERS = 2 ** 17;

/** Counts the objects and lists of a JSON text that arrives in pieces. */
class Containers {
  count = 0;
  private isText = false;
  private isEscaped = false;

  add(piece: string): void {
    let escapedAt = this.isEscaped ? 0 : -1;
    for (const { 0: mark, index } of piece.matchAll(/["\\{[]/g)) {
      if (index === escapedAt) continue;
      if (mark === "\\") escapedAt = index + 1;
      else if (mark === '"') this.isText = !this.isText;
      else if (!this.isText) this.count++;
    }
    this.isEscaped = escapedAt === piece.length;
  }
}

/** Only the last step, JSON.parse, takes the body in one piece. */
export function* parseBody(chunks: readonly Uint8Array[], maxBodyBytes: number): Steps<unknown> {
  const most = Math.max(LEAST_CONTAINERS, Math.floor(maxBodyBytes / BYTES_PER_MESSAGE));
  const [decoder, containers] = [new TextDecoder("utf-8", { fatal: true }), new Containers()];
  let text = "";
  try {
    for (const chunk of chunks) {
      const piece = decoder.decode(chunk, { stream: true });
      containers.add(piece);
      text += piece;
      yield;
    }
    if (containers.count <= most) return JSON.parse(text + decoder.decode()) as unknown;
  } catch (error) {
    throw new HttpError(400, `The body is not JSON in UTF-8 (${errorMessage(error)}).`);
  }
  throw new HttpError(400, `The body has over ${most} objects and lists.`);
}
