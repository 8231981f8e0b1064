import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { RunError } from "../base/errors.js";

/** Signatures, enum values and struct offsets in this folder and in `native/` belong to this release. */
export const GGML_PACKAGE_VERSION = "3.21.1";

export interface GgmlFiles {
  folder: string;
  base: string;
  registry: string;
}

const system = { darwin: "mac", win32: "win" }[process.platform as string] ?? process.platform;
const platform = `${system}-${process.arch}`;

export function packageName(flavour?: string): string {
  return `@node-llama-cpp/${platform}${flavour ? `-${flavour}` : ""}`;
}

/** A process can load one build of ggml. Each GPU build also has the CPU back ends, so the richest installed one wins. */
export function findGgml(): GgmlFiles {
  const require = createRequire(import.meta.url);
  for (const name of ["cuda", "vulkan", "metal", undefined].map(packageName)) {
    for (const modules of require.resolve.paths(name) ?? []) {
      const manifest = path.join(modules, name, "package.json");
      if (!existsSync(manifest) || (require(manifest) as { version: string }).version !== GGML_PACKAGE_VERSION)
        continue;
      const folder = path.join(modules, name, "bins", path.basename(name));
      const files = readdirSync(folder);
      const base = files.find((file) => /^(lib)?ggml-base\.(so|dylib|dll)$/.test(file));
      const registry = files.find((file) => /^(lib)?ggml\..*\.(so|dylib|dll)$/.test(file));
      if (base && registry) return { folder, base: path.join(folder, base), registry: path.join(folder, registry) };
    }
  }
  const wanted = packageName(platform === "mac-arm64" ? "metal" : undefined);
  throw new RunError(
    `The ggml library for ${platform} is not installed.\n  Run: npm install ${wanted}@${GGML_PACKAGE_VERSION}`,
  );
}
