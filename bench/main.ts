// Runs ours and the peer in turn on each workload, on the same weights, inputs and thread count.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { type Contestant, LLAMA_BENCH, ours, pyTorch, type Setting, THREADS } from "./contestants.js";
import type { Timing, Work } from "./jobs.js";
import { type Race, WORKLOADS } from "./workloads.js";

const REPEATS = 3;

const { values: flags } = parseArgs({
  options: {
    json: { type: "boolean" },
    only: { type: "string" },
    quick: { type: "boolean" },
    device: { type: "string", default: "cpu" },
  },
});
const { device } = flags;
const say = flags.json ? console.error : console.log;
const workloads = WORKLOADS.filter(({ name }) => name === (flags.only ?? name));
if (workloads.length === 0) {
  console.error(`--only takes one of: ${WORKLOADS.map(({ name }) => name).join(", ")}`);
  process.exit(2);
}

if (device === "cpu" && !existsSync(LLAMA_BENCH)) execFileSync("bench/install", { stdio: ["ignore", 2, 2] });

const MAIN: Setting = { precision: "q8", device };
const OTHER_SETTINGS: Setting[] = [
  { precision: "f32", device },
  device === "cpu" ? { precision: "q8", device, noKernel: true } : { precision: "bf16", device },
];

type Run = Timing & { label: string; median: number };
const finished = new Map<string, Run>();

function measure(work: string, { label, time }: Contestant, repeats: number): Run {
  const timing = finished.get(`${work} ${label}`) ?? time(repeats);
  const sorted = timing.seconds.toSorted((a, b) => a - b);
  const run = { ...timing, label, median: sorted[sorted.length >> 1]! };
  finished.set(`${work} ${label}`, run);
  const spread = sorted.length > 1 ? `${sorted[0]!.toFixed(2)} to ${sorted.at(-1)!.toFixed(2)}` : "one run";
  const seconds = `${run.median.toFixed(2).padStart(7)} s (${spread})`;
  say(`  ${label.padEnd(36)} ${seconds.padEnd(29)} ${run.peak_mb.toFixed(0).padStart(5)} MiB  ${run.using}`);
  return run;
}

/** Operations a second, on a large product whose weights stay in the cache. */
function productRates(): Record<string, number> {
  const work = { kind: "product", rows: 512, count: 50 } satisfies Work;
  const gigaOperations = (2 * 1024 * 3072 * work.rows * work.count) / 1e9;
  say(`\nThe rate of matrix products: ${work.count} of ${work.rows} rows by 1024 by 3072`);
  const others =
    flags.quick || device !== "cpu"
      ? []
      : [...OTHER_SETTINGS.map((setting) => ours(work, setting)), pyTorch("PyTorch", work)];
  const runs = [ours(work, MAIN), ...others].map((contestant) => measure("product", contestant, 5));
  const rates = runs.map(({ label, seconds }) => [label, gigaOperations / Math.min(...seconds)] as const);
  say(`  At best, in 10⁹ operations a second: ${rates.map(([, rate]) => rate.toFixed(0)).join(", ")}`);
  return Object.fromEntries(rates);
}

function compete(name: string, work: string, race: Race, bestRate: number): object {
  const own = measure(work, race.ours(MAIN), REPEATS);
  // A GPU is measured against the CPU.
  const rivals = device === "cpu" ? race.peers : [race.ours({ precision: "q8", device: "cpu" })];
  const peers = rivals.map((contestant) => measure(work, contestant, REPEATS));
  const peer = peers.reduce((best, run) => (run.median < best.median ? run : best));
  const asides = flags.quick ? [] : [...OTHER_SETTINGS.map(race.ours), ...((device === "cpu" && race.asides) || [])];
  // These run once, which keeps the whole within 40 minutes.
  const others = asides.map((contestant) => measure(work, contestant, 1));

  const [ratio, share] = [peer.median / own.median, race.operations / 1e9 / own.median / bestRate];
  const memory = `${(own.peak_mb / peer.peak_mb).toFixed(2)} of its memory`;
  say(
    `  ${ratio.toFixed(2)} times as fast as the peer, in ${memory}, at ${(100 * share).toFixed(0)}% of the best rate`,
  );
  return {
    name,
    ours_seconds: own.median,
    peer_seconds: peer.median,
    ratio,
    ours_peak_mb: own.peak_mb,
    peer_peak_mb: peer.peak_mb,
    share_of_product_rate: share,
    runs: [own, ...peers, ...others],
  };
}

const processor = cpus()[0]?.model.trim();
say(`${processor}, ${THREADS} threads. Times are the median of ${REPEATS}, with their range.`);
const rates = productRates();
const results: object[] = [];
for (const { name, about, work = name, prepare } of workloads) {
  say(`\n${name}: ${about}`);
  const race = await prepare();
  if (typeof race === "string") {
    console.error(`  ${name} cannot run: ${race}.`);
    if (device === "cpu") process.exitCode = 1;
  } else results.push(compete(name, work, race, Math.max(...Object.values(rates))));
}
say(`\nThe benchmark took ${(process.uptime() / 60).toFixed(1)} minutes.`);
if (flags.json) console.log(JSON.stringify({ processor, threads: THREADS, product_rates: rates, workloads: results }));
