// The SDKs are no dependencies of ours, so they are installed for this test alone.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { trainReward } from "../../src/commands/reward/train.js";
import { dataFile, dataFolder, jsonLines } from "../support/data-files.js";

/** The newest that run on Node 20. */
const PACKAGES = ["openai@6.49.0", "ai@6.0.343", "autoevals@0.3.0"];
/** With its dependencies it is huge, and only its types are needed. */
const PROMPTFOO = "promptfoo@0.126.0";

test("the TypeScript examples pass tsc against the real packages, and each form gets the same probability", async () => {
  const cwd = dataFolder();
  const run = (program, ...args) =>
    promisify(execFile)(program, args, { cwd }).catch((error) => {
      throw new Error(error.message + error.stdout);
    });
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  await run("npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", ...PACKAGES);
  const tarball = (await run("npm", "pack", "--silent", "--prefer-offline", PROMPTFOO)).stdout.trim();
  mkdirSync(join(cwd, "node_modules/promptfoo"));
  await run("tar", "xzf", tarball, "-C", "node_modules/promptfoo", "--strip-components=1");
  symlinkSync(resolve("."), join(cwd, "node_modules/rewardtree"));
  cpSync("examples/typescript", cwd, { recursive: true });
  cpSync("test/interop/sdk-consumer.ts", join(cwd, "consumer.ts"));

  const pairs = Array.from({ length: 24 }, (_, i) => ({ prompt: `Q${i}`, chosen: "Gladly.", rejected: "No" }));
  const data = dataFile("pairs.jsonl", jsonLines(pairs));
  await trainReward({ model: "test/fixtures/models/llama", data, out: join(cwd, "runs/reward"), learningRate: 1e-2 });

  const settings = "--strict --noUncheckedIndexedAccess --skipLibCheck --module nodenext --target es2022 --types node";
  const sources = readdirSync(cwd).filter((name) => name.endsWith(".ts"));
  const types = ["--typeRoots", resolve("node_modules/@types")];
  await run("node", resolve("node_modules/typescript/bin/tsc"), ...settings.split(" "), ...types, ...sources);
  const { conversation, plain, best, refused } = JSON.parse((await run("node", "consumer.js")).stdout);
  for (const [own, ...others] of [conversation, plain]) {
    expect(own).toBeGreaterThan(0);
    expect(own).toBeLessThan(1);
    expect(others).toEqual(others.map(() => own));
  }
  expect(conversation[0]).not.toBe(plain[0]);
  expect([best[0], refused]).toEqual([best[1], true]);
});
