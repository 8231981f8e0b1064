// Each contestant runs in a process of its own, so that its peak memory is its own.
import { execFileSync } from "node:child_process";
import { availableParallelism } from "node:os";
import { interpreter } from "../test/support/python.js";
import type { Timing, Work } from "./jobs.js";

export const THREADS = availableParallelism();

const LLAMA_BENCH = ".reference/llama-bench";
/** What `bench/install` makes. */
export const INSTALLED = [LLAMA_BENCH, ".reference/transformers-js"];

export interface Contestant {
  label: string;
  time(repeats: number): Timing;
}

export interface Setting {
  precision: "q8" | "bf16" | "f32";
  device: string;
  noKernel?: boolean;
}

export function run([program, ...args]: string[], env = {}, input = ""): unknown {
  const options = { input, env: { ...process.env, ...env }, maxBuffer: Infinity };
  const output = execFileSync(program!, args, { ...options, encoding: "utf8" });
  return JSON.parse(output.trimEnd().split("\n").at(-1)!);
}

const onJob = (label: string, command: string[], work: Work, env = {}): Contestant => ({
  label,
  time: (repeats) => run(command, env, JSON.stringify({ ...work, threads: THREADS, repeats })) as Timing,
});

const labelOf = ({ precision, device, noKernel }: Setting): string =>
  `rewardtree, ${precision}${device === "cpu" ? "" : `, ${device}`}${noKernel ? ", no C kernel" : ""}`;
const environmentOf = ({ noKernel }: Setting): object => (noKernel ? { REWARDTREE_KERNEL: "ggml" } : {});

export function ours(work: Work, setting: Setting): Contestant {
  const command = [process.execPath, "--import", "tsx", "bench/ours.ts", setting.precision, setting.device];
  return onJob(labelOf(setting), command, work, environmentOf(setting));
}

/** glibc would return each large tensor's pages to the system, and fault them in again for the next. */
export const KEEP_FREED_MEMORY = { MALLOC_MMAP_MAX_: "0", MALLOC_TRIM_THRESHOLD_: String(2 ** 34) };

export function pyTorch(label: string, work: Work, args: string[] = [], env: object = KEEP_FREED_MEMORY): Contestant {
  return onJob(label, [interpreter, `bench/peer/${work.kind}.py`, ...args], work, env);
}

export function transformersJs(work: Work, dtype: string, batchSize: number): Contestant {
  const command = [process.execPath, "--import", "tsx", "bench/peer/encode.ts", dtype, String(batchSize)];
  return onJob(`transformers.js, ${dtype}, batches of ${batchSize}`, command, work);
}

function runProcesses(count: number, command: string[], env = {}): Omit<Timing, "using"> & { output: string } {
  return run([interpreter, "bench/peer/processes.py", String(count), ...command], env) as never;
}

/** Times whole processes. One more comes first, so that every file is in the system's cache. */
function fromStart(label: string, command: string[], env = {}): Contestant {
  return {
    label,
    time(repeats) {
      const { seconds, peak_mb } = runProcesses(repeats + 1, command, env);
      return { seconds: seconds.slice(1), peak_mb, using: "" };
    },
  };
}

export function ourFirstScore(model: string, data: string, setting: Setting): Contestant {
  const flags = Object.entries({ model, data, threads: THREADS, precision: setting.precision, device: setting.device });
  const command = [process.execPath, "dist/cli/main.js", "score", ...flags.map(([key, value]) => `--${key}=${value}`)];
  return fromStart(labelOf(setting), command, environmentOf(setting));
}

export function pyTorchFirstScore(model: string, data: string, dtype: string): Contestant {
  return fromStart(`Python with transformers, ${dtype}`, [
    interpreter,
    "bench/peer/first_score.py",
    model,
    data,
    dtype,
    String(THREADS),
  ]);
}

export function llamaBench(file: string, newTokens: number, flashAttention: boolean): Contestant {
  const flags = { m: file, p: 0, n: newTokens, t: THREADS, ngl: 0, fa: Number(flashAttention), o: "json" };
  return {
    label: `llama.cpp, q8_0, flash attention ${flashAttention ? "on" : "off"}`,
    time(repeats) {
      const args = Object.entries({ ...flags, r: repeats }).flatMap(([key, value]) => [`-${key}`, String(value)]);
      const { output, peak_mb } = runProcesses(1, [LLAMA_BENCH, ...args]);
      const [{ samples_ns, build_commit }] = JSON.parse(output) as [{ samples_ns: number[]; build_commit: string }];
      return { seconds: samples_ns.map((time) => time / 1e9), peak_mb, using: `llama-bench ${build_commit}` };
    },
  };
}
