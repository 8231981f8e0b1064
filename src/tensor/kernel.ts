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

export interface MatrixValues {
  /** One run of inputs per output. Only the tuned kernel takes 16-bit values, which are bf16. */
  values: Float32Array | Uint16Array;
  inputs: number;
  outputs: number;
  /** One run of outputs per input instead, as GPT-2 stores its weights. */
  transposed: boolean;
}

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

  weightBytes(inputs: number, outputs: number): number {
    return this.native.weight_bytes(inputs, outputs);
  }

  /** Rounds a matrix into `weightBytes` of memory, off the event loop. */
  pack({ values, inputs, outputs, transposed }: MatrixValues, destination: Pointer): Promise<void> {
    check(values.length === inputs * outputs, `${inputs} by ${outputs} matrix of ${values.length} values`);
    const isBf16 = Number(values instanceof Uint16Array);
    return new Promise((resolve, reject) =>
      this.native.pack.async(values, isBf16, inputs, outputs, Number(transposed), destination, (error) =>
        error ? reject(error) : resolve(),
      ),
    );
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
