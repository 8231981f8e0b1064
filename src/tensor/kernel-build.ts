import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { cacheFolder } from "../base/cache-folder.js";
import { errorCode, errorMessage } from "../base/errors.js";
import { packageFile } from "../base/package-file.js";

const FOLDER = packageFile("native");
const SOURCES = ["q8.c", "f32.c", "attention.c"].map((name) => path.join(FOLDER, name));
const FLAGS = ["-O2", "-shared", "-fPIC"];

export type KernelBuild = { file: string } | { missing: string };

/** Finds the compiled kernel, or compiles it: beside the source, or in the user's cache if the package is read-only. */
export async function buildKernel(): Promise<KernelBuild> {
  if (process.arch !== "x64") return { missing: "the tuned kernel needs an x64 processor" };
  const texts = await Promise.all([...SOURCES, path.join(FOLDER, "kernel.h")].map((file) => readFile(file)));
  const hash = createHash("sha256").update(Buffer.concat(texts)).update(FLAGS.join()).digest("hex");
  const name = `kernel-${process.platform}-${hash.slice(0, 16)}.${process.platform === "win32" ? "dll" : "so"}`;
  const places = [path.join(FOLDER, "build", name), path.join(cacheFolder(), name)];
  const built = places.find((file) => existsSync(file));
  if (built) return { file: built };

  let missing = "no C compiler was found";
  for (const file of places) {
    for (const compiler of process.env.CC ? [process.env.CC] : ["cc", "gcc", "clang"]) {
      try {
        await compile(compiler, file);
        return { file };
      } catch (error) {
        if (errorCode(error) !== "ENOENT") missing = `${compiler} failed: ${errorMessage(error).split("\n")[0]}`;
      }
    }
  }
  return { missing };
}

async function compile(compiler: string, file: string): Promise<void> {
  await mkdir(path.dirname(file), { recursive: true });
  // Another process may be compiling too, and must never load half a file.
  const draft = `${file}.${randomUUID()}`;
  try {
    await promisify(execFile)(compiler, [...FLAGS, ...SOURCES, "-o", draft]);
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}
