import koffi from "koffi";
import { findGgml, type GgmlFiles } from "./ggml-package.js";
import { setNativeVariable } from "./native-environment.js";
import { loadNative } from "./native-library.js";

export type Pointer = bigint;

interface CTypes {
  ptr: Pointer;
  data: ArrayBufferView | Pointer | null;
  int: number;
  int64_t: number;
  size_t: number;
  float: number;
  bool: boolean;
  str: string;
  void: void;
  init: { mem_size: number; mem_buffer: null; no_alloc: boolean };
}

/** The result's type, then the parameters' types. */
type Signature = readonly [keyof CTypes, ...(keyof CTypes)[]];
type Arguments<Names> = { [I in keyof Names]: CTypes[Names[I] & keyof CTypes] };
type Bound<S> = S extends readonly [infer Result extends keyof CTypes, ...infer Names]
  ? ((...args: Arguments<Names>) => CTypes[Result]) & {
      async(...args: [...Arguments<Names>, (error: Error | null, result: CTypes[Result]) => void]): void;
    }
  : never;
export type Bindings<Table> = { [Name in keyof Table]: Bound<Table[Name]> };

const unary = ["ptr", "ptr", "ptr"] as const;
const binary = [...unary, "ptr"] as const;
const sizes = ["int64_t", "int64_t", "int64_t", "int64_t"] as const;
const rope = [...binary, "data", "int", "int", "int", "float", "float", "float", "float", "float", "float"] as const;

/** Functions that add a node to a graph. Each takes the context first. */
const OPERATIONS = {
  new_tensor_4d: ["ptr", "ptr", "int", ...sizes],
  add: binary,
  add_inplace: binary,
  sub: binary,
  mul: binary,
  div: binary,
  sqr: unary,
  abs: unary,
  log: unary,
  exp: unary,
  tanh: unary,
  argmax: unary,
  soft_max: unary,
  silu: unary,
  gelu_erf: unary,
  silu_back: binary,
  swiglu_split: binary,
  scale_bias: [...unary, "float", "float"],
  fill: [...unary, "float"],
  fill_inplace: [...unary, "float"],
  sum: unary,
  sum_rows: unary,
  mean: unary,
  repeat_back: binary,
  norm: [...unary, "float"],
  rms_norm: [...unary, "float"],
  rms_norm_back: [...binary, "float"],
  mul_mat: binary,
  out_prod: binary,
  soft_max_ext: [...binary, "float", "float"],
  soft_max_ext_back: [...binary, "float", "float"],
  flash_attn_ext: [...binary, "ptr", "ptr", "float", "float", "float"],
  rope_ext: rope,
  rope_ext_back: rope,
  get_rows: binary,
  get_rows_back: [...binary, "ptr"],
  set_rows: [...binary, "ptr"],
  concat: [...binary, "int"],
  pad: [...unary, "int", "int", "int", "int"],
  cont: unary,
  cpy: binary,
  reshape_4d: [...unary, ...sizes],
  view_4d: [...unary, ...sizes, "size_t", "size_t", "size_t", "size_t"],
  permute: [...unary, "int", "int", "int", "int"],
  custom_4d: ["ptr", "ptr", "int", ...sizes, "data", "int", "ptr", "int", "ptr"],
  opt_step_adamw: [...binary, "ptr", "ptr", "ptr"],
} as const;

