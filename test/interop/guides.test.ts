// Runs the guides, and the other pages' marked shell blocks, as they are written, in bash and in an empty folder. Only these
// things differ: a loopback hub serves small random models and made-up questions under the real ones' names, the demo's
// files keep their first rows, the servers take free ports, and SMALL's flags replace a command's own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { dataFolder, jsonLines } from "../support/data-files.js";
import { listen, MockHub } from "../support/mock-hub.js";
import { testRedis } from "../support/redis.js";
import { longLlama, PAGES, testedBlocks, textOf } from "../support/manual.js";

const GUIDES = PAGES.filter((page) => page.startsWith("docs/guides/") || page === "docs/quickstart.zh.md");

/** A verifier learns from right answers, which a random model never gives. */
const ON_THE_REAL_MODEL = "docs/guides/majority-vote.md";

/** `debias` needs this many. */
const DEMO_ROWS = 20;

/** By how the arguments begin, where * is any text. The first that fits counts. */
const SMALL = {
  "audit --model": "--interventions 2",
  "collect latent --collect-prm-data --prm-disable-pruning": "--max-samples 3 --num-paths 2 --max-new-tokens 4",
  "collect latent --method latent_mas_multipath": "--max-samples 8 --num-paths 2 --max-new-tokens 4",
  "collect latent*--method baseline": "--max-samples 6 --rollouts 6",
  "collect latent": "--max-samples 8 --config-preset prm --branching 2,1,2 --max-new-tokens 4",
  "collect responses": "--max-samples 12 --max-new-tokens 4",
  "collect steps": "--max-samples 2 --max-new-tokens 4",
  "collect shots": "--sample-num 6 --pool-size 4 --max-new-tokens 4 --num-beams 1",
  "eval selector": "--queries 2 --max-new-tokens 4 --num-beams 1",
  generate: "--max-new-tokens 4",
  "train critic --joint": "--warmup-steps 1 --joint-steps 1 --samples 2 --max-new-tokens 4",
  "train critic*--student": "--warmup-steps 1 --samples 1 --max-new-tokens 4",
  "train policy --method grpo": "--steps 2 --samples 2 --max-new-tokens 4 --eval-samples 4",
  "train prm": "--epochs 2 --width 8",
  "train reward --data examples/data/feedback-log.jsonl": "--epochs 1 --tune head",
  // A random model is never right, so its candidates differ only in how near they come.
  "train selector": "--reward-mode hard_plus_gtprob_plus_rel --rce-epochs 1 --grpo-epochs 1",
};

const LAUNCHER = `#!/usr/bin/env bash
small=""
case "$*" in
${Object.entries(SMALL)
  .map(([start, flags]) => `  "${start.replace("*", '"*"')}"*) small="${flags}" ;;`)
  .join("\n")}
esac
own=()
while [ $# -gt 0 ]; do
  if [[ "$1" == --* && " $small " == *" \${1//_/-} "* ]]; then shift; else own+=("$1"); fi
  shift
done
exec "$NODE" "$MAIN" "\${own[@]}" $small
`;

/** A guide is one script: all of its shell blocks but those after `<!-- not run -->`. */
function wholeGuide(page) {
  const blocks = [...textOf(page).matchAll(/(?<!<!-- not run -->\s+)```sh\n([^]*?)```/g)];
  const script = blocks.map(([, block]) => block).join("");
  return { script, outputs: [...script.matchAll(/--(?:out|html) (\S+)/g)].map(([, path]) => path) };
}

function folderWithExamples() {
  const folder = dataFolder();
  cpSync("examples", join(folder, "examples"), { recursive: true });
  for (const name of ["train", "held-out", "wordy-train", "wordy-held-out"]) {
    const file = `examples/demo/${name}.jsonl`;
    writeFileSync(join(folder, file), readFileSync(file, "utf8").split("\n").slice(0, DEMO_ROWS).join("\n"));
  }
  return folder;
}

async function withOwnServers(script) {
  if (script.includes("redis://")) return script.replaceAll("redis://127.0.0.1:6390", (await testRedis()).url);
  const probe = await listen(() => {});
  await probe.close();
  return script.replaceAll("8000", new URL(probe.url).port);
}

async function runInBash(script, cwd, env) {
  const bin = dataFolder();
  writeFileSync(join(bin, "rewardtree"), LAUNCHER, { mode: 0o755 });
  const PATH = bin + delimiter + process.env.PATH;
  const child = spawn("bash", ["-e", "-c", `${script}wait`], {
    cwd,
    env: { ...process.env, ...env, PATH, NODE: process.execPath, MAIN: resolve("dist/cli/main.js") },
    detached: true,
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  // A block that fails leaves its server running, in the shell's process group.
  onTestFinished(() => {
    try {
      process.kill(-child.pid, "SIGKILL");
    } catch {
      // The whole group has ended.
    }
  });
  const [status] = await once(child, "exit");
  return { status, output };
}

const blocks = PAGES.flatMap((page) =>
  (GUIDES.includes(page) ? [wholeGuide(page)] : testedBlocks(page)).map((block) => [page, block.outputs[0], block]),
);

test.each(blocks)("the commands in %s lead to %s", async (page, _output, { script, outputs }) => {
  await using hub = await MockHub.start();
  for (const name of ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", "Qwen/Qwen3-0.6B"])
    hub.addModel(name, longLlama());
  hub.addModel("openai-community/gpt2", "test/fixtures/models/gpt2");
  hub.addModel("sentence-transformers/all-MiniLM-L6-v2", "test/fixtures/models/bert");
  const sums = Array.from({ length: 8 }, (_, n) => ({ question: `What is ${n} + 1?`, answer: `#### ${n + 1}` }));
  hub.addDataset("openai/gsm8k", { "main/train.jsonl": jsonLines(sums) });
  const folder = folderWithExamples();
  const env = page === ON_THE_REAL_MODEL ? {} : hub.environment(dataFolder());

  const { status, output } = await runInBash(await withOwnServers(script), folder, env);
  expect(status, output).toBe(0);
  expect(outputs).not.toEqual([]);
  for (const name of outputs) expect(statSync(join(folder, name)).size, name).toBeGreaterThan(0);
});
