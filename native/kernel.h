// What the kernels share. Each is a ggml custom op, and needs no ggml header. src/tensor/kernel.ts compiles and loads
// them. Every element of a result has one owner and one order of sums, whatever the thread count.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A test on a processor without AVX-512 supplies emulated intrinsics and defines EMULATED.
#ifdef EMULATED
#define AVX2
#define VNNI
#define HAS(feature) 1
#define KEEP(vector)
#else
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define VNNI __attribute__((target("avx2,fma,f16c,avx512f,avx512vnni")))
#define HAS(feature) __builtin_cpu_supports(feature)
// Holds a value in a register. The compiler would regroup a running sum and spill it, or load an operand twice.
#define KEEP(vector) __asm__ volatile("" : "+x"(vector))
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum { CACHE_LINE = 64, PANEL = 16 };

// The fields of ggml_tensor that are read here, at the offsets of the pinned ggml.
typedef struct Tensor {
  char before_shape[16];
  int64_t ne[4];
  size_t nb[4];
  char before_sources[72];
  const struct Tensor *src[10];
  char before_data[16];
  void *data;
} Tensor;
_Static_assert(offsetof(Tensor, src) == 152 && offsetof(Tensor, data) == 248, "ggml_tensor layout");

INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

// Threads take items as they come free, since cores seldom run at one speed. The counter is 0 between ops: every thread
// draws one number too many, and the last to do so rewinds it.
INLINE int64_t take_item(const Tensor *counter, int64_t items, int threads) {
  const int32_t item = __atomic_fetch_add((int32_t *)counter->data, 1, __ATOMIC_RELAXED);
  if (item == items + threads - 1) __atomic_store_n((int32_t *)counter->data, 0, __ATOMIC_RELAXED);
  return item;
}

// Asks for memory ahead of its use. Any address is safe.
INLINE void fetch(const void *address, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += CACHE_LINE) __builtin_prefetch((const char *)address + offset);
}

INLINE void copy_floats(float *to, const float *from, int count) {
  // A size that the compiler knows needs no call, and 8 is the usual rank of an adapter.
  if (count == PANEL) memcpy(to, from, PANEL * sizeof(float));
  else if (count == 8) memcpy(to, from, 8 * sizeof(float));
  else for (int i = 0; i < count; i++) to[i] = from[i];
}

// A panel is 16 floats side by side.
typedef struct {
  _Alignas(CACHE_LINE) float lane[PANEL];
} Panel;

// A matrix of any layout. Strides are in floats.
typedef struct {
  const float *values;
  int64_t inner_stride, outer_stride;
} Strided;

// In f32.c. c[n] += Σ_k a[k] b(k, n), for k < inner and n < outer.
void add_panel_product(Panel *c, const Panel *a, Strided b, int inner, int outer);
// to[k].lane[m] = from(k, m), with zeros in the lanes from `width` on.
void pack_panels(Panel *to, Strided from, int inner, int width);