const BASE = {
  ...OPERATIONS,
  init: ["ptr", "init"],
  free: ["void", "ptr"],
  log_set: ["void", "ptr", "data"],
  tensor_overhead: ["size_t"],
  graph_overhead_custom: ["size_t", "size_t", "bool"],
  new_graph_custom: ["ptr", "ptr", "size_t", "bool"],
  build_forward_expand: ["void", "ptr", "ptr"],
  graph_add_node: ["void", "ptr", "ptr"],
  set_param: ["void", "ptr"],
  op_desc: ["str", "ptr"],
  nbytes: ["size_t", "ptr"],
  flash_attn_ext_set_prec: ["void", "ptr", "int"],
  quantize_chunk: ["size_t", "int", "data", "data", "int64_t", "int64_t", "int64_t", "data"],
  backend_dev_name: ["str", "ptr"],
  backend_dev_description: ["str", "ptr"],
  backend_dev_type: ["int", "ptr"],
  backend_dev_memory: ["void", "ptr", "data", "data"],
  backend_dev_init: ["ptr", "ptr", "data"],
  backend_dev_backend_reg: ["ptr", "ptr"],
  backend_reg_get_proc_address: ["ptr", "ptr", "str"],
  backend_free: ["void", "ptr"],
  backend_get_default_buffer_type: ["ptr", "ptr"],
  backend_buft_alloc_buffer: ["ptr", "ptr", "size_t"],
  backend_buft_get_alignment: ["size_t", "ptr"],
  backend_buft_get_max_size: ["size_t", "ptr"],
  backend_view_init: ["int", "ptr"],
  backend_buft_get_alloc_size: ["size_t", "ptr", "ptr"],
  backend_buffer_get_base: ["ptr", "ptr"],
  backend_buffer_free: ["void", "ptr"],
  backend_tensor_alloc: ["int", "ptr", "ptr", "ptr"],
  backend_tensor_set: ["void", "ptr", "data", "size_t", "size_t"],
  backend_tensor_get: ["void", "ptr", "data", "size_t", "size_t"],
  backend_tensor_memset: ["void", "ptr", "int", "size_t", "size_t"],
  backend_supports_op: ["bool", "ptr", "ptr"],
  backend_graph_compute: ["int", "ptr", "ptr"],
} as const;

const REGISTRY = {
  backend_load_all_from_path: ["void", "str"],
  backend_load: ["ptr", "str"],
  backend_dev_by_name: ["ptr", "str"],
  backend_dev_count: ["size_t"],
  backend_dev_get: ["ptr", "size_t"],
} as const;

export type Operation = keyof typeof OPERATIONS;
export type Ggml = Bindings<typeof BASE & typeof REGISTRY>;

// Graphs run on this stack, and the default of 128 KiB is too tight for their kernels.
koffi.config({ async_stack_size: 2 ** 21 });
const initParameters = koffi.struct({ mem_size: "size_t", mem_buffer: "void*", no_alloc: "bool" });

export function bind<Table extends Record<string, Signature>>(
  file: string,
  prefix: string,
  table: Table,
): Bindings<Table> {
  const library = koffi.load(file);
  const cType = (name: keyof CTypes): string | typeof initParameters =>
    name === "init" ? initParameters : /^(ptr|data)$/.test(name) ? "void*" : name;
  const entries = Object.entries(table).map(([name, [result, ...parameters]]) => [
    name,
    library.func(prefix + name, cType(result), parameters.map(cType)),
  ]);
  return Object.fromEntries(entries) as Bindings<Table>;
}

let loaded: Ggml | undefined;

export function ggml(): Ggml {
  if (loaded) return loaded;
  const files = findGgml();
  return (loaded = loadNative("ggml", () => loadGgml(files)));
}

function loadGgml(files: GgmlFiles): Ggml {
  // From macOS 15, Metal aborts at exit if a buffer is still in a residency set. It reads this as it loads.
  setNativeVariable("GGML_METAL_NO_RESIDENCY", "1");
  const base = bind(files.base, "ggml_", BASE);
  // ggml would print to standard error. Any native function that ignores its arguments serves as a silent logger; a
  // JavaScript one could deadlock when a compute thread calls it.
  base.log_set(koffi.address(koffi.load(files.base).symbol("ggml_tensor_overhead")), null);
  const registry = bind(files.registry, "ggml_", REGISTRY);
  registry.backend_load_all_from_path(files.folder);
  // ggml passes over a back end that does not load.
  if (!registry.backend_dev_by_name("CPU"))
    throw new Error(`no back end for this processor loads from ${files.folder}`);
  return { ...base, ...registry };
}

const setThreadsType = koffi.proto("void", ["void*", "int"]);

/** Does nothing on a back end that has no threads. */
export function setThreads(device: Pointer, backend: Pointer, threads: number): void {
  const registry = ggml().backend_dev_backend_reg(device);
  const setter = ggml().backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
  if (setter) koffi.call(setter, setThreadsType, backend, threads);
}
