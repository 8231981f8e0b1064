// Replaces dist/cli/main.js by a bundle of the same source. Node takes about a millisecond to load each module, and a
// command needs some 200, half of them zod's. The library stays as tsc wrote it.
import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
/** The packages that every run needs, each with its licence file. */
const BUNDLED = {
  zod: "LICENSE",
  "fastest-levenshtein": "LICENSE.md",
  commander: "LICENSE",
  "@huggingface/jinja": "LICENSE",
};

/** esbuild keeps all of a namespace that a package exports, and zod's holds every language's messages. */
const usedPartsOfZod = {
  name: "used parts of zod",
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace('import { z } from "zod"', 'import * as z from "zod"'),
      loader: "ts",
    }));
  },
};

rmSync("dist/chunks", { recursive: true, force: true });
await build({
  entryPoints: { "cli/main": "src/cli/main.ts" },
  outdir: "dist",
  // `packageFile` finds the package's files at ../../ from import.meta.url, so chunks lie at the same depth.
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  external: Object.keys(dependencies).filter((name) => !(name in BUNDLED)),
  plugins: [usedPartsOfZod],
  // commander is CommonJS, and requires Node's own modules.
  banner: {
    js: 'import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);',
  },
  logLevel: "warning",
});
for (const [name, licence] of Object.entries(BUNDLED)) {
  copyFileSync(`node_modules/${name}/${licence}`, `dist/chunks/LICENSE.${basename(name)}`);
}
