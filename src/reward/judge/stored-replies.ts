// The replies that a judge's server was paid for. Each is a file of its own, written whole as soon as it comes, so a
// kill loses none, runs side by side need no lock, and memory does not grow with their number.
import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { cacheFolder } from "../../base/cache-folder.js";
import { withRemedy } from "../../base/errors.js";
import { tryParseJson } from "../../base/json.js";
import { checkWritable, writeAtomically } from "../../formats/files.js";
import type { Reply } from "./model.js";

/** In place of a folder, it turns the store off. */
const NONE = "none";
const VERSION = 1;

const Stored = z.object({
  format_version: z.literal(VERSION),
  text: z.string(),
  finish_reason: z.enum(["stop", "length"]),
  listed: z.array(z.tuple([z.string(), z.number()])).optional(),
});

export class StoredReplies {
  private constructor(private readonly folder: string) {}

  static async open(given?: string): Promise<StoredReplies | undefined> {
    if (given === NONE) return undefined;
    const folder = given ?? join(cacheFolder(), "judge");
    await checkWritable(folder).catch((error: unknown) => {
      throw withRemedy(error, `Name another folder for the judge's answers with --judge-cache, or ${NONE}.`);
    });
    // A reply may quote the text that was judged.
    await mkdir(folder, { recursive: true, mode: 0o700 });
    return new StoredReplies(folder);
  }

  /** A file that is missing or damaged only means that the question is asked again. */
  async read(key: string): Promise<Reply | undefined> {
    const { data } = Stored.safeParse(tryParseJson(await readFile(this.pathOf(key), "utf8").catch(() => "")));
    return data && { text: data.text, finishReason: data.finish_reason, listed: data.listed };
  }

  write(key: string, { text, finishReason, listed }: Reply): Promise<void> {
    const stored: z.input<typeof Stored> = { format_version: VERSION, text, finish_reason: finishReason, listed };
    return writeAtomically(this.pathOf(key), `${JSON.stringify(stored)}\n`);
  }

  private pathOf(key: string): string {
    return join(this.folder, key.slice(0, 2), `${key.slice(2)}.json`);
  }
}

/** `request` is all that decides a reply. */
export const keyOf = (request: unknown): string => createHash("sha256").update(JSON.stringify(request)).digest("hex");
