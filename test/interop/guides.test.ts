// Runs the manual's marked shell blocks as they are written, in bash and in an empty folder. Only these things differ:
// a loopback hub serves small random models under the real ones' names, the demo's files keep their first rows, the
// servers take free ports, and SMALL's flags replace a command's own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { dataFolder } from "../support/data-files.js";
import { listen, MockHub } from "../support/mock-hub.js";
import { testRedis } from "../support/redis.js";
import { longLlama, PAGES, testedBlocks, textOf } from "../support/manual.js";

const GUIDES = [
  "reward-models",
  "audit",
  "critic",
  "policy",
  "latent",
  "steps",
  "selector",
  "serving",
  "workers",
  "scoring",
  "feedback-log",
];

const DEMO_ROWS = 12;

/** By how the arguments begin; the first that fits counts. */
const SMALL = {
  "audit --model": "--interventions 2",
  "collect latent": "--max-samples 8 --config-preset prm --branching 2,1,2 --max-new-tokens 4",
  "collect responses": "--max-samples 12 --max-new-tokens 4",
  "collect steps": "--max-samples 2 --max-new-tokens 4",
  "collect shots": "--sample-num 6 --pool-size 4 --max-new-tokens 4 --num-beams 1",
  "eval selector": "--queries 2 --max-new-tokens 4 --num-beams 1",
  generate: "--max-new-tokens 4",
  "train critic --joint": "--warmup-steps 1 --joint-steps 1 --samples 2 --max-new-tokens 4",
  "train policy --method grpo": "--steps 2 --samples 2 --max-new-tokens 4 --eval-samples 4",
  "train prm": "--epochs 2 --width 8",
  "train reward --data examples/data/feedback-log.jsonl": "--epochs 1 --tune head",
  // A random model is never right, so its candidates differ only in how near they come.
  "train selector": "--reward-mode hard_plus_gtprob_plus_rel --rce-epochs 1 --grpo-epochs 1",
};

// A command in the background replaces its subshell, so that `kill $!` reaches it.
const PRELUDE = `
rewardtree() {
  local small=""
  case "$*" in
${Object.entries(SMALL)
  .map(([start, flags]) => `    "${start}"*) small="${flags}" ;;`)
  .join("\n")}
  esac
  local own=()
  while [ $# -gt 0 ]; do
    if [[ "$1" == --* && " $small " == *" $1 "* ]]; then shift; else own+=("$1"); fi
    shift
  done
  if [ "$BASH_SUBSHELL" -gt 0 ]; then exec "$NODE" "$MAIN" "\${own[@]}" $small; fi
  "$NODE" "$MAIN" "\${own[@]}" $small
}
`;

function folderWithExamples() {
  const folder = dataFolder();
  cpSync("examples", join(folder, "examples"), { recursive: true });
  for (const file of ["examples/demo/train.jsonl", "examples/demo/held-out.jsonl"])
    writeFileSync(join(folder, file), readFileSync(file, "utf8").split("\n").slice(0, DEMO_ROWS).join("\n"));
  return folder;
}

async function withOwnServers(script) {
  if (script.includes("redis://")) return script.replaceAll("redis://127.0.0.1:6390", (await testRedis()).url);
  const probe = await listen(() => {});
  await probe.close();
  return script.replaceAll("8000", new URL(probe.url).port);
}

async function runInBash(script, cwd, env) {
  const child = spawn("bash", ["-e", "-c", `${PRELUDE}${script}wait`], {
    cwd,
    env: { ...process.env, ...env, NODE: process.execPath, MAIN: resolve("dist/cli/main.js") },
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

test.each(GUIDES)("the guide %s opens with a block that is tested", (name) => {
  expect(textOf(`docs/${name}.md`).split("\n## ")[0]).toContain("<!-- tested: ");
});

const blocks = PAGES.flatMap((page) => testedBlocks(page).map((block) => [page, block.outputs[0], block]));

test.each(blocks)("the commands in %s lead to %s", async (_page, _output, { script, outputs }) => {
  await using hub = await MockHub.start();
  hub.addModel("HuggingFaceTB/SmolLM2-135M-Instruct", longLlama());
  hub.addModel("sentence-transformers/all-MiniLM-L6-v2", "test/fixtures/models/bert");
  const folder = folderWithExamples();

  const { status, output } = await runInBash(await withOwnServers(script), folder, hub.environment(dataFolder()));
  expect(status, output).toBe(0);
  for (const name of outputs) expect(statSync(join(folder, name)).size, name).toBeGreaterThan(0);
});
