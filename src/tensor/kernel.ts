import { errorMessage, InputError } from "../base/errors.js";
import { bind, type Bindings, type Pointer } from "./ggml.js";
import { buildKernel, buildProbe, INSTRUCTION_SETS } from "./kernel-build.js";

const OPS = {
  round: ["ptr"],
  multiply: ["ptr"],
  look_up: ["ptr"],
  product: ["ptr"],
  norm: ["ptr"],
  norm_back: ["ptr"],
  activate: ["ptr"],
  swiglu_back: ["ptr"],
  rope: ["ptr"],
  attend: ["ptr"],
  attend_back: ["ptr"],
  attend_alone: ["ptr"],
} as const;

const FUNCTIONS = {
  ...OPS,
  weight_bytes: ["size_t", "int64_t", "int64_t"],
  panel_bytes: ["size_t", "int64_t"],
  pack: ["void", "data", "int", "int64_t", "int64_t", "int64_t", "int64_t", "int", "data"],
  largest: ["float", "data", "int"],
  survey: ["void", "data", "int", "float", "float", "data", "data", "data"],
  members: ["void", "data", "int", "int", "data"],
  use_huge_pages: ["void", "data", "size_t"],
} as const;

/** The floats, queries or rows that the kernel holds side by side. */
export const PANEL = 16;

/** By their modes in `native/activations.h`. */
export const ACTIVATIONS = { silu: 1, gelu: 2, geluErf: 3, quickGelu: 4 } as const;
export type Activation = keyof typeof ACTIVATIONS;

export interface CustomOp {
  function: Pointer;
  userdata: Pointer;
}

const settings = new DataView(new ArrayBuffer(8));

/** The ops of `native/`, compiled for one instruction set. */
export class TunedKernel {
  readonly native: Bindings<typeof FUNCTIONS>;
  private readonly addresses: Map<string, Pointer>;

  constructor(
    readonly name: string,
    file: string,
  ) {
    const native = (this.native = bind(file, "rt_", FUNCTIONS));
    this.addresses = new Map(Object.keys(OPS).map((op) => [op, native[op as keyof typeof OPS]()]));
  }

  /** Each op's source says what its number and its mode mean. */
  op(name: keyof typeof OPS, number = 0, mode = 0): CustomOp {
    settings.setFloat32(0, number, true);
    settings.setInt32(4, mode, true);
    return { function: this.addresses.get(name)!, userdata: settings.getBigUint64(0, true) };
  }
}

/** The tuned kernel, or why ggml's does the job. */
export type KernelChoice = { tuned: TunedKernel } | { tuned?: undefined; reason: string };

async function load<T>(building: ReturnType<typeof buildProbe>, open: (file: string) => T): Promise<T | string> {
  const build = await building;
  if ("missing" in build) return build.missing;
  try {
    return open(build.file);
  } catch (error) {
    return `the tuned kernel did not load: ${errorMessage(error)}`;
  }
}

let probed: Promise<string[] | string> | undefined;
const opened = new Map<string, Promise<TunedKernel | string>>();

/** The instruction sets that this processor runs, the fastest first, or why there are none. */
export async function instructionSets(): Promise<string[] | string> {
  const known = INSTRUCTION_SETS[process.arch];
  if (!known) return "the tuned kernel needs an x64 or arm64 processor";
  if (process.arch === "arm64" && !["darwin", "linux"].includes(process.platform))
    return "on Arm the tuned kernel needs macOS or Linux";
  return await (probed ??= load(buildProbe(), (file) => {
    const bits = bind(file, "rt_", { instruction_sets: ["int"] }).instruction_sets();
    const found = Object.keys(known).filter((_, bit) => (bits >> bit) & 1);
    const least = process.arch === "x64" ? "AVX2" : "NEON dot product";
    return found.length > 0 ? found : `this processor has no ${least}`;
  }));
}

function openKernel(name: string): Promise<TunedKernel | string> {
  const open = (file: string): TunedKernel => new TunedKernel(name, file);
  return opened.get(name) ?? opened.set(name, load(buildKernel(name), open)).get(name)!;
}

export async function chooseKernel(wanted = process.env.REWARDTREE_KERNEL || "auto"): Promise<KernelChoice> {
  if (wanted === "ggml") return { reason: "REWARDTREE_KERNEL asks for it" };
  const found = await instructionSets();
  const usable = typeof found === "string" ? [] : found;
  let reason = typeof found === "string" ? found : "";
  // An old compiler may lack the newest instruction set.
  for (const name of usable.filter((name) => wanted === "auto" || name === wanted)) {
    const tuned = await openKernel(name);
    if (typeof tuned !== "string") return { tuned };
    reason = tuned;
  }
  if (wanted === "auto") return { reason };
  throw new InputError(
    `REWARDTREE_KERNEL is "${wanted}", which cannot run here${reason && `: ${reason}`}.`,
    `Use one of: ${["auto", ...usable.filter((name) => name !== wanted), "ggml"].join(", ")}.`,
  );
}
