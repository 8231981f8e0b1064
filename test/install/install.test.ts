// Installs the package as a stranger would. REWARDTREE_TEST_REAL_DEMO=1 runs the demo on its default model.
import { execFile } from "node:child_process";
import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { chooseKernel } from "../../src/tensor/kernel.js";
import { dataFolder } from "../support/data-files.js";

const IS_REAL = Boolean(process.env.REWARDTREE_TEST_REAL_DEMO);
const MODEL = IS_REAL ? [] : ["--model", resolve("test/fixtures/models/llama")];
const TSC = resolve("node_modules/typescript/bin/tsc");
const BUILD_TOOLS = /(^|-)(cc|c89|c99|gcc|clang|[cg]\+\+|g?make|python[\d.]*)(-|$)/;

/** A shell in `cwd` that knows nothing of this checkout, and whose cache holds no compiled kernel. */
function shell(cwd, { withCompiler = true } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      !/^(npm_(package|lifecycle|config_local)|INIT_CWD|NODE_(PATH|ENV)|GIT_|CC$|REWARDTREE_KERNEL)/.test(name),
  );
  const folders = process.env.PATH.split(delimiter).filter((folder) => !/node_modules|node-gyp-bin/.test(folder));
  const env = {
    ...Object.fromEntries(inherited),
    PATH: withCompiler ? folders.join(delimiter) : withoutBuildTools(folders),
    XDG_CACHE_HOME: dataFolder(),
    HF_HOME: process.env.HF_HOME || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"),
    ...(IS_REAL && { REWARDTREE_THREADS: undefined }),
  };
  return (program, ...args) =>
    promisify(execFile)(program, args, { cwd, env }).catch((error) => {
      throw new Error(error.message + error.stdout);
    });
}

/** A folder of links to every other program in `folders`. */
function withoutBuildTools(folders) {
  const links = dataFolder();
  for (const folder of folders.filter(existsSync)) {
    for (const name of readdirSync(folder)) {
      if (!BUILD_TOOLS.test(name) && !lstatSync(join(links, name), { throwIfNoEntry: false }))
        symlinkSync(resolve(folder, name), join(links, name));
    }
  }
  return links;
}

/** What a commit of the working tree would hold. */
async function copyOfSource() {
  const copy = dataFolder();
  const { stdout } = await shell(".")("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of stdout.split("\0").filter(existsSync)) cpSync(file, join(copy, file));
  return copy;
}

/** Installs `source` in an empty folder and uses it. Returns what the demo and the library said of their runs. */
async function installAndUse(source, options, annotate) {
  const folder = join(dataFolder(), "my project");
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const run = shell(folder, options);
  const start = performance.now();
  await run("npm", "install", "--engine-strict", "--prefer-offline", "--no-audit", source);
  const installed = performance.now();

  // --no: if the command were missing, npx would fetch a package of that name.
  const demo = await run("npx", "--no", "rewardtree", "demo", ...MODEL);
  expect(demo.stdout).toMatch(/on 60 pairs from 60 held-out prompts\n[^]*best first:(\n +-?\d+\.\d\d .*){4}\n/);
  expect(existsSync(join(folder, "runs/demo/audit.html"))).toBe(true);
  const seconds = [installed - start, performance.now() - installed].map((ms) => Math.round(ms / 1000));
  await annotate(`Installed in ${seconds[0]} s. The demo took ${seconds[1]} s.`);

  // With no DOM types, and with the declarations of every package checked.
  cpSync("test/install/consumer.ts", join(folder, "consumer.ts"));
  const settings = "--strict --skipLibCheck false --module nodenext --target es2022 --lib es2022";
  await run("node", TSC, ...settings.split(" "), "consumer.ts");
  const { ranked, notes, refused } = JSON.parse((await run("node", "consumer.js")).stdout);
  expect(ranked.map(({ response }) => response).sort()).toEqual(["4", "Ask someone else."]);
  expect(ranked[0].score).toBeGreaterThan(ranked[1].score);
  expect(refused).toBe(true);
  return [demo.stderr, notes.join("\n")];
}

test("from npm pack's tarball, the demo and a typed program run on the tuned kernel", async ({ annotate }) => {
  const copy = await copyOfSource();
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"));
  const [{ filename, files, size }] = JSON.parse((await shell(copy)("npm", "pack", "--json", "--silent")).stdout);
  await annotate(`The tarball has ${files.length} files in ${Math.round(size / 1000)} kB.`);
  expect(files.map(({ path }) => path).filter((path) => /^(src|test|native\/build)\/|buildinfo/.test(path))).toEqual(
    [],
  );

  const kernel = (await chooseKernel()).tuned ? /the tuned \S+ kernel/ : /ggml's kernel/;
  for (const said of await installAndUse(join(copy, filename), {}, annotate)) expect(said).toMatch(kernel);
});

test("from a git URL, with no C compiler or Python, they run on ggml's kernel", async ({ annotate }) => {
  const copy = await copyOfSource();
  const run = shell(copy);
  await run("git", "init", "--quiet");
  await run("git", "add", ".");
  await run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "--quiet", "--no-gpg-sign", "-m", "Source");

  const kernel = process.arch === "x64" ? "ggml's kernel (no C compiler was found)" : "ggml's kernel";
  for (const said of await installAndUse(`git+${pathToFileURL(copy)}`, { withCompiler: false }, annotate))
    expect(said).toContain(kernel);
});
