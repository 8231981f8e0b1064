import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { cacheFolder } from "../base/cache-folder.js";
import { errorCode, errorMessage } from "../base/errors.js";
import { packageFile } from "../base/package-file.js";

const FOLDER = packageFile("native");
const PROBE = "probe.c";
/** The compiler may not fuse a product with a sum, or instruction sets would differ in their last bits. */
export const FLAGS = ["-O2", "-shared", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"];
const AVX2 = ["-mavx2", "-mfma", "-mf16c"];

/** The flags of each instruction set, by architecture. They are in the order of the probe's bits, the fastest first. */
export const INSTRUCTION_SETS: Partial<Record<NodeJS.Architecture, Record<string, string[]>>> = {
  x64: {
    "avx512-vnni": ["-DAVX512", ...AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mavx512vnni"],
    avx2: ["-DAVX2", ...AVX2],
  },
  arm64: {
    "neon-i8mm": ["-DI8MM", "-march=armv8.2-a+dotprod+i8mm"],
    "neon-dotprod": ["-march=armv8.2-a+dotprod"],
  },
};

export type KernelBuild = { file: string } | { missing: string };

const nativeFiles = (): string[] => readdirSync(FOLDER).filter((name) => /\.[ch]$/.test(name));

export const kernelSources = (): string[] =>
  nativeFiles()
    .filter((name) => name.endsWith(".c") && name !== PROBE)
    .map((name) => path.join(FOLDER, name));

/** The library that says which instruction sets this processor has. */
export const buildProbe = (): Promise<KernelBuild> => build("probe", [...FLAGS, path.join(FOLDER, PROBE)]);

export const buildKernel = (name: string): Promise<KernelBuild> =>
  build(name, [...FLAGS, ...INSTRUCTION_SETS[process.arch]![name]!, ...kernelSources()]);

/** Finds a compiled library, or compiles it: beside the source, or in the user's cache if the package is read-only. */
async function build(label: string, args: string[]): Promise<KernelBuild> {
  const hash = createHash("sha256").update(args.filter((arg) => arg.startsWith("-")).join());
  for (const file of nativeFiles().sort()) hash.update(readFileSync(path.join(FOLDER, file)));
  const extension = process.platform === "win32" ? "dll" : "so";
  const name = `${label}-${process.platform}-${process.arch}-${hash.digest("hex").slice(0, 16)}.${extension}`;
  const places = [path.join(FOLDER, "build", name), path.join(cacheFolder(), name)];
  const built = places.find((file) => existsSync(file));
  if (built) return { file: built };

  let missing = "no C compiler was found";
  if (await opensInstaller()) return { missing: `${missing}; \`xcode-select --install\` adds one` };
  for (const file of places) {
    for (const compiler of process.env.CC ? [process.env.CC] : ["cc", "gcc", "clang"]) {
      try {
        await compile(compiler, args, file);
        return { file };
      } catch (error) {
        if (errorCode(error) !== "ENOENT") missing = `${compiler} failed: ${complaint(error)}`;
      }
    }
  }
  return { missing };
}

/** On a Mac without developer tools, each compiler's name opens a window that offers them. */
async function opensInstaller(): Promise<boolean> {
  if (process.platform !== "darwin" || process.env.CC) return false;
  return await promisify(execFile)("xcode-select", ["-p"]).then(
    () => false,
    () => true,
  );
}

function complaint(error: unknown): string {
  const lines = errorMessage(error).split("\n");
  return lines.find((line) => /\berror\b/.test(line)) ?? lines[0]!;
}

async function compile(compiler: string, args: string[], file: string): Promise<void> {
  await mkdir(path.dirname(file), { recursive: true });
  // Another process may be compiling too, and must never load half a file.
  const draft = `${file}.${randomUUID()}`;
  try {
    await promisify(execFile)(compiler, [...args, "-o", draft]);
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}
