// What a finished file was made from. By it, the same command knows the file as its own when it is run again.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { cacheFolder } from "../../base/cache-folder.js";
import { digest } from "../../base/digest.js";
import { tryParseJson } from "../../base/json.js";
import type { Call } from "../../base/progress.js";

const count = z.number();

const Receipt = z.object({
  /** A digest of the input, the scorer and the options. */
  request: z.string(),
  /** The hashes of --out and --bad-rows. */
  files: z.array(z.string()),
  /** A few rows with their scores. A server may have another model at the same address, and only these show it. */
  probes: z.array(z.tuple([z.number(), z.number()])),
  counts: z.object({ rows: count, written: count, setAside: count, unparsed: count, cut: count }),
});
export type Receipt = z.output<typeof Receipt>;

export const cachedReceiptPath = (out: string): string =>
  join(cacheFolder(), "scored", `${digest([resolve(out)])}.json`);

/** One that is missing or damaged only means that the file is not known as ours. */
export async function readReceipt(path: string): Promise<Receipt | undefined> {
  return Receipt.safeParse(tryParseJson(await readFile(path, "utf8").catch(() => ""))).data;
}

export async function hashesOf(files: Iterable<string>, { signal }: Call): Promise<string[]> {
  const hashes: string[] = [];
  for (const file of files) {
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(file, { signal })) hash.update(chunk as Buffer);
    hashes.push(hash.digest("hex"));
  }
  return hashes;
}
