// Runs ours and the peer in turn on each workload, on the same weights, inputs and thread count.
// --only NAME  the workloads whose names start so
// --quick      the main setting of each side, and one run of the long workloads
// --ours       no peers
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { sum } from "../src/base/numbers.js";
import { type Contestant, INSTALLED, ours, pyTorch, type Setting, THREADS } from "./contestants.js";
import type { Timing, Work } from "./jobs.js";
import { type Race, type Workload, WORKLOADS } from "./workloads.js";

const REPEATS = 3;

const { values: flags } = parseArgs({
  options: {
    json: { type: "boolean" },
    only: { type: "string" },
    ours: { type: "boolean" },
    quick: { type: "boolean" },
    device: { type: "string", default: "cpu" },
  },
});
const { device } = flags;
const say = flags.json ? console.error : console.log;
const workloads = WORKLOADS.filter(({ name }) => name.startsWith(flags.only ?? ""));
if (workloads.length === 0) {
  console.error(`--only takes one of: ${WORKLOADS.map(({ name }) => name).join(", ")}`);
  process.exit(2);
}

const hasPeers = device === "cpu" && !flags.ours;
if (hasPeers && !INSTALLED.every((path) => existsSync(path)))
  execFileSync("bench/install", { stdio: ["ignore", 2, 2] });

const MAIN: Setting = { precision: "q8", device };
const OTHER_SETTINGS: Setting[] = [
  { precision: "f32", device },
  device === "cpu" ? { precision: "q8", device, noKernel: true } : { precision: "bf16", device },
];

type Run = Timing & { label: string; median: number };
const finished = new Map<string, Run>();

function inSeconds({ median, seconds }: Run): string {
  const [time, least, most] = [median, Math.min(...seconds), Math.max(...seconds)].map((value) => value.toPrecision(3));
  return `${time} s (${seconds.length > 1 ? `${seconds.length} runs, ${least} to ${most}` : "1 run"})`;
}

function measure(work: string, { label, time }: Contestant, repeats: number): Run {
  const timing = finished.get(`${work} ${label}`) ?? time(repeats);
  const sorted = timing.seconds.toSorted((a, b) => a - b);
  const run = { ...timing, label, median: sorted[sorted.length >> 1]! };
  finished.set(`${work} ${label}`, run);
  say(`  ${label.padEnd(40)} ${inSeconds(run).padEnd(34)} ${run.peak_mb.toFixed(0).padStart(5)} MiB  ${run.using}`);
  return run;
}

/** Operations a second, on a large product whose weights stay in the cache. */
function productRates(): Record<string, number> {
  const work = { kind: "product", rows: 512, count: 50 } satisfies Work;
  const gigaOperations = (2 * 1024 * 3072 * work.rows * work.count) / 1e9;
  say(`\nThe rate of matrix products: ${work.count} of ${work.rows} rows by 1024 by 3072`);
  const others =
    flags.quick || !hasPeers ? [] : [...OTHER_SETTINGS.map((setting) => ours(work, setting)), pyTorch("PyTorch", work)];
  const runs = [ours(work, MAIN), ...others].map((contestant) => measure("product", contestant, 5));
  const rates = runs.map(({ label, seconds }) => [label, gigaOperations / Math.min(...seconds)] as const);
  say(`  At best, in 10⁹ operations a second: ${rates.map(([, rate]) => rate.toFixed(0)).join(", ")}`);
  return Object.fromEntries(rates);
}

function leastCosine(ours: number[][], theirs: number[][]): number {
  const cosine = (a: number[], b: number[]): number =>
    sum(a.map((value, at) => value * b[at]!)) / Math.hypot(...a) / Math.hypot(...b);
  return Math.min(...ours.map((vector, row) => cosine(vector, theirs[row]!)));
}

function compete({ name, work = name, isLong }: Workload, race: Race, bestRate: number) {
  const repeats = flags.quick && isLong ? 1 : REPEATS;
  const own = measure(work, race.ours(MAIN), repeats);
  // A GPU is measured against the CPU.
  const rivals = device === "cpu" ? race.peers : [race.ours({ precision: "q8", device: "cpu" })];
  const peers = rivals
    .slice(0, flags.ours ? 0 : flags.quick ? 1 : Infinity)
    .map((rival) => measure(work, rival, repeats));
  const [peer] = peers.toSorted((a, b) => a.median - b.median);
  const asides = flags.quick ? [] : [...OTHER_SETTINGS.map(race.ours), ...((hasPeers && race.asides) || [])];
  const others = asides.map((contestant) => measure(work, contestant, 1));

  const [ratio, share] = [peer && peer.median / own.median, race.operations / 1e9 / own.median / bestRate];
  if (peer)
    say(
      `  ${ratio!.toFixed(2)} times as fast as the peer, in ${(own.peak_mb / peer.peak_mb).toFixed(2)} of its memory`,
    );
  const cosine = own.vectors && peer?.vectors && leastCosine(own.vectors, peer.vectors);
  if (cosine !== undefined) say(`  The least cosine between our vector and the peer's is ${cosine.toFixed(4)}`);
  const memory = [own, peer].flatMap((run) => (run ? Math.round(run.peak_mb).toLocaleString("en") : [])).join(" / ");
  return {
    cells: [
      `\`${name}\``,
      inSeconds(own),
      peer && inSeconds(peer),
      ratio && `**${ratio.toFixed(2)}**`,
      memory,
      `${(100 * share).toFixed(0)}%`,
    ],
    figures: {
      name,
      ours_seconds: own.median,
      peer_seconds: peer?.median,
      ratio,
      ours_peak_mb: own.peak_mb,
      peer_peak_mb: peer?.peak_mb,
      share_of_product_rate: share,
      least_cosine: cosine,
      runs: [own, ...peers, ...others].map(({ vectors: _vectors, ...run }) => run),
    },
  };
}

const processor = cpus()[0]?.model.trim();
say(`${processor}, ${THREADS} threads. A time is the median of its runs.`);
const rates = productRates();
const results: ReturnType<typeof compete>[] = [];
for (const workload of workloads) {
  say(`\n${workload.name}: ${workload.about}`);
  const race = await workload.prepare();
  if (typeof race === "string") {
    console.error(`  ${workload.name} cannot run: ${race}.`);
    if (device === "cpu") process.exitCode = 1;
  } else results.push(compete(workload, race, Math.max(...Object.values(rates))));
}

const heading = ["Workload", "rewardtree", "Peer", "Ratio", "Peak MiB, ours / peer", "Share of product rate"];
say(`\n${processor}, ${THREADS} threads, ${finished.values().next().value!.using}:\n`);
for (const row of [heading, heading.map(() => "---"), ...results.map(({ cells }) => cells)])
  say(`| ${row.join(" | ")} |`);
say(`\nThe benchmark took ${(process.uptime() / 60).toFixed(1)} minutes.`);
const figures = { processor, threads: THREADS, product_rates: rates, workloads: results.map(({ figures }) => figures) };
if (flags.json) console.log(JSON.stringify(figures));
