import { open } from "node:fs/promises";
import { errorCode } from "../base/errors.js";
import { explainWriteFailure } from "./files.js";

const BYTES = 256;

/** The opening of a file that is about to be replaced, which shows who wrote it. Empty if there is no such file. */
export async function startOfOutput(path: string): Promise<string> {
  try {
    await using file = await open(path);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(BYTES));
    return buffer.toString("utf8", 0, bytesRead);
  } catch (error) {
    if (errorCode(error) === "ENOENT") return "";
    throw explainWriteFailure(error, path);
  }
}
