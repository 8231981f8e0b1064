// Runs each contestant in its own process, one after another, on the same weights, inputs and thread count.
import { execFileSync } from "node:child_process";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { DEFAULT_MODEL } from "../src/commands/options.js";
import { resolveModel } from "../src/formats/hub.js";
import { interpreter } from "../test/support/python.js";
import { type Job, type Timing, WORKLOADS } from "./workloads.js";

const ours = (...args: string[]): string[] => [process.execPath, "--import", "tsx", "bench/ours.ts", ...args];

/** The ratio is that of the first two. */
const ON_CPU = [
  { label: "rewardtree q8", command: ours("q8") },
  { label: "PyTorch f32, one batch", command: [interpreter, "bench/peer.py", "batch"] },
  { label: "PyTorch f32, lean", command: [interpreter, "bench/peer.py", "lean"] },
  { label: "rewardtree q8, no C kernel", command: ours("q8"), env: { REWARDTREE_KERNEL: "ggml" } },
  { label: "rewardtree f32", command: ours("f32") },
];

/** A GPU is measured against the CPU, so it needs no Python. */
const onGpu = (device: string): typeof ON_CPU => [
  { label: `rewardtree q8, ${device}`, command: ours("q8", device) },
  { label: "rewardtree q8, cpu", command: ours("q8") },
  { label: `rewardtree bf16, ${device}`, command: ours("bf16", device) },
  { label: `rewardtree f32, ${device}`, command: ours("f32", device) },
];

const { values: flags } = parseArgs({
  options: {
    json: { type: "boolean" },
    only: { type: "string" },
    quick: { type: "boolean" },
    device: { type: "string", default: "cpu" },
  },
});
const contestants = flags.device === "cpu" ? ON_CPU : onGpu(flags.device);
const workloads = WORKLOADS.filter(({ name }) => name === (flags.only ?? name));
if (workloads.length === 0) throw new Error(`--only takes one of: ${WORKLOADS.map(({ name }) => name).join(", ")}`);
const say = flags.json ? console.error : console.log;

const shared = { model: (await resolveModel(DEFAULT_MODEL)).path, threads: availableParallelism(), repeats: 3 };
const processor = cpus()[0]?.model.trim();
say(`${DEFAULT_MODEL} on ${processor}, ${shared.threads} threads; median of ${shared.repeats} after one warm-up`);

const results = workloads.map((workload) => {
  say(`\n${workload.name}: ${workload.about}`);
  const runs = contestants.slice(0, flags.quick ? 2 : undefined).map(({ label, command: [program, ...args], env }) => {
    const input = JSON.stringify({ ...workload, ...shared } satisfies Job);
    const output = execFileSync(program!, args, { input, env: { ...process.env, ...env }, encoding: "utf8" });
    const timing = JSON.parse(output) as Timing;
    const sorted = timing.seconds.toSorted((a, b) => a - b);
    const median = sorted[sorted.length >> 1]!;
    const time = `${median.toFixed(2).padStart(6)} s (${sorted[0]!.toFixed(2)} to ${sorted.at(-1)!.toFixed(2)})`;
    say(`  ${label.padEnd(27)} ${time.padEnd(26)} ${timing.peak_mb.toFixed(0).padStart(5)} MiB  ${timing.using}`);
    return { label, median, ...timing };
  });
  const [own, peer] = [runs[0]!, runs[1]!];
  const ratio = peer.median / own.median;
  const memory = `in ${(own.peak_mb / peer.peak_mb).toFixed(2)} of its memory`;
  say(`  ${ratio.toFixed(2)} times as fast as ${flags.device === "cpu" ? `one batch, ${memory}` : "the CPU"}`);
  return {
    name: workload.name,
    ours_seconds: own.median,
    peer_seconds: peer.median,
    ratio,
    ours_peak_mb: own.peak_mb,
    peer_peak_mb: peer.peak_mb,
    runs,
  };
});
if (flags.json) console.log(JSON.stringify({ processor, threads: shared.threads, workloads: results }));
