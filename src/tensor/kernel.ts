import { errorMessage, InputError } from "../base/errors.js";
import { bind, type Bindings, type Pointer } from "./ggml.js";
import { buildKernel } from "./kernel-build.js";
import { check } from "./tensor.js";

const FUNCTIONS = {
  instruction_sets: ["int"],
  weight_bytes: ["size_t", "int64_t", "int64_t"],
  row_bytes: ["size_t", "int", "int64_t"],
  pack: ["void", "data", "int", "int64_t", "int64_t", "int", "data"],
  round_op: ["ptr"],
  multiply_op: ["ptr"],
  product_op: ["ptr"],
  attend_op: ["ptr"],
  attend_alone_op: ["ptr"],
  attend_back_op: ["ptr"],
} as const;

/** The bits of `rt_instruction_sets`, fastest first. */
const INSTRUCTION_SETS = { "avx512-vnni": 2, avx2: 1 } as const;
type InstructionSet = keyof typeof INSTRUCTION_SETS;

export interface CustomOp {
  function: Pointer;
  userdata: Pointer;
}

/** The ops of `native/`, with the 8-bit product on one instruction set. */
export class TunedKernel {
  readonly round: CustomOp;
  readonly multiply: CustomOp;
  readonly product: CustomOp;
  readonly attend: CustomOp;
  readonly attendAlone: CustomOp;
  readonly attendBack: CustomOp;

  private constructor(
    private readonly native: Bindings<typeof FUNCTIONS>,
    readonly name: InstructionSet,
  ) {
    const userdata = BigInt(INSTRUCTION_SETS[name]);
    this.round = { function: native.round_op(), userdata };
    this.multiply = { function: native.multiply_op(), userdata };
    this.product = { function: native.product_op(), userdata };
    this.attend = { function: native.attend_op(), userdata };
    this.attendAlone = { function: native.attend_alone_op(), userdata };
    this.attendBack = { function: native.attend_back_op(), userdata };
  }

  /** The variants in a compiled file that this processor runs, fastest first. */
  static open(file: string): TunedKernel[] {
    const native = bind(file, "rt_", FUNCTIONS);
    return (Object.keys(INSTRUCTION_SETS) as InstructionSet[])
      .filter((name) => native.instruction_sets() & INSTRUCTION_SETS[name])
      .map((name) => new TunedKernel(native, name));
  }

  rowBytes(inputs: number): number {
    return this.native.row_bytes(INSTRUCTION_SETS[this.name], inputs);
  }

  /** `values` holds one run of inputs per output, or with `transposed` one run of outputs per input. */
  pack(values: Float32Array, inputs: number, outputs: number, transposed: boolean): Uint8Array {
    check(values.length === inputs * outputs, `${inputs} by ${outputs} matrix of ${values.length} values`);
    const packed = new Uint8Array(this.native.weight_bytes(inputs, outputs));
    this.native.pack(values, 0, inputs, outputs, Number(transposed), packed);
    return packed;
  }
}

/** The tuned kernel, or why ggml's does the job. */
export type KernelChoice = { tuned: TunedKernel } | { tuned?: undefined; reason: string };

let variants: Promise<TunedKernel[] | string> | undefined;

async function loadVariants(): Promise<TunedKernel[] | string> {
  const build = await buildKernel();
  if ("missing" in build) return build.missing;
  try {
    const found = TunedKernel.open(build.file);
    return found.length > 0 ? found : "this processor has no AVX2";
  } catch (error) {
    return `the tuned kernel did not load: ${errorMessage(error)}`;
  }
}

export async function chooseKernel(wanted = process.env.REWARDTREE_KERNEL || "auto"): Promise<KernelChoice> {
  if (wanted === "ggml") return { reason: "REWARDTREE_KERNEL asks for it" };
  const found = await (variants ??= loadVariants());
  const usable = typeof found === "string" ? [] : found;
  const tuned = usable.find((kernel) => wanted === "auto" || kernel.name === wanted);
  if (tuned) return { tuned };
  if (wanted === "auto") return { reason: found as string };
  const choices = ["auto", ...usable.map((kernel) => kernel.name), "ggml"];
  throw new InputError(
    `REWARDTREE_KERNEL is "${wanted}", which cannot run here.`,
    `Use one of: ${choices.join(", ")}.`,
  );
}
